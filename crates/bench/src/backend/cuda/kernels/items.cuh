// ITEMS independent pieces of work, DEPTH to a thread.
#pragma once
#include "pack.cuh"

// Dividing in 32 bits is several times cheaper.
using Item = Either<(ITEMS < 1LL << 31), u32, u64>;

// Reads all of a thread's items before finishing any, so that the reads overlap.
template <class Read, class Finish> DEVICE void each_item(Read read, Finish finish) {
  const Item first = Item(blockIdx.x) * Item(THREADS * DEPTH) + threadIdx.x;
  const auto item = [&](int step) { return first + Item(step * THREADS); };
  constexpr bool WHOLE_BLOCKS = ITEMS % (THREADS * DEPTH) == 0;
  decltype(read(first)) inputs[DEPTH];
  // Steps past the end read the last item: a branch would hold up the next read.
#pragma unroll
  for (int step = 0; step < DEPTH; ++step)
    inputs[step] = read(WHOLE_BLOCKS ? item(step) : smaller<Item>(item(step), ITEMS - 1));
#pragma unroll
  for (int step = 0; step < DEPTH; ++step)
    if (WHOLE_BLOCKS || item(step) < ITEMS) finish(item(step), inputs[step]);
}
