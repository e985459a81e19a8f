// Rotates the first ROTATED of each token's HEADS. An item is LANES pairs, HALF elements apart.
#include "items.cuh"
#include "sequences.cuh"

struct Pairs {
  i64 at;
  Pack<T, LANES> first, second;
  Pack<float, LANES> cos, sin;
};

KERNEL rotary_embedding(const T* __restrict__ packed_qkv, const int* __restrict__ accum_q_lens,
                        const int* __restrict__ cache_lens, const float* __restrict__ cos_table,
                        const float* __restrict__ sin_table, T* __restrict__ y) {
  constexpr Item PER_HEAD = HALF / LANES, PER_TOKEN = PER_HEAD * ROTATED;
  const auto read = [=](Item item) {
    const i64 token = item / PER_TOKEN, head = item % PER_TOKEN / PER_HEAD;
    const i64 pair = item % PER_HEAD * LANES;
    Pairs pairs;
    pairs.at = (token * HEADS + head) * HEAD_DIM + OFFSET + pair;
    pairs.first = load<LANES>(packed_qkv + pairs.at);
    pairs.second = load<LANES>(packed_qkv + pairs.at + HALF);
    const i64 angle = place_of(token, accum_q_lens, cache_lens).position * HALF + pair;
    pairs.cos = load<LANES>(cos_table + angle);
    pairs.sin = load<LANES>(sin_table + angle);
    return pairs;
  };
  each_item(read, [=](Item, const Pairs& pairs) {
    const auto a = unpack(pairs.first), b = unpack(pairs.second);
    const auto cos = unpack(pairs.cos), sin = unpack(pairs.sin);
    store(y + pairs.at,
          floats_from<LANES>([&](int at) { return a[at] * cos[at] - b[at] * sin[at]; }));
    store(y + pairs.at + HALF,
          floats_from<LANES>([&](int at) { return a[at] * sin[at] + b[at] * cos[at]; }));
  });
}
