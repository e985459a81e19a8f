#include "rows.cuh"

// Subtracts first: scaling first would lose the difference of two large values.
DEVICE float exp_below(float x, float top) { return fast_exp2((x - top) * LOG2_E); }

KERNEL softmax(const T* __restrict__ src, T* __restrict__ dst) {
  const auto row = read_row(src + team_row() * WIDTH);
  // Finite, so that a stretch of minus infinity adds zeros and not NaN.
  float own_top = -LARGEST_FLOAT, own_sum = 0.0f;
  each_step([&](int step) {
    const Vector x = unpack(row[step]);
    const float top = x.fold(own_top, MaxOrNan{});
    const float added = x.fold(0.0f, [=](float sum, float x) { return sum + exp_below(x, top); });
    own_sum = fmaf(own_sum, exp_below(own_top, top), added);
    own_top = top;
  });
  const float top = team_reduce(own_top, MaxOrNan{});
  const float scale = fast_reciprocal(team_reduce(own_sum * exp_below(own_top, top), Add{}));
  if (!team_has_row()) return;
  each_step([&](int step) {
    const Vector x = unpack(row[step]);
    store(dst + team() * WIDTH + column(step),
          floats_from<LANES>([&](int at) { return exp_below(x[at], top) * scale; }));
  });
}
