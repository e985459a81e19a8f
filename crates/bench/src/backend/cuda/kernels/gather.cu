#include "rows.cuh"

KERNEL gather(const T* __restrict__ src, const i64* __restrict__ index, T* __restrict__ dst) {
  if (!team_has_row()) return;
  const auto row = read_row(src + index[team()] * WIDTH);
  each_step([&](int step) { store(dst + team() * WIDTH + column(step), row[step]); });
}
