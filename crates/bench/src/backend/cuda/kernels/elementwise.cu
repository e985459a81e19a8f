// FUNCTION of each of COUNT elements.
#include "items.cuh"

// Beyond this, three terms of pi no longer reduce an angle well.
constexpr float LARGE_ANGLE = 32768.0f;

// sin(x) or cos(x) below LARGE_ANGLE. The library's needs twice the instructions, which would bound
// a 16-bit tensor, and the hardware's has too large a relative error near a zero.
template <bool COSINE> DEVICE float small_wave(float x) {
  constexpr float INVERSE_PI = 0.318309886f;
  const float rounded = COSINE ? fmaf(x, INVERSE_PI, 0.5f) + ROUNDER : fmaf(x, INVERSE_PI, ROUNDER);
  // The nearest zero, in quarter turns.
  const float zero = fmaf(rounded - ROUNDER, 2.0f, COSINE ? -1.0f : 0.0f);
  float rest = fmaf(zero, -1.570796371f, x);
  rest = fmaf(zero, 4.371138829e-8f, rest);
  rest = fmaf(zero, 1.715124510e-15f, rest);
  // Taylor's series to the 11th power is within 6e-8 up to a quarter turn.
  const float square = rest * rest;
  float series = fmaf(square, -1.0f / 39916800, 1.0f / 362880);
  series = fmaf(square, series, -1.0f / 5040);
  series = fmaf(square, series, 1.0f / 120);
  series = fmaf(square, series, -1.0f / 6);
  const float wave = fmaf(square * rest, series, rest);
  return __uint_as_float(__float_as_uint(wave) ^ __float_as_uint(rounded) << 31);
}

template <bool COSINE> __device__ __noinline__ float any_wave(float x) {
  return COSINE ? cosf(x) : sinf(x);
}

template <bool COSINE, int N> DEVICE Floats<N> wave(const Floats<N>& x) {
  if (x.fold(0.0f, [](float most, float x) { return fmaxf(most, fabsf(x)); }) > LARGE_ANGLE)
    return floats_from<N>([&](int at) { return any_wave<COSINE>(x[at]); });
  return floats_from<N>([&](int at) { return small_wave<COSINE>(x[at]); });
}

template <int N> DEVICE Floats<N> cos_of(const Floats<N>& x) { return wave<true>(x); }
template <int N> DEVICE Floats<N> sin_of(const Floats<N>& x) { return wave<false>(x); }
template <int N> DEVICE Floats<N> exp_of(const Floats<N>& x) {
  return floats_from<N>([&](int at) { return expf(x[at]); });
}

KERNEL elementwise(const T* __restrict__ src, T* __restrict__ dst) {
  each_item(
      [=](i64 item) { return load<LANES>(src + item * LANES); },
      [=](i64 item, const Pack<T, LANES>& x) { store(dst + item * LANES, FUNCTION(unpack(x))); });
  if constexpr (COUNT % LANES > 0) {
    const i64 at = ITEMS * LANES + threadIdx.x;
    if (blockIdx.x == 0 && at < COUNT) store(dst + at, FUNCTION(load_floats<1>(src + at)));
  }
}
