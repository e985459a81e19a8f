// The first pass of scatter and index_add, since several of the ITEMS sources may name one target.
// A claim is a source's number plus one, or zero for none.
#include "items.cuh"

KERNEL claim_last(const i64* __restrict__ index, u32* claims) {
  let_next_start();
  each_item([=](u32 source) { return index[source]; },
            [=](u32 source, i64 target) { atomicMax(claims + target, source + 1); });
}

// Chains each target's sources through `next`.
KERNEL claim_all(const i64* __restrict__ index, u32* claims, u32* __restrict__ next) {
  let_next_start();
  each_item(
      [=](u32 source) { return index[source]; },
      [=](u32 source, i64 target) { next[source] = atomicExch(claims + target, source + 1); });
}
