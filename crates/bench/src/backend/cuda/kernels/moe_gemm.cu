// Each expert's int8 rows of DEPTH times its packed weights: exact sums, scaled at the end.
// A block makes one tile, while cp.async fills a ring of STAGES slices in shared memory.
#include "pack.cuh"
#include "products.cuh"

using Product = PRODUCT<TILE_COLUMNS>;
constexpr u32 TILES_ACROSS = (WIDTH + TILE_COLUMNS - 1) / TILE_COLUMNS;
constexpr u32 STAGE_BYTES = (TILE_ROWS + TILE_COLUMNS) * SLICE;
constexpr int LINES_AT_ONCE = THREADS / CHUNKS;

struct Tile {
  i64 expert, first_row, first_column;
  // Zero for a spare block: the grid is sized without knowing the counts.
  int rows;
};

DEVICE Tile find_tile(const int* count, const int* start) {
  u32 number = blockIdx.x / TILES_ACROSS;
  for (i64 first = 0; first < EXPERTS; first += WARP) {
    const bool exists = first + lane() < EXPERTS;
    const u32 rows = exists ? count[first + lane()] : 0;
    const u32 first_row = exists ? start[first + lane()] : 0;
    const u32 tiles = (rows + TILE_ROWS - 1) / TILE_ROWS, before = warp_sum_before(tiles);
    if (const u32 owners = __ballot_sync(ALL_LANES, number - before < tiles)) {
      const int owner = __ffs(owners) - 1;
      const u32 skipped = (number - before) * TILE_ROWS;
      return {first + owner, __shfl_sync(ALL_LANES, first_row + skipped, owner),
              blockIdx.x % TILES_ACROSS * TILE_COLUMNS,
              int(__shfl_sync(ALL_LANES, smaller<u32>(rows - skipped, TILE_ROWS), owner))};
    }
    number -= __shfl_sync(ALL_LANES, before + tiles, WARP - 1);
  }
  return {};
}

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
  const i64 first_line = (tile.expert * SLICES + slice) * PADDED_WIDTH + tile.first_column;
  const i8* const from = packed + first_line * SLICE + threadIdx.x * CHUNK;
#pragma unroll
  for (int across = 0; across < TILE_COLUMNS; across += LINES_AT_ONCE)
    copy_async(to + (TILE_ROWS + across) * SLICE, from + across * SLICE);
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
  const Tile tile = find_tile(count, start);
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
  product.finish();
  write_tile(product, tile, per_token_scale, experts_scale, y);
}
