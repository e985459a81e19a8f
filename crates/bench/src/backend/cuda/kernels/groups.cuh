// Cuts the rows of each of the EXPERTS into tiles, TILE_COLUMNS wide.
#pragma once
#include "tile.cuh"
#include "warp.cuh"

constexpr u32 TILES_ACROSS = (WIDTH + TILE_COLUMNS - 1) / TILE_COLUMNS;
constexpr u32 STAGE_BYTES = (TILE_ROWS + TILE_COLUMNS) * SLICE;

struct Tile {
  int expert, first_row, first_column;
  // Zero past the last tile: a grid is sized without knowing the counts.
  int rows;

  // Where its lines of a slice start in the packed weights.
  DEVICE i64 weights(int slice) const {
    return ((expert * SLICES + slice) * PADDED_WIDTH + first_column) * SLICE;
  }
};

// The whole warp must call it.
template <u32 HEIGHT> DEVICE Tile find_tile(u32 number, const int* count, const int* start) {
  u32 down = number / TILES_ACROSS;
  for (i64 first = 0; first < EXPERTS; first += WARP) {
    const bool exists = first + lane() < EXPERTS;
    const u32 rows = exists ? count[first + lane()] : 0;
    const u32 first_row = exists ? start[first + lane()] : 0;
    const u32 tiles = (rows + HEIGHT - 1) / HEIGHT, before = warp_sum_before(tiles);
    if (const u32 owners = __ballot_sync(ALL_LANES, down - before < tiles)) {
      const int owner = __ffs(owners) - 1;
      const u32 skipped = (down - before) * HEIGHT;
      return {int(first + owner), int(__shfl_sync(ALL_LANES, first_row + skipped, owner)),
              int(number % TILES_ACROSS * TILE_COLUMNS),
              int(__shfl_sync(ALL_LANES, smaller(rows - skipped, HEIGHT), owner))};
    }
    down -= __shfl_sync(ALL_LANES, before + tiles, WARP - 1);
  }
  return {};
}
