// A rank's EXPERTS: first SHARED_EXPERTS, each with the same SHARED_TOKENS, then the routed ones.
#pragma once
#include "types.cuh"

constexpr i64 SHARED_ROWS = SHARED_EXPERTS * SHARED_TOKENS;

// Where a routed row comes from.
struct alignas(16) Route {
  // A place in the router's [tokens, TOPK] tensors.
  i64 choice;
  int token, expert;
};
