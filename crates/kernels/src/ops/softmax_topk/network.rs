//! Chooses for eight rows at once, without a branch.
//!
//! Each logit becomes a key whose last bits are its place, so that one maximum finds both. Sorting
//! networks keep the best of each lane, and then merge each row's lanes into one.

use fearless_simd::{Simd, f32x8, i32x8, prelude::*};

use crate::simd::memory::{self, LOOKAHEAD};
use crate::simd::sorting::{best_of_eight, merge};

pub(super) const LANES: usize = 8;
pub(super) const INFINITY: i32 = f32::INFINITY.to_bits() as i32;
const VECTORS: usize = 8;
/// The logits that one network takes.
const PIECE: usize = VECTORS * LANES;

/// Each lane's best keys, in descending order.
type Best<S, const N: usize> = [i32x8<S>; N];

pub(super) struct Network<S: Simd, const N: usize> {
    simd: S,
    width: usize,
    place_bits: i32,
    /// The places in each piece of a row.
    places: Vec<[i32x8<S>; VECTORS]>,
    /// Each row's last piece if that is short, filled up with minus infinity.
    tails: [[f32; PIECE]; LANES],
    rows: [Best<S, N>; LANES],
}

impl<S: Simd, const N: usize> Network<S, N> {
    #[inline(always)]
    pub(super) fn new(simd: S, width: usize) -> Self {
        let first = i32x8::load_array(simd, [0, 1, 2, 3, 4, 5, 6, 7]);
        let mut places = vec![[first; VECTORS]; width.div_ceil(PIECE)];
        for (vector, places) in places.as_flattened_mut().iter_mut().enumerate() {
            *places += (vector * LANES) as i32;
        }
        Self {
            simd,
            width,
            place_bits: (places.len() * PIECE).next_power_of_two() as i32 - 1,
            places,
            tails: [[f32::NEG_INFINITY; PIECE]; LANES],
            rows: [[first; N]; LANES],
        }
    }

    /// The places in the first eight rows, by rank and then by row. With them comes a bit for each
    /// row whose keys were too close to tell its first `k` apart, or to tell them from the next.
    #[inline(always)]
    pub(super) fn choose<const K: usize>(
        &mut self,
        logits: &[f32],
        k: usize,
    ) -> ([[i32; LANES]; K], u64) {
        let (width, place_bits) = (self.width, self.place_bits);
        for (number, places) in self.places.iter().enumerate() {
            let (mut pieces, mut stride) = (&logits[number * PIECE..], width);
            let (ahead, rest) = (
                pieces
                    .as_ptr()
                    .wrapping_add((LANES * width).max(LOOKAHEAD / 4)),
                width - number * PIECE,
            );
            if rest < PIECE {
                for (row, tail) in self.tails.iter_mut().enumerate() {
                    tail[..rest].copy_from_slice(&pieces[row * width..][..rest]);
                }
                (pieces, stride) = (self.tails.as_flattened(), PIECE);
            }
            macro_rules! each_row {
                ($best:ident, $own:ident => $kept:expr) => {
                    for (row, $best) in self.rows.iter_mut().enumerate() {
                        memory::prefetch(
                            ahead.wrapping_add(row * width),
                            size_of::<[f32; PIECE]>(),
                        );
                        let $own = best_of_piece(
                            self.simd,
                            &pieces[row * stride..].as_chunks().0[0],
                            places,
                            place_bits,
                        );
                        *$best = $kept;
                    }
                };
            }
            if number == 0 {
                each_row!(best, own => own);
            } else {
                each_row!(best, own => merge(*best, own));
            }
        }
        let rows = &self.rows;

        let best = merge_lanes::<S, N, 4>(
            merge_lanes::<S, N, 1>(
                merge_lanes::<S, N, 1>(rows[0], rows[1]),
                merge_lanes::<S, N, 1>(rows[2], rows[3]),
            ),
            merge_lanes::<S, N, 1>(
                merge_lanes::<S, N, 1>(rows[4], rows[5]),
                merge_lanes::<S, N, 1>(rows[6], rows[7]),
            ),
        );

        // An infinity or NaN has lost the bits that tell them apart.
        let mut close = best[0].simd_ge(INFINITY);
        let mut chosen = [[0; LANES]; K];
        for rank in 0..K {
            if rank < k {
                close |= (best[rank] | place_bits).simd_eq(best[rank + 1] | place_bits);
            }
            chosen[rank] = ((best[rank] ^ (best[rank] >> 31)) & place_bits).to_array();
        }
        (chosen, close.to_bitmask())
    }
}

#[inline(always)]
fn best_of_piece<S: Simd, const N: usize>(
    simd: S,
    piece: &[f32; PIECE],
    places: &[i32x8<S>; VECTORS],
    place_bits: i32,
) -> Best<S, N> {
    let lowest = i32x8::splat(simd, i32::MIN);
    let mut keys = [lowest; VECTORS];
    for vector in 0..VECTORS {
        let logits = f32x8::load_array(simd, piece.as_chunks().0[vector]);
        let magnitudes = logits.bitcast::<i32x8<S>>() & (i32::MAX ^ place_bits) | places[vector];
        // Neither NaN nor a zero is below zero, whatever its sign.
        keys[vector] = magnitudes ^ logits.simd_lt(0.0).to_vector();
    }
    best_of_eight(keys, lowest)
}

/// Merges neighbouring runs of `RUN` lanes. Each half of the result has those of `a`, then of `b`;
/// with runs of four, the first half is of `a`.
#[inline(always)]
fn merge_lanes<S: Simd, const N: usize, const RUN: usize>(
    mut a: Best<S, N>,
    mut b: Best<S, N>,
) -> Best<S, N> {
    for rank in 0..N {
        let (simd, x, y) = (a[rank].simd, a[rank].to_array(), b[rank].to_array());
        let (first, second) = match RUN {
            1 => (
                [x[0], x[2], y[0], y[2], x[4], x[6], y[4], y[6]],
                [x[1], x[3], y[1], y[3], x[5], x[7], y[5], y[7]],
            ),
            _ => (
                [x[0], x[1], x[2], x[3], y[0], y[1], y[2], y[3]],
                [x[4], x[5], x[6], x[7], y[4], y[5], y[6], y[7]],
            ),
        };
        (a[rank], b[rank]) = (
            i32x8::load_array(simd, first),
            i32x8::load_array(simd, second),
        );
    }
    merge(a, b)
}
