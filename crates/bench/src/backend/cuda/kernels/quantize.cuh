// Quantises a team's row to int8 with a scale of its own.
#pragma once
#include "rows.cuh"

// The whole block must call it. Only teams that are `live` write.
template <class Values>
DEVICE void quantize_row(const Values& row, bool live, i8* quantized, float* scale) {
  float top = 0.0f;
  each_step([&](int step) {
    top = row[step].fold(top, [](float top, float x) { return max_or_nan(top, fabsf(x)); });
  });
  top = team_reduce(top, MaxOrNan{});
  if (!live) return;
  if (member() == 0) *scale = top * (1.0f / 127);

  if (top > 1e-30f && top < 1e30f) {
    const float factor = 127.0f * fast_reciprocal(top);
    each_step([&](int step) { store_int8(quantized + column(step), row[step], factor); });
    return;
  }
  // The reciprocal would be out of range, so shift the row first. Zero, infinity and NaN give
  // zeros.
  const bool usable = top > 0.0f && top <= LARGEST_FLOAT;
  const float shift = top < 1.0f ? 0x1p64f : 0x1p-64f;
  const float factor = usable ? 127.0f * fast_reciprocal(top * shift) : 0.0f;
  each_step([&](int step) {
    const Vector x = row[step];
    const auto shifted = floats_from<LANES>([&](int at) { return usable ? x[at] * shift : 0.0f; });
    store_int8(quantized + column(step), shifted, factor);
  });
}
