//! A router's choice of experts, and their weights.

mod network;

use std::hint::black_box;

use bytemuck::{Pod, cast, cast_slice};
use fearless_simd::{Simd, f32x8, i32x8, prelude::*};

use self::network::{INFINITY, LANES, Network};
use super::topk::Search;
use crate::error::{Result, require, require_shape, row_count};
use crate::isa::vectorized;
use crate::simd::float::Convert;
use crate::simd::memory::Store;
use crate::simd::{BLOCK, each_span, math};
use crate::{Cpu, Isa};

/// In a wider row, places would take so many bits that choices were often too close to tell.
const WIDEST_NETWORK: usize = 1024;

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
        if rows == 0 {
            return Ok(());
        }
        let mut split = self.split(rows, width * (4 + k));
        split.rows = split.rows.next_multiple_of(LANES);
        let outputs = places
            .chunks_mut(split.rows * k)
            .zip(weights.chunks_mut(split.rows * k));
        self.share(
            split.threads,
            logits.chunks(split.rows * width).zip(outputs),
            |tasks| {
                // A network keeps one more than it chooses, to see whether that one came close.
                match k {
                    _ if width > WIDEST_NETWORK || self.isa() == Isa::Scalar => {
                        self.route_exactly(tasks, width, k)
                    }
                    ..=4 => self.route::<4, 5>(tasks, width, k),
                    5..=8 => self.route::<8, 9>(tasks, width, k),
                    9..=12 => self.route::<12, 13>(tasks, width, k),
                    _ => self.route_exactly(tasks, width, k),
                }
            },
        );
        Ok(())
    }

    #[inline(never)]
    fn route_exactly(&self, tasks: &mut dyn Iterator<Item = Task>, width: usize, k: usize) {
        vectorized!(self, simd => {
            let mut search = Search::new(simd, width, k, INFINITY);
            for (logits, (places, weights)) in tasks {
                let outputs = places.chunks_exact_mut(k).zip(weights.chunks_exact_mut(k));
                for (row, (places, weights)) in logits.chunks_exact(width).zip(outputs) {
                    route_row(simd, &mut search, row, places, weights);
                }
            }
        });
    }

    /// For `k` up to `K`, which is one less than `N`.
    #[inline(never)]
    fn route<const K: usize, const N: usize>(
        &self,
        tasks: &mut dyn Iterator<Item = Task>,
        width: usize,
        k: usize,
    ) {
        vectorized!(self, simd => {
            assert!(!simd.level().is_fallback(), "networks are for vectors");
            let (mut search, mut network) = (None, Network::<_, N>::new(simd, width));
            for (logits, (places, weights)) in tasks {
                let (mut row, rows) = (0, places.len() / k);
                while row < rows {
                    let logits = &logits[row * width..];
                    let (places, weights) = (&mut places[row * k..], &mut weights[row * k..]);
                    let mut unsettled = (1 << (rows - row).min(LANES)) - 1;
                    if rows - row >= LANES {
                        let (chosen, close) = network.choose::<K>(logits, k);
                        write(simd, &chosen, places, k);
                        write(simd, &weigh(simd, logits, &chosen, width, k), weights, k);
                        unsettled = close;
                    }
                    while unsettled != 0 {
                        let at = unsettled.trailing_zeros() as usize;
                        unsettled &= unsettled - 1;
                        let search = search.get_or_insert_with(|| Search::new(simd, width, k, INFINITY));
                        route_row(simd, search, &logits[at * width..][..width], &mut places[at * k..][..k], &mut weights[at * k..][..k]);
                    }
                    row += LANES;
                }
            }
        });
    }
}

type Task<'a> = (&'a [f32], (&'a mut [i32], &'a mut [f32]));

#[inline(never)]
fn route_row<S: Simd>(
    simd: S,
    search: &mut Search<S, i32>,
    row: &[f32],
    places: &mut [i32],
    weights: &mut [f32],
) {
    simd.vectorize(
        #[inline(always)]
        || {
            places.copy_from_slice(cast_slice(search.best(cast_slice(row))));
            for (weight, &place) in weights.iter_mut().zip(&*places) {
                *weight = row[place as usize] - row[places[0] as usize];
            }
            each_span!(span in weights.len() => {
                let powers = math::exp::<S, f32>(span.load(simd, weights).at_least(math::EXP_ZERO));
                span.write(simd, weights, f32::pack(powers), Store::Cached);
            });
            let factor = 1.0 / weights.iter().sum::<f32>();
            for weight in weights {
                *weight *= factor;
            }
        },
    );
}

/// The softmax of each row's first `k` choices. Both arrays go by rank, and then by row.
#[inline(always)]
fn weigh<S: Simd, const K: usize>(
    simd: S,
    logits: &[f32],
    chosen: &[[i32; LANES]; K],
    width: usize,
    k: usize,
) -> [[f32; LANES]; K] {
    let logits = &logits[..LANES * width];
    let starts = i32x8::load_array(simd, [0, 1, 2, 3, 4, 5, 6, 7]) * width as i32;
    let (mut places, mut weights) = ([[0; LANES]; K], [[0.0; LANES]; K]);
    for rank in 0..K {
        // A place past the row's end is padding, in a row that is unsettled or at a rank past `k`.
        places[rank] =
            (i32x8::load_array(simd, chosen[rank]).min(width as i32 - 1) + starts).to_array();
    }
    // Lanes come faster from memory than from a register.
    let places = black_box(&places);
    for rank in 0..K {
        for row in 0..LANES {
            weights[rank][row] = logits[places[rank][row] as u32 as usize];
        }
    }
    let largest = f32::unpack(simd, cast([weights[0]; BLOCK / LANES]));
    for block in 0..K * LANES / BLOCK {
        let values = &mut weights.as_flattened_mut().as_chunks_mut().0[block];
        *values = f32::pack(math::exp::<S, f32>(
            (f32::unpack(simd, *values) - largest).at_least(math::EXP_ZERO),
        ));
    }
    let mut sums = f32x8::splat(simd, 0.0);
    for (rank, &weights) in weights.iter().enumerate() {
        if rank < k {
            sums += f32x8::load_array(simd, weights);
        }
    }
    let factors = f32x8::splat(simd, 1.0) / sums;
    for weights in &mut weights {
        *weights = (f32x8::load_array(simd, *weights) * factors).to_array();
    }
    weights
}

/// Writes the first `k` ranks of eight rows, row by row. It may spoil a few elements after them.
#[inline(always)]
fn write<S: Simd, T: Pod, const K: usize>(
    simd: S,
    by_rank: &[[T; LANES]; K],
    to: &mut [T],
    k: usize,
) {
    let mut rows = [[T::zeroed(); K]; LANES];
    for four in 0..K / 4 {
        let [a, b, c, d] = by_rank.as_chunks::<4>().0[four];
        let (a, b) = i32x8::load_array(simd, cast(a))
            .combine(i32x8::load_array(simd, cast(b)))
            .interleave(i32x8::load_array(simd, cast(c)).combine(i32x8::load_array(simd, cast(d))));
        let (first, last) = a.interleave(b);
        let by_row: [[T; 4]; LANES] = cast([first.to_array(), last.to_array()]);
        for row in 0..LANES {
            rows[row].as_chunks_mut().0[four] = by_row[row];
        }
    }
    if to.len() < LANES * K {
        return write_last(&rows, to, k);
    }
    for (row, values) in rows.iter().enumerate() {
        to[row * k.min(K)..][..K].copy_from_slice(values);
    }
}

#[cold]
fn write_last<T: Copy, const K: usize>(rows: &[[T; K]; LANES], to: &mut [T], k: usize) {
    for (to, values) in to.chunks_exact_mut(k).zip(rows) {
        to.copy_from_slice(&values[..k]);
    }
}
