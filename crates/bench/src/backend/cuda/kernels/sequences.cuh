// A batch of SEQUENCES whose tokens lie one after another.
#pragma once
#include "types.cuh"

struct Place {
  int sequence;
  i64 position;
};

DEVICE Place place_of(int token, const int* accum_q_lens, const int* cache_lens) {
  // The last sequence that starts at or before the token, which passes over empty ones.
  int sequence = 0;
#pragma unroll
  for (int span = SEQUENCES; span > 1; span -= span / 2)
    if (accum_q_lens[sequence + span / 2] <= token) sequence += span / 2;
  return {sequence, i64(cache_lens[sequence]) + (token - accum_q_lens[sequence])};
}
