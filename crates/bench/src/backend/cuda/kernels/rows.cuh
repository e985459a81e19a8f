// ROWS rows of WIDTH elements. A team of TEAM threads takes a row, LANES elements to an access.
#pragma once
#include "pack.cuh"
#include "warp.cuh"

constexpr int VECTORS = WIDTH / LANES;
constexpr int STEPS = (VECTORS + TEAM - 1) / TEAM;
using Vector = Floats<LANES>;

DEVICE int member() { return threadIdx.x % int(TEAM); }
DEVICE i64 team() { return i64(blockIdx.x) * (THREADS / TEAM) + threadIdx.x / int(TEAM); }
DEVICE bool team_has_row() { return ROWS % (THREADS / TEAM) == 0 || team() < ROWS; }
// Spare teams must still meet the barriers, so they read the last row and write nothing.
DEVICE i64 team_row() { return team_has_row() ? team() : ROWS - 1; }
DEVICE int column(int step) { return (step * int(TEAM) + member()) * int(LANES); }

template <class Visit> DEVICE void each_step(Visit visit) {
  constexpr int WHOLE_STEPS = VECTORS / TEAM;
#pragma unroll(KEPT ? STEPS : 4)
  for (int step = 0; step < WHOLE_STEPS; ++step) visit(step);
  if constexpr (WHOLE_STEPS < STEPS)
    if (member() < VECTORS % TEAM) visit(STEPS - 1);
}

// A thread's part of a row, a value for each step. If the row is small enough to be KEPT in
// registers it is made once, all reads at the start; otherwise again at each use.
template <class Make, class Value> struct Row {
  Make make;
  Value kept[KEPT ? STEPS : 1];

  DEVICE Value operator[](int step) const { return KEPT ? kept[step] : make(step); }
};

template <class Make> DEVICE auto row_from(Make make) {
  Row<Make, decltype(make(0))> row{make, {}};
  if constexpr (KEPT) each_step([&](int step) { row.kept[step] = make(step); });
  return row;
}

template <class E> DEVICE auto read_row(const E* row) {
  return row_from([=](int step) { return load<LANES>(row + column(step)); });
}

// Gives each team the combination of its threads' values. The whole block must call it.
template <class Combine> DEVICE float team_reduce(float value, Combine combine) {
  value = warp_reduce<(TEAM < WARP ? TEAM : WARP)>(value, combine);
  if constexpr (TEAM > WARP) {
    constexpr int WARPS = (TEAM + WARP - 1) / WARP;
    __shared__ float of_warp[THREADS / WARP];
    if (lane() == 0) of_warp[warp()] = value;
    __syncthreads();
    value = warp_reduce<WARPS>(of_warp[warp() / WARPS * WARPS + lane() % WARPS], combine);
    __syncthreads();
  }
  return value;
}

struct MaxOrNan {
  DEVICE float operator()(float a, float b) const { return max_or_nan(a, b); }
};
