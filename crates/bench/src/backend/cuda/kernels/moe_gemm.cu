// Each expert's int8 rows of DEPTH times its packed weights: exact sums, scaled at the end.
// A block makes one tile with mma.sync, while cp.async fills a ring of STAGES slices in shared
// memory.
#include "groups.cuh"
#include "pack.cuh"

constexpr int LINES_AT_ONCE = THREADS / CHUNKS;

// The warps are two down and four across. Their sums are fragments of 16 rows by 8 lines.
// Slices are fetched AHEAD of the one in use.
struct Product {
  static constexpr int DOWN = 4, ACROSS = TILE_COLUMNS / 4 / 8, AHEAD = STAGES - 1;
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
};

// Past a row's end the weights are zero, so any bytes will do there.
DEVICE void fetch_chunk(u32 to, const i8* row, int depth) {
  if constexpr (DEPTH % CHUNK == 0) {
    copy_async(to, row + (DEPTH % SLICE == 0 || depth < DEPTH ? depth : 0));
  } else {
    u32 words[4] = {};
#pragma unroll
    for (int at = 0; at < CHUNK; ++at)
      words[at / 4] |= u32(u8(row[smaller<int>(depth + at, DEPTH - 1)])) << at % 4 * 8;
    store_shared(to, words);
  }
}

DEVICE void fetch_slice(u32 stage, int slice, const Tile& tile, const i8* tokens,
                        const i8* packed) {
  const int line = threadIdx.x / CHUNKS, chunk = threadIdx.x % CHUNKS;
  const u32 to = stage + swizzled(line, chunk);
#pragma unroll(DEPTH % CHUNK == 0 ? TILE_ROWS / LINES_AT_ONCE : 1)
  for (int down = 0; down < TILE_ROWS; down += LINES_AT_ONCE) {
    const i64 row = tile.first_row + smaller(line + down, tile.rows - 1);
    fetch_chunk(to + down * SLICE, tokens + row * DEPTH, slice * SLICE + chunk * CHUNK);
  }
  const i8* const from = packed + tile.weights(slice) + threadIdx.x * CHUNK;
#pragma unroll
  for (int across = 0; across < TILE_COLUMNS; across += LINES_AT_ONCE)
    copy_async(stage + (TILE_ROWS + across) * SLICE + threadIdx.x * CHUNK, from + across * SLICE);
}

// Four fragments side by side give a lane eight neighbouring columns: see pack_weights.cu.
DEVICE void write_tile(const Product& product, const Tile& tile, const float* per_token_scale,
                       const float* experts_scale, T* y) {
#pragma unroll
  for (int eight = 0; eight < 2 * Product::DOWN; ++eight) {
    const int in_tile = Product::first_row() + 8 * eight + lane() / 4;
    if (in_tile >= tile.rows) continue;
    const i64 row = tile.first_row + in_tile;
    const float row_scale = per_token_scale[row];
#pragma unroll
    for (int own = 0; own < 2 * Product::ACROSS; own += LANES) {
      const i64 column =
          tile.first_column + Product::first_column() + own / 8 * 32 + lane() % 4 * 8 + own % 8;
      if (WIDTH % TILE_COLUMNS != 0 && column >= WIDTH) continue;
      const auto scales = load_floats<LANES>(experts_scale + tile.expert * WIDTH + column);
      store(y + row * WIDTH + column, floats_from<LANES>([&](int at) {
              const int sum =
                  product.sums[eight / 2][(own + at) / 2][eight % 2 * 2 + (own + at) % 2];
              return float(sum) * row_scale * scales[at];
            }));
    }
  }
}

KERNEL moe_gemm(const i8* __restrict__ tokens, const float* __restrict__ per_token_scale,
                const i8* __restrict__ packed, const float* __restrict__ experts_scale,
                const int* __restrict__ count, const int* __restrict__ start, T* __restrict__ y) {
  const Tile tile = find_tile<TILE_ROWS>(blockIdx.x, count, start);
  if (tile.rows == 0) return;
  const u32 ring = aligned_shared();
  const auto stage = [=](u32 slice) { return ring + slice % u32(STAGES) * STAGE_BYTES; };
  // Commits even when there is nothing left, so that a slice is always AHEAD commits old when due.
  const auto fetch = [&](int slice) {
    if (slice < SLICES) fetch_slice(stage(slice), slice, tile, tokens, packed);
    commit_copies();
  };
#pragma unroll
  for (int slice = 0; slice < Product::AHEAD; ++slice) fetch(slice);

  Product product{};
#pragma unroll 1
  for (int slice = 0; slice < SLICES; ++slice) {
    await_copies<Product::AHEAD - 1>();
    product.add_slice(stage(slice), stage(slice) + TILE_ROWS * SLICE,
                      [&] { fetch(slice + Product::AHEAD); });
  }
  write_tile(product, tile, per_token_scale, experts_scale, y);
}
