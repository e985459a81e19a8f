// Neighbouring elements, moved in accesses of up to 128 bits and computed on as floats.
#pragma once
#include "instructions.cuh"

template <int N> struct Floats {
  float values[N];

  DEVICE float operator[](int at) const { return values[at]; }

  template <class Combine> DEVICE float fold(float result, Combine combine) const {
#pragma unroll
    for (int at = 0; at < N; ++at) result = combine(result, values[at]);
    return result;
  }
};

template <int N, class ValueAt> DEVICE Floats<N> floats_from(ValueAt value_at) {
  Floats<N> floats;
#pragma unroll
  for (int at = 0; at < N; ++at) floats.values[at] = value_at(at);
  return floats;
}

// N is a power of two. Whole words, so that the compiler does not split the access.
template <class E, int N> struct alignas(N * sizeof(E) < 16 ? N * sizeof(E) : 16) Pack {
  static constexpr int BYTES = N * sizeof(E);
  using Word = Either<BYTES == 1, u8, Either<BYTES == 2, u16, u32>>;
  Word words[BYTES / sizeof(Word)];
};

template <int N, class E> DEVICE Pack<E, N> load(const E* from) {
  return *reinterpret_cast<const Pack<E, N>*>(from);
}

template <class E, int N> DEVICE void store(E* to, const Pack<E, N>& pack) {
  if constexpr (sizeof(pack) >= 16)
    store_global(to, pack.words);
  else
    *reinterpret_cast<Pack<E, N>*>(to) = pack;
}

template <int N> DEVICE Floats<N> unpack(const Pack<float, N>& pack) {
  return floats_from<N>([&](int at) { return __uint_as_float(pack.words[at]); });
}

template <int N> DEVICE Floats<N> unpack(const Pack<bf16, N>& pack) {
  return floats_from<N>([&](int at) {
    const u32 pair = pack.words[at / 2];
    return __uint_as_float(at % 2 ? pair & 0xffff0000 : pair << 16);
  });
}

template <int N> DEVICE Floats<N> unpack(const Pack<f16, N>& pack) {
  return floats_from<N>([&](int at) { return widen(f16{u16(pack.words[at / 2] >> at % 2 * 16)}); });
}

template <int N, class E> DEVICE Floats<N> load_floats(const E* from) {
  return unpack(load<N>(from));
}

template <class E, int N> DEVICE void store(E* to, const Floats<N>& floats) {
  Pack<E, N> pack;
  if constexpr (sizeof(E) == 4) {
#pragma unroll
    for (int at = 0; at < N; ++at) pack.words[at] = __float_as_uint(floats[at]);
  } else {
#pragma unroll
    for (int at = 0; at < N; at += 2)
      pack.words[at / 2] = narrow(E{}, floats[at], floats[(at + 1) % N]);
  }
  store(to, pack);
}

// Each value times `factor`, rounded to even. The products must be within int8.
template <int N> DEVICE void store_int8(i8* to, const Floats<N>& floats, float factor) {
  const auto byte = [&](int at) { return __float_as_uint(fmaf(floats[at % N], factor, ROUNDER)); };
  const auto pair = [&](int at) { return __byte_perm(byte(at), byte(at + 1), 0x40); };
  Pack<i8, N> pack;
#pragma unroll
  for (int at = 0; at < N; at += 4)
    pack.words[at / 4] = __byte_perm(pair(at), pair(at + 2), 0x5410);
  store(to, pack);
}
