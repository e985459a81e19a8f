// Turns weights of [experts, DEPTH, WIDTH] into lines, [experts, SLICES, PADDED_WIDTH, SLICE],
// padded with zeros and swizzled. A model does this once, at loading. A thread makes one chunk.
#include "pack.cuh"
#include "tile.cuh"

// Of each 32 lines, tensor cores leave lane q the sums of lines 8 j + 2 q and the next, for j < 4.
// In this order those are eight neighbouring columns, which it can store in one access.
DEVICE i64 column_of(i64 line) {
  const int j = line % 32 / 8, q = line % 8 / 2;
  return line / 32 * 32 + 8 * q + 2 * j + line % 2;
}

KERNEL pack_weights(const i8* __restrict__ weights, i8* __restrict__ packed) {
  const i64 chunk = i64(blockIdx.x) * THREADS + threadIdx.x, line = chunk / CHUNKS;
  const i64 column = column_of(line % PADDED_WIDTH), slice = line / PADDED_WIDTH;
  const i64 expert = slice / SLICES;
  const i64 first = slice % SLICES * SLICE + swizzled(line % 8, chunk % CHUNKS) % SLICE;
  Pack<i8, CHUNK> bytes{};
#pragma unroll
  for (int at = 0; at < CHUNK; ++at)
    if (column < WIDTH && first + at < DEPTH)
      bytes.words[at / 4] |= u32(u8(weights[(expert * DEPTH + first + at) * WIDTH + column]))
                             << at % 4 * 8;
  store(packed + chunk * CHUNK, bytes);
}
