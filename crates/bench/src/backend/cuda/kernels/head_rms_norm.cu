// A row is one of the NORMED heads from FIRST_HEAD on, of a token's HEADS.
#include "rows.cuh"

constexpr float EPSILON = 1e-5f;

KERNEL head_rms_norm(const T* __restrict__ token_data, const T* __restrict__ weight,
                     T* __restrict__ y) {
  const i64 token = team_row() / NORMED, head = team_row() % NORMED;
  const i64 start = (token * HEADS + FIRST_HEAD + head) * WIDTH;
  const auto row = read_row(token_data + start);
  float squares = 0.0f;
  each_step([&](int step) {
    squares += unpack(row[step]).fold(0.0f, [](float sum, float x) { return fmaf(x, x, sum); });
  });
  const float scale = rsqrtf(fmaf(team_reduce(squares, Add{}), 1.0f / WIDTH, EPSILON));
  if (!team_has_row()) return;
  each_step([&](int step) {
    const Vector x = unpack(row[step]);
    const Vector weights = load_floats<LANES>(weight + head * WIDTH + column(step));
    store(y + start + column(step),
          floats_from<LANES>([&](int at) { return x[at] * scale * weights[at]; }));
  });
}
