// moe_gemm.cu's product with Hopper's copy engine and wgmma. Each of the CLUSTERS takes tile after
// tile. Its CLUSTER blocks lie one above the other, and each fetches a part of the weights for all.
// One warp of a block fills a ring of STAGES slices, and eight multiply them.
#include "groups.cuh"
#include "pack.cuh"

constexpr int MULTIPLYING_WARPS = TILE_ROWS / 16;
// A warp's 16 rows, in fragments of 8 lines.
using Sums = int[TILE_COLUMNS / 8][4];

DEVICE int place_in_cluster() { return blockIdx.x % u32(CLUSTER); }

// The stage for a block's `turn`-th slice. Each stage's two barriers come after all the stages.
struct Ring {
  u32 base, turn;

  DEVICE u32 tokens() const { return base + turn % u32(STAGES) * STAGE_BYTES; }
  DEVICE u32 weights() const { return tokens() + TILE_ROWS * SLICE; }
  DEVICE u32 filled() const { return base + u32(STAGES) * STAGE_BYTES + turn % u32(STAGES) * 16; }
  DEVICE u32 emptied() const { return filled() + 8; }
  DEVICE u32 lap() const { return turn / u32(STAGES); }
};

// A new barrier counts as having ended phase -1.
DEVICE void await_phase(u32 barrier, u32 phase) {
  while (!phase_ended(barrier, phase % 2)) continue;
}

template <class Visit> DEVICE void each_tile(const int* count, const int* start, Visit visit) {
#pragma unroll 1
  for (u32 number = blockIdx.x / u32(CLUSTER);; number += CLUSTERS) {
    const Tile tile = find_tile<TILE_ROWS * CLUSTER>(number, count, start);
    if (tile.rows == 0) return;
    visit(tile);
  }
}

// Rows past the tile's are another expert's or zeros, and their sums are dropped.
DEVICE void fetch_tile(Ring& ring, const Tile& tile, const TensorMap& tokens, const i8* packed) {
  constexpr u32 PART = TILE_COLUMNS * SLICE / CLUSTER;
  const u32 own = place_in_cluster() * PART;
  const int row = tile.first_row + place_in_cluster() * TILE_ROWS;
#pragma unroll 1
  for (int slice = 0; slice < SLICES; ++slice, ++ring.turn) {
    await_phase(ring.emptied(), ring.lap() - 1);
    arrive_expecting(ring.filled(), STAGE_BYTES);
    copy_to_all<CLUSTER>(ring.weights() + own, packed + tile.weights(slice) + own, PART,
                         ring.filled());
    copy_box(ring.tokens(), tokens, slice * SLICE, row, ring.filled());
  }
}

DEVICE void pin_all(Sums& sums) {
#pragma unroll
  for (int at = 0; at < TILE_COLUMNS / 2; ++at) pin(sums[at / 4][at % 4]);
}

// One slice's products run on while the next one's start.
DEVICE void multiply_tile(Ring& ring, Sums& sums) {
  const auto release_previous = [&] {
    if (lane() < CLUSTER) arrive_in(lane(), Ring{ring.base, ring.turn - 1}.emptied());
  };
  pin_all(sums);
#pragma unroll 1
  for (int slice = 0; slice < SLICES; ++slice, ++ring.turn) {
    await_phase(ring.filled(), ring.lap());
    const u64 a = descriptor(ring.tokens() + warp() / 4 * 64 * SLICE);
    const u64 b = descriptor(ring.weights());
    begin_products();
#pragma unroll
    for (int step = 0; step < SLICE / STEP; ++step)
      warpgroup_multiply(sums, a + step * STEP / CHUNK, b + step * STEP / CHUNK);
    commit_products();
    await_products<1>();
    if (slice > 0) release_previous();
  }
  await_products<0>();
  release_previous();
  pin_all(sums);
}

// Four fragments side by side give a lane eight neighbouring columns: see pack_weights.cu.
DEVICE void make_tile(Ring& ring, const Tile& tile, const float* per_token_scale,
                      const float* experts_scale, T* y) {
  // The scales arrive while the sums are made. Each lane keeps eight columns' for its warp.
  const int in_tile = place_in_cluster() * TILE_ROWS + warp() * 16 + lane() / 4;
  const auto row_scales = floats_from<2>([&](int half) {
    return per_token_scale[tile.first_row + smaller(in_tile + 8 * half, tile.rows - 1)];
  });
  const auto kept_scales = floats_from<8>([&](int at) {
    const int column = smaller<int>(tile.first_column + lane() * 8 + at, WIDTH - 1);
    return experts_scale[tile.expert * WIDTH + column];
  });
  Sums sums = {};
  multiply_tile(ring, sums);
#pragma unroll
  for (int own = 0; own < TILE_COLUMNS / 4; own += LANES) {
    const int keeper = own / 8 * 4 + lane() % 4, column = tile.first_column + keeper * 8 + own % 8;
    const auto scales = floats_from<LANES>(
        [&](int at) { return __shfl_sync(ALL_LANES, kept_scales[own % 8 + at], keeper); });
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const int row = in_tile + 8 * half;
      if (row >= tile.rows || (WIDTH % TILE_COLUMNS != 0 && column >= WIDTH)) continue;
      store(y + (tile.first_row + row) * WIDTH + column, floats_from<LANES>([&](int at) {
              const int sum = sums[(own + at) / 2][2 * half + (own + at) % 2];
              return float(sum) * row_scales[half] * scales[at];
            }));
    }
  }
}

KERNEL __cluster_dims__(CLUSTER, 1, 1)
    moe_gemm(const __grid_constant__ TensorMap tokens, const float* __restrict__ per_token_scale,
             const i8* __restrict__ packed, const float* __restrict__ experts_scale,
             const int* __restrict__ count, const int* __restrict__ start, T* __restrict__ y) {
  Ring ring{aligned_shared(), 0};
  if (threadIdx.x < STAGES) {
    const Ring own{ring.base, threadIdx.x};
    make_barrier(own.filled(), 1);
    make_barrier(own.emptied(), MULTIPLYING_WARPS * CLUSTER);
    publish_barriers();
    prefetch_map(tokens);
  }
  __syncthreads();
  sync_cluster();
  // The shuffle tells the compiler that a whole warp takes one branch.
  if (__shfl_sync(ALL_LANES, warp(), 0) == MULTIPLYING_WARPS) {
    each_tile(count, start, [&](const Tile& tile) {
      if (lane() == 0) fetch_tile(ring, tile, tokens, packed);
      __syncwarp();
    });
  } else {
    each_tile(count, start,
              [&](const Tile& tile) { make_tile(ring, tile, per_token_scale, experts_scale, y); });
  }
  // The other blocks may still arrive at this one's barriers.
  if (CLUSTER > 1) sync_cluster();
}
