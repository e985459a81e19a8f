// Stores the K and V heads, the last 2 KV_HEADS of each token's HEADS. An item is LANES elements.
#include "items.cuh"
#include "sequences.cuh"

struct Piece {
  Pack<T, LANES> x;
  bool is_value;
  // Within the K or the V heads of a token, and within their cache.
  i64 in_heads, in_cache;
};

struct Batch {
  const T* packed_qkv;
  const int *accum_q_lens, *cache_lens, *cache_slot_ids;

  DEVICE Piece operator()(Item item) const {
    constexpr Item PER_HEAD = HEAD_DIM / LANES, PER_CACHE = KV_HEADS * PER_HEAD;
    const i64 token = item / (2 * PER_CACHE), in_token = item % (2 * PER_CACHE);
    const i64 head = item % PER_CACHE / PER_HEAD, column = item % PER_HEAD * LANES;
    const T* const keys = packed_qkv + ((token + 1) * HEADS - 2 * KV_HEADS) * HEAD_DIM;
    const auto x = load<LANES>(keys + in_token * LANES);
    const Place place = place_of(token, accum_q_lens, cache_lens);
    const i64 row = (cache_slot_ids[place.sequence] * KV_HEADS + head) * POSITIONS + place.position;
    return {x, in_token >= PER_CACHE, head * HEAD_DIM + column, row * HEAD_DIM + column};
  }
};

KERNEL copy_to_cache(const T* __restrict__ packed_qkv, const int* __restrict__ accum_q_lens,
                     const int* __restrict__ cache_lens, const int* __restrict__ cache_slot_ids,
                     T* __restrict__ k_cache, T* __restrict__ v_cache) {
  each_item(Batch{packed_qkv, accum_q_lens, cache_lens, cache_slot_ids},
            [=](Item, const Piece& piece) {
              store((piece.is_value ? v_cache : k_cache) + piece.in_cache, piece.x);
            });
}

KERNEL quantize_to_cache(const T* __restrict__ packed_qkv, const int* __restrict__ accum_q_lens,
                         const int* __restrict__ cache_lens, const int* __restrict__ cache_slot_ids,
                         i8* __restrict__ k_cache, i8* __restrict__ v_cache,
                         const float* __restrict__ k_scale, const float* __restrict__ v_scale) {
  const auto quantize = [=](Item, const Piece& piece) {
    const auto x = unpack(piece.x);
    const auto scale = load_floats<LANES>((piece.is_value ? v_scale : k_scale) + piece.in_heads);
    const auto clamped = floats_from<LANES>([&](int at) {
      const float scaled = x[at] * scale[at];
      return scaled != scaled ? 0.0f : fminf(fmaxf(scaled, -127.0f), 127.0f);
    });
    store_int8((piece.is_value ? v_cache : k_cache) + piece.in_cache, clamped, 1.0f);
  };
  each_item(Batch{packed_qkv, accum_q_lens, cache_lens, cache_slot_ids}, quantize);
}
