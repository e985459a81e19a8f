// The K largest of each row, a block to a row. The K-th largest of the maxima of GROUPS groups of
// threads is a threshold that few more than K elements reach, and those are ranked.
// A large K (GROUPS is then 0) or a mass of ties takes a radix selection, whose output is unsorted.
#include "rows.cuh"

constexpr u32 MOST_CANDIDATES = 512;

// In the order of the values, with NaN on top.
DEVICE u32 key_of(float value) {
  const u32 bits = __float_as_uint(value);
  return value != value ? ~0u : bits >> 31 ? ~bits : bits | 1u << 31;
}

DEVICE float value_of(u32 key) { return __uint_as_float(key >> 31 ? key ^ 1u << 31 : ~key); }

struct Selection {
  const T* row;
  T* values;
  i64* indices;

  DEVICE void write(u32 place, u32 key, u32 index) const {
    store(values + place, Floats<1>{{value_of(key)}});
    indices[place] = index;
  }

  template <class Visit> DEVICE void each_in_step(int step, Visit visit) const {
    const Vector x = load_floats<LANES>(row + column(step));
#pragma unroll
    for (int at = 0; at < LANES; ++at) visit(x[at], column(step) + at);
  }

  template <class Visit> DEVICE void each_element(Visit visit) const {
#pragma unroll 1
    for (int step = 0; step * TEAM + member() < VECTORS; ++step) each_in_step(step, visit);
  }
};

// False, with nothing written, if too many elements reach the threshold.
template <int N> DEVICE bool select_by_threshold(const Selection& out) {
  __shared__ __align__(16) u32 group_tops[N];
  __shared__ __align__(16) u64 candidates[MOST_CANDIDATES];
  __shared__ u32 threshold_key, found;
  const float lowest = __uint_as_float(0xff800000);

  const auto row = read_row(out.row);
  const auto tops = row_from([&](int step) { return unpack(row[step]).fold(lowest, MaxOrNan{}); });
  float own_top = lowest;
  each_step([&](int step) { own_top = max_or_nan(own_top, tops[step]); });
  constexpr int GROUP = THREADS / N;
  const u32 group_top = key_of(warp_reduce<GROUP>(own_top, MaxOrNan{}));
  if (member() % GROUP == 0) group_tops[member() / GROUP] = group_top;
  if (member() == 0) found = 0;
  __syncthreads();

  if (member() < N) {
    const u32 own = group_tops[member()];
    int ahead = 0;
#pragma unroll 8
    for (int group = 0; group < N; ++group)
      ahead += group_tops[group] > own || (group_tops[group] == own && group < member());
    if (ahead == K - 1) threshold_key = own;
  }
  __syncthreads();

  const float threshold = value_of(threshold_key);
  const auto reaches = [=](float value) { return !(value < threshold); };
  const auto collect = [&](float value, u32 index) {
    if (!reaches(value)) return;
    const u32 place = atomicAdd(&found, 1u);
    // Among equals, the lowest index ranks first.
    if (place < MOST_CANDIDATES) candidates[place] = u64(key_of(value)) << 32 | ~index;
  };
  // The few vectors that hold a candidate are read again, from the cache.
  if constexpr (KEPT) {
    u32 steps = 0;
    each_step([&](int step) { steps |= u32(reaches(tops[step])) << step; });
#pragma unroll 1
    for (; steps; steps &= steps - 1) out.each_in_step(__ffs(steps) - 1, collect);
  } else if (reaches(own_top)) {
    out.each_element(collect);
  }
  __syncthreads();

  const u32 count = found;
  if (count > MOST_CANDIDATES) return false;
  for (u32 at = member(); at < count; at += THREADS) {
    const u64 own = candidates[at];
    u32 ahead = 0;
    for (u32 other = 0; other < count; ++other) ahead += candidates[other] > own;
    if (ahead < K) out.write(ahead, u32(own >> 32), ~u32(own));
  }
  return true;
}

// A key's bits below these never tell two values of a type apart.
DEVICE constexpr int spare_bits(float) { return 0; }
DEVICE constexpr int spare_bits(f16) { return 8; }
DEVICE constexpr int spare_bits(bf16) { return 16; }

// Finds the K-th largest key a byte at a time, from the top.
DEVICE void select_by_radix(const Selection& out) {
  constexpr int DIGITS = 256, DIGITS_PER_LANE = DIGITS / WARP, SPARE = spare_bits(T{});
  __shared__ u32 histogram[DIGITS], chosen_digit, above_digit, larger_written, equal_seen;
  if (member() == 0) larger_written = equal_seen = 0;

  // The K-th largest is the `wanted`-th largest of the keys that begin with `prefix`.
  u32 prefix = 0, wanted = K;
#pragma unroll 1
  for (int shift = 24; shift >= SPARE; shift -= 8) {
    for (int digit = member(); digit < DIGITS; digit += THREADS) histogram[digit] = 0;
    __syncthreads();
    out.each_element([&](float value, int) {
      const u32 key = key_of(value);
      if (key >> shift >> 8 == prefix) atomicAdd(histogram + (key >> shift) % DIGITS, 1u);
    });
    __syncthreads();
    if (warp() == 0) {
      const int top = DIGITS - 1 - lane() * DIGITS_PER_LANE;
      u32 own = 0;
      for (int down = 0; down < DIGITS_PER_LANE; ++down) own += histogram[top - down];
      u32 above = warp_sum_before(own);
      for (int down = 0; down < DIGITS_PER_LANE; ++down) {
        const u32 through = above + histogram[top - down];
        if (above < wanted && wanted <= through) chosen_digit = top - down, above_digit = above;
        above = through;
      }
    }
    __syncthreads();
    prefix = prefix << 8 | chosen_digit;
    wanted -= above_digit;
  }

  out.each_element([&](float value, int index) {
    const u32 key = key_of(value);
    if (key >> SPARE > prefix) {
      out.write(atomicAdd(&larger_written, 1u), key, index);
    } else if (key >> SPARE == prefix) {
      const u32 earlier = atomicAdd(&equal_seen, 1u);
      if (earlier < wanted) out.write(K - wanted + earlier, key, index);
    }
  });
}

KERNEL topk(const T* __restrict__ src, T* __restrict__ value, i64* __restrict__ indices) {
  const Selection out{src + team() * WIDTH, value + team() * K, indices + team() * K};
#if GROUPS > 0
  if (select_by_threshold<GROUPS>(out)) return;
#endif
  select_by_radix(out);
}
