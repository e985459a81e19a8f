// The second pass of scatter and index_add: one team writes each target that claim.cu found.
// There is a team for each target or, if sources are fewer, BY_SOURCE.
#include "rows.cuh"

struct Claimed {
  i64 target;
  // Zero if the team has nothing to do.
  u32 claim;
};

// Also clears the claim for the next run.
DEVICE Claimed take_claim(const i64* index, u32* claims) {
  const i64 target = BY_SOURCE ? index[team_row()] : team_row();
  await_previous();
  u32 claim = claims[target];
  if (!team_has_row() || (BY_SOURCE && claim != team() + 1)) claim = 0;
  __syncthreads();
  if (claim && member() == 0) claims[target] = 0;
  return {target, claim};
}

KERNEL scatter(const T* __restrict__ src, const i64* __restrict__ index, u32* claims,
               T* __restrict__ dst) {
  const Claimed own = take_claim(index, claims);
  if (!own.claim) return;
  const auto row = read_row(src + (own.claim - 1) * WIDTH);
  each_step([&](int step) { store(dst + own.target * WIDTH + column(step), row[step]); });
}

KERNEL index_add(const T* __restrict__ src, const i64* __restrict__ index, u32* claims,
                 const u32* next, T* __restrict__ dst) {
  const Claimed own = take_claim(index, claims);
  if (!own.claim) return;
  T* const target = dst + own.target * WIDTH;
  const auto before = read_row(target);
  const auto first = read_row(src + (own.claim - 1) * WIDTH);
  const u32 second = next[own.claim - 1];
  const auto add = [](const Vector& a, const Vector& b) {
    return floats_from<LANES>([&](int at) { return a[at] + b[at]; });
  };
  const auto sums =
      row_from([&](int step) { return add(unpack(before[step]), unpack(first[step])); });
  if (!second) return each_step([&](int step) { store(target + column(step), sums[step]); });
  each_step([&](int step) {
    Vector sum = sums[step];
    for (u32 claim = second; claim; claim = next[claim - 1])
      sum = add(sum, load_floats<LANES>(src + (claim - 1) * WIDTH + column(step)));
    store(target + column(step), sum);
  });
}
