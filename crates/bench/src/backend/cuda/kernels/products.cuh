// Two ways for eight warps to multiply a tile of TILE_ROWS by TILE_COLUMNS, a slice at a time.
// A warp's sums are fragments of 16 rows by 8 lines. Slices are fetched AHEAD of the one in use.
#pragma once
#include "tile.cuh"
#include "warp.cuh"

// mma.sync, from Ampere on. The warps are two down and four across.
template <int COLUMNS> struct WarpProduct {
  static constexpr int DOWN = 4, ACROSS = COLUMNS / 4 / 8, AHEAD = STAGES - 1;
  int sums[DOWN][ACROSS][4];

  DEVICE static int first_row() { return warp() / 4 * DOWN * 16; }
  DEVICE static int first_column() { return warp() % 4 * ACROSS * 8; }

  template <class Fetch> DEVICE void add_slice(u32 rows, u32 columns, Fetch fetch_ahead) {
    __syncthreads();
#pragma unroll
    for (int step = 0; step < SLICE / STEP; ++step) {
      const u32 row = rows + swizzled(first_row() + lane() % 16, 2 * step + lane() / 16);
      const u32 column = columns + swizzled(first_column() + lane() / 16 * 8 + lane() % 8,
                                            2 * step + lane() / 8 % 2);
      u32 a[DOWN][4], b[ACROSS / 2][4];
#pragma unroll
      for (int m = 0; m < DOWN; ++m) load_matrices(a[m], row + m * 16 * SLICE);
#pragma unroll
      for (int n = 0; n < ACROSS / 2; ++n) load_matrices(b[n], column + n * 16 * SLICE);
      if (step == 0) fetch_ahead();
#pragma unroll
      for (int m = 0; m < DOWN; ++m)
#pragma unroll
        for (int n = 0; n < ACROSS; ++n)
          warp_multiply(sums[m][n], a[m], b[n / 2][n % 2 * 2], b[n / 2][n % 2 * 2 + 1]);
    }
  }

  DEVICE void finish() {}
};

// wgmma, on Hopper, where mma.sync does not reach the peak. The warps are eight down.
// One slice's products run on while the next one's start, which ties up a second stage.
template <int COLUMNS> struct WarpgroupProduct {
  static constexpr int DOWN = 1, ACROSS = COLUMNS / 8, AHEAD = STAGES - 2;
  int sums[DOWN][ACROSS][4];

  DEVICE static int first_row() { return warp() * 16; }
  DEVICE static int first_column() { return 0; }

  template <class Fetch> DEVICE void add_slice(u32 rows, u32 columns, Fetch fetch_ahead) {
    publish_shared();
    __syncthreads();
    const u64 a = descriptor(rows + warp() / 4 * 64 * SLICE), b = descriptor(columns);
    pin_sums();
    begin_products();
#pragma unroll
    for (int step = 0; step < SLICE / STEP; ++step)
      warpgroup_multiply(sums[0], a + step * STEP / CHUNK, b + step * STEP / CHUNK);
    commit_products();
    fetch_ahead();
    await_products<1>();
  }

  DEVICE void finish() {
    await_products<0>();
    pin_sums();
  }

  DEVICE void pin_sums() {
#pragma unroll
    for (int at = 0; at < ACROSS * 4; ++at) pin(sums[0][at / 4][at % 4]);
  }
};
