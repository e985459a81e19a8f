//! Sorting networks, which work on a list in each lane. Lists are in descending order, and at most
//! 16 long.

use fearless_simd::{Simd, prelude::*};

/// The best `N` of eight. Where that is more, the list ends in `lowest`.
#[inline(always)]
pub(crate) fn best_of_eight<S: Simd, V: SimdBase<S>, const N: usize>(
    keys: [V; 8],
    lowest: V,
) -> [V; N] {
    // The compiler leaves out every comparison with a constant `lowest`.
    let mut lists = [[lowest; N]; 8];
    for (list, key) in lists.iter_mut().zip(keys) {
        list[0] = key;
    }
    let [a, b, c, d, e, f, g, h] = lists;
    merge(
        merge(merge(a, b), merge(c, d)),
        merge(merge(e, f), merge(g, h)),
    )
}

/// The best `N` of both.
#[inline(always)]
pub(crate) fn merge<S: Simd, V: SimdBase<S>, const N: usize>(
    mut best: [V; N],
    other: [V; N],
) -> [V; N] {
    for rank in 0..N {
        best[rank] = best[rank].max(other[N - 1 - rank]);
    }
    // They now fall and then rise. This is the bitonic network for 16, as if the first were infinite.
    macro_rules! exchange {
        ($($distance:literal)*) => {$(
            for low in 0..N {
                if (low + 16 - N) & $distance == 0 {
                    let (a, b) = (best[low], best[low + $distance]);
                    (best[low], best[low + $distance]) = (a.max(b), a.min(b));
                }
            }
        )*};
    }
    exchange!(8 4 2 1);
    best
}
