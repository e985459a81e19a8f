// Sorts the router's CHOICES by expert, keeping their order. A block serves one expert, and counts
// the choices of lower experts itself, so that no block waits for another.
#include "pack.cuh"
#include "routes.cuh"
#include "warp.cuh"

constexpr int WARPS = THREADS / WARP;
// Each warp takes a stretch of the choices, in batches whose reads overlap.
constexpr int BATCH = 16;
constexpr i64 BATCHES = (CHOICES + THREADS * BATCH - 1) / (THREADS * BATCH);

// Gives `visit` each of this lane's choices, and its expert counted from FIRST_ROUTED.
// The experts of earlier ranks wrap round to large numbers.
template <class Visit> DEVICE void each_choice(const int* selected_experts, Visit visit) {
  for (i64 batch = 0; batch < BATCHES; ++batch) {
    const i64 first = (warp() * BATCHES + batch) * BATCH * WARP + lane();
    u32 experts[BATCH];
#pragma unroll
    for (int step = 0; step < BATCH; ++step) {
      const i64 choice = first + step * WARP;
      const bool exists = CHOICES % (THREADS * BATCH) == 0 || choice < CHOICES;
      experts[step] = exists ? u32(selected_experts[choice]) - u32(FIRST_ROUTED) : ~0u;
    }
#pragma unroll
    for (int step = 0; step < BATCH; ++step) visit(first + step * WARP, experts[step]);
  }
}

KERNEL moe_route(const int* __restrict__ selected_experts, Route* __restrict__ routes,
                 int* __restrict__ count, int* __restrict__ start) {
  let_next_start();
  const int expert = blockIdx.x;
  if (expert < SHARED_EXPERTS) {
    if (threadIdx.x == 0) count[expert] = SHARED_TOKENS, start[expert] = expert * SHARED_TOKENS;
    return;
  }
  const u32 routed = expert - SHARED_EXPERTS;

  u32 own = 0, lower = 0;
  each_choice(selected_experts, [&](i64, u32 named) {
    own += named == routed;
    lower += named < routed;
  });
  own = warp_reduce<WARP>(own, Add{});
  lower = warp_reduce<WARP>(lower, Add{});
  __shared__ u32 own_of_warp[WARPS], lower_of_warp[WARPS];
  if (lane() == 0) own_of_warp[warp()] = own, lower_of_warp[warp()] = lower;
  __syncthreads();

  static_assert(WARPS == WARP, "a lane stands for each warp");
  const u32 first_row = SHARED_ROWS + warp_reduce<WARP>(lower_of_warp[lane()], Add{});
  u32 row = first_row + warp_reduce<WARP>(lane() < warp() ? own_of_warp[lane()] : 0, Add{});
  if (threadIdx.x == THREADS - 1) count[expert] = row + own - first_row, start[expert] = first_row;
  if (own == 0) return;

  each_choice(selected_experts, [&](i64 choice, u32 named) {
    const u32 matches = __ballot_sync(ALL_LANES, named == routed);
    const u32 place = row + __popc(matches & ((1u << lane()) - 1));
    if (named == routed && place < ROWS) routes[place] = {choice, int(u64(choice) / TOPK), expert};
    row += __popc(matches);
  });
}
