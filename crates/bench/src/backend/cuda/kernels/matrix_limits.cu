// Loops of ROUNDS that only keep the tensor cores busy, on operands that are already on the chip.
#include "tile.cuh"

// Zeros draw less power than real data, and would run at a higher clock.
DEVICE u32 noise(u32 seed) {
  const u32 mixed = (seed + 1) * 0x9e3779b1;
  return (mixed ^ mixed >> 15) * 0x85ebca6b;
}

template <int FRAGMENTS> DEVICE void keep(int (&sums)[FRAGMENTS][4], u32* sink) {
  u32 all = 0;
#pragma unroll
  for (int at = 0; at < FRAGMENTS * 4; ++at) {
    pin(sums[at / 4][at % 4]);
    all ^= sums[at / 4][at % 4];
  }
  if (all == 1) *sink = all;
}

#ifdef CHAINS
// A round is CHAINS independent products of 16 x 8 x 32 for each warp.
KERNEL warp_loop(u32* sink) {
  const u32 seed = threadIdx.x * 64;
  const u32 a[4] = {noise(seed), noise(seed + 1), noise(seed + 2), noise(seed + 3)};
  int sums[CHAINS][4] = {};
#pragma unroll 4
  for (int round = 0; round < ROUNDS; ++round)
#pragma unroll
    for (int chain = 0; chain < CHAINS; ++chain)
      warp_multiply(sums[chain], a, noise(seed + 4 + 2 * chain), noise(seed + 5 + 2 * chain));
  keep(sums, sink);
}
#else
// A round is a product of 64 x 256 x 128 for each four warps. Both operands are the same lines.
KERNEL warpgroup_loop(u32* sink) {
  const u32 lines = aligned_shared();
  for (u32 at = threadIdx.x * CHUNK; at < 256 * SLICE; at += THREADS * CHUNK)
    store_shared(lines + at, {noise(at), noise(at + 1), noise(at + 2), noise(at + 3)});
  publish_shared();
  __syncthreads();
  int sums[32][4] = {};
#pragma unroll 1
  for (int round = 0; round < ROUNDS; ++round) {
    begin_products();
#pragma unroll
    for (int step = 0; step < SLICE; step += STEP)
      warpgroup_multiply(sums, descriptor(lines + step), descriptor(lines + step));
    commit_products();
    await_products<1>();
  }
  await_products<0>();
  keep(sums, sink);
}
#endif
