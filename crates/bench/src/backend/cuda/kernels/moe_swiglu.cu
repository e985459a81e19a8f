// A row of the input is a gate and an up half, each of WIDTH.
#include "quantize.cuh"

// Negative if the row belongs to none of the EXPERTS.
DEVICE int expert_of(int row, const int* count, const int* start) {
  constexpr int SPAN = TEAM < WARP ? TEAM : WARP;
  int found = -1;
  for (i64 expert = lane() % SPAN; expert < EXPERTS; expert += SPAN)
    if (u32(row - start[expert]) < u32(count[expert])) found = expert;
  return warp_reduce<SPAN>(found, [](int a, int b) { return a > b ? a : b; });
}

KERNEL moe_swiglu(const T* __restrict__ scatter_tokens, const float* __restrict__ smooth_scale,
                  const int* __restrict__ count, const int* __restrict__ start,
                  i8* __restrict__ quant_tokens, float* __restrict__ per_token_scale) {
  const i64 row = team_row();
  const auto gates = read_row(scatter_tokens + 2 * row * WIDTH);
  const auto ups = read_row(scatter_tokens + (2 * row + 1) * WIDTH);
  const int expert = expert_of(row, count, start);
  const float* const smoothing = smooth_scale + (expert < 0 ? 0 : expert) * WIDTH;
  const auto values = row_from([&](int step) {
    const Vector gate = unpack(gates[step]), up = unpack(ups[step]);
    const Vector smooth = load_floats<LANES>(smoothing + column(step));
    return floats_from<LANES>([&](int at) {
      const float sigmoid = fast_reciprocal(1.0f + fast_exp2(gate[at] * -LOG2_E));
      return gate[at] * sigmoid * up[at] * smooth[at];
    });
  });
  quantize_row(values, team_has_row() && expert >= 0, quant_tokens + row * WIDTH,
               per_token_scale + row);
}
