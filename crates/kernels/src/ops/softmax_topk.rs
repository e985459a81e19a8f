//! A router's choice of experts, and their weights.
//!
//! Each logit becomes a key whose last bits are its place, so that one minimum finds both. Where
//! the remaining bits cannot tell two choices apart, the row is sorted exactly.

use fearless_simd::{Simd, f32x16, i32x16, prelude::*, u32x16};

use crate::Cpu;
use crate::error::{Result, require, require_shape, row_count};
use crate::isa::vectorized;
use crate::simd::float::Convert;
use crate::simd::memory::Store;
use crate::simd::{BLOCK, Block, each_span, math};

/// Rows whose choices are made in turn, so that each one's latency hides behind the others.
const GROUP: usize = 32;

impl Cpu {
    /// The places of the `k` largest in each row of `width` logits, and the softmax of those alone.
    ///
    /// They come in descending order, the lowest place first among equals. NaN is the largest.
    pub fn softmax_topk(
        &self,
        logits: &[f32],
        places: &mut [i32],
        weights: &mut [f32],
        width: usize,
        k: usize,
    ) -> Result {
        let rows = row_count("logits", logits, width)?;
        require(
            (1..=width).contains(&k),
            "k",
            "be between 1 and the row's width",
        )?;
        require(width <= 1 << 30, "width", "be at most 2^30")?;
        require_shape("places", places, &[rows, k])?;
        require_shape("weights", weights, &[rows, k])?;
        let split = self.split(rows, width * (4 + k));
        let outputs = places
            .chunks_mut(split.rows * k)
            .zip(weights.chunks_mut(split.rows * k));
        self.share(split.threads, logits.chunks(split.rows * width).zip(outputs), |tasks| {
            vectorized!(self, simd => {
                let mut keys = Vec::new();
                for (logits, (places, weights)) in tasks {
                    let outputs = places.chunks_mut(GROUP * k).zip(weights.chunks_mut(GROUP * k));
                    for (logits, (places, weights)) in logits.chunks(GROUP * width).zip(outputs) {
                        choose(simd, logits, places, width, k, &mut keys);
                        weigh(simd, logits, places, weights, width, k);
                    }
                }
            });
        });
        Ok(())
    }
}

/// A larger logit has a smaller key, NaN the smallest, and the two zeros the same.
#[inline(always)]
fn keys_of<S: Simd>(logits: f32x16<S>) -> u32x16<S> {
    let bits: i32x16<S> = (logits + 0.0).bitcast();
    let descending = bits ^ (!(bits >> 31) & i32::MAX);
    (descending & logits.simd_eq(logits).to_vector()).bitcast()
}

#[inline(always)]
fn choose<S: Simd>(
    simd: S,
    logits: &[f32],
    places: &mut [i32],
    width: usize,
    k: usize,
    keys: &mut Vec<[u32x16<S>; 2]>,
) {
    let (rows, blocks) = (logits.len() / width, width.div_ceil(BLOCK));
    let place_bits = (blocks * BLOCK).next_power_of_two() as u32 - 1;
    let lanes = u32x16::load_array(simd, std::array::from_fn(|lane| lane as u32));
    keys.resize(rows * blocks, [lanes; 2]);
    for (row, keys) in logits
        .chunks_exact(width)
        .zip(keys.chunks_exact_mut(blocks))
    {
        each_span!(span in width => {
            span.prefetch(row.as_ptr().wrapping_add(logits.len()));
            let (Block(low, high), first) = (span.load_for_max(simd, row), lanes + span.start() as u32);
            keys[span.index] = [keys_of(low) & !place_bits | first, keys_of(high) & !place_bits | (first + 16)];
        });
    }
    // Less a floor, the keys already chosen wrap round to the top.
    let (mut floors, mut close) = ([0_u32; GROUP], [false; GROUP]);
    for choice in 0..(k + 1).min(width) {
        for (row, keys) in keys.chunks_exact(blocks).enumerate().take(GROUP) {
            let floor = floors[row];
            let mut least = u32x16::splat(simd, u32::MAX);
            for [low, high] in keys {
                least = least.min((*low - floor).min(*high - floor));
            }
            let key = least.reduce_min().wrapping_add(floor);
            close[row] |= choice > 0 && key ^ floor.wrapping_sub(1) <= place_bits;
            floors[row] = key.wrapping_add(1);
            if choice < k {
                places[row * k + choice] = (key & place_bits) as i32;
            }
        }
    }
    for row in (0..rows).filter(|&row| close[row]) {
        choose_exactly(&logits[row * width..][..width], &mut places[row * k..][..k]);
    }
}

#[cold]
fn choose_exactly(logits: &[f32], places: &mut [i32]) {
    let rank = |&place: &i32| {
        let logit = logits[place as usize];
        let bits = (logit + 0.0).to_bits() as i32;
        (
            !logit.is_nan(),
            if logit.is_nan() {
                0
            } else {
                !(bits ^ (bits >> 31 & i32::MAX))
            },
            place,
        )
    };
    let mut order: Vec<i32> = (0..logits.len() as i32).collect();
    order.select_nth_unstable_by_key(places.len() - 1, rank);
    places.copy_from_slice(&order[..places.len()]);
    places.sort_unstable_by_key(rank);
}

#[inline(always)]
fn weigh<S: Simd>(
    simd: S,
    logits: &[f32],
    places: &[i32],
    weights: &mut [f32],
    width: usize,
    k: usize,
) {
    for ((row, places), weights) in logits
        .chunks_exact(width)
        .zip(places.chunks_exact(k))
        .zip(weights.chunks_exact_mut(k))
    {
        let largest = row[places[0] as usize];
        for (weight, &place) in weights.iter_mut().zip(places) {
            *weight = row[place as usize] - largest;
        }
    }
    each_span!(span in weights.len() => {
        let powers = math::exp::<S, f32>(span.load(simd, weights).at_least(math::EXP_ZERO));
        span.write(simd, weights, f32::pack(powers), Store::Cached);
    });
    for weights in weights.chunks_exact_mut(k) {
        let factor = 1.0 / weights.iter().sum::<f32>();
        for weight in weights {
            *weight *= factor;
        }
    }
}
