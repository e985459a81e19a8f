// Loops that only move memory, DEPTH accesses of 16 bytes to a thread.
#include "types.cuh"

struct alignas(16) Words {
  u32 a, b, c, d;
};

DEVICE i64 place(int step) { return (blockIdx.x * DEPTH + step) * THREADS + threadIdx.x; }

KERNEL copy_loop(const Words* __restrict__ from, Words* __restrict__ to) {
  Words words[DEPTH];
#pragma unroll
  for (int step = 0; step < DEPTH; ++step) words[step] = from[place(step)];
#pragma unroll
  for (int step = 0; step < DEPTH; ++step) to[place(step)] = words[step];
}

// The buffer's words are all alike, so nothing is written, but the compiler cannot know.
KERNEL read_loop(const Words* __restrict__ from, u32* __restrict__ sink) {
  u32 differences = 0;
#pragma unroll
  for (int step = 0; step < DEPTH; ++step) {
    const Words words = from[place(step)];
    differences |= words.a ^ words.b ^ words.c ^ words.d;
  }
  if (differences) *sink = differences;
}
