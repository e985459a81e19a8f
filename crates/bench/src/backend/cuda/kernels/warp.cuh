// What the lanes of a warp work out together. All 32 must make each call.
#pragma once
#include "types.cuh"

DEVICE int lane() { return threadIdx.x % WARP; }
DEVICE int warp() { return threadIdx.x / WARP; }

struct Add {
  template <class V> DEVICE V operator()(V a, V b) const { return a + b; }
};

// Gives each run of SPAN lanes the combination of its values.
template <int SPAN, class V, class Combine> DEVICE V warp_reduce(V value, Combine combine) {
#pragma unroll
  for (int distance = SPAN / 2; distance > 0; distance /= 2)
    value = combine(value, __shfl_xor_sync(ALL_LANES, value, distance));
  return value;
}

// The sum of the values of lower lanes.
DEVICE u32 warp_sum_before(u32 value) {
  u32 sum = value;
#pragma unroll
  for (int distance = 1; distance < WARP; distance *= 2) {
    const u32 lower = __shfl_up_sync(ALL_LANES, sum, distance);
    if (lane() >= distance) sum += lower;
  }
  return sum - value;
}
