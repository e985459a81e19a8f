// The layout of the int8 product's operands. A slice is 128 bytes of depth, and a line is one row
// of the tokens or one column of the weights within a slice.
#pragma once
#include "instructions.cuh"

constexpr int SLICE = 128;
constexpr int CHUNK = 16;
constexpr int CHUNKS = SLICE / CHUNK;
// The depth of one tensor-core instruction.
constexpr int STEP = 32;
constexpr int TILE_ROWS = 128;
// The swizzle repeats after eight lines, and wgmma wants a tile to start where it does.
constexpr u32 SWIZZLE_BYTES = 8 * SLICE;

DEVICE u32 aligned_shared() { return (dynamic_shared() + SWIZZLE_BYTES - 1) & -SWIZZLE_BYTES; }

// Where a chunk of a line is in shared memory: eight lines' chunks then fall in different banks.
DEVICE u32 swizzled(int line, int chunk) { return line * SLICE + (chunk ^ line % 8) * CHUNK; }

// Tells wgmma of swizzled lines from `address` on. Offsets are in chunks.
DEVICE u64 descriptor(u32 address) {
  constexpr u64 UNUSED_LEADING_OFFSET = 1ULL << 16, SWIZZLE_128 = 1ULL << 62;
  constexpr u64 NEXT_EIGHT_LINES = u64(SWIZZLE_BYTES / CHUNK) << 32;
  return address / CHUNK % (1 << 14) | UNUSED_LEADING_OFFSET | NEXT_EIGHT_LINES | SWIZZLE_128;
}
