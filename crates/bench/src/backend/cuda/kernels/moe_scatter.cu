// Fills the rows that moe_route.cu laid out: weighted, smoothed and quantised.
#include "quantize.cuh"
#include "routes.cuh"

KERNEL moe_scatter(const T* __restrict__ hidden_states, const float* __restrict__ moe_weights,
                   const float* __restrict__ smooth_scale, const Route* routes, const int* count,
                   const int* start, i8* __restrict__ scatter_tokens, float* __restrict__ scales,
                   int* __restrict__ sources) {
  await_previous();
  const i64 row = team_row();
  // An unused row's route is zero or stale, and either is safe to follow.
  const bool live = team_has_row() && row < start[EXPERTS - 1] + count[EXPERTS - 1];
  Route route = routes[row];
#if SHARED_TOKENS > 0
  if (row < SHARED_ROWS)
    route = {0, int(FIRST_SHARED_TOKEN + row % SHARED_TOKENS), int(row / SHARED_TOKENS)};
#endif
  const auto hidden = read_row(hidden_states + route.token * WIDTH);
  const float weight = row < SHARED_ROWS ? 1.0f : moe_weights[route.choice];
  const auto values = row_from([&](int step) {
    const Vector x = unpack(hidden[step]);
    const Vector smooth = load_floats<LANES>(smooth_scale + route.expert * WIDTH + column(step));
    return floats_from<LANES>([&](int at) { return x[at] * weight * smooth[at]; });
  });
  quantize_row(values, live, scatter_tokens + row * WIDTH, scales + row);
  if (live && member() == 0) sources[row] = route.token;
}
