//! softmax along rows.

use std::ops::Range;

use bytemuck::{cast, cast_slice};
use fearless_simd::{Simd, f32x8, i16x16, i32x8, prelude::*};

use crate::Cpu;
use crate::cpu::ranges;
use crate::error::{Result, require_shape, row_count};
use crate::isa::vectorized;
use crate::simd::math::{SCALED_EXP_LIMIT, ScaledExp};
use crate::simd::memory::Store;
use crate::simd::{BLOCK, BLOCKS_PER_PARTIAL_SUM, Block, Float, each_span, largest, outline};

/// A row is summed as `LongSum` does it, but piece by piece, which keeps its branch out of the loop.
const PIECE: usize = BLOCKS_PER_PARTIAL_SUM * BLOCK;

impl Cpu {
    /// `dst = exp(src - max) / sum`, for each row of `width` elements.
    ///
    /// Minus infinity gives 0, as may any element over 87 below its row's largest. A row with NaN
    /// or plus infinity, or with nothing but minus infinity, gives NaN.
    #[inline(never)]
    pub fn softmax<T: Float>(&self, src: &[T], dst: &mut [T], width: usize) -> Result {
        let rows = row_count("src", src, width)?;
        require_shape("dst", dst, &[src.len()])?;
        let store = Store::for_output(dst, &[width]);
        let split = self.split(rows, width.saturating_mul(2 * size_of::<T>()));
        let tasks = ranges(rows, split.rows).zip(dst.chunks_mut(split.rows * width));
        self.share(split.threads, tasks, |tasks| {
            vectorized!(self, simd => softmax_rows(simd, tasks, src, width, store));
        });
        Ok(())
    }
}

/// One loop takes the exponentials of a row while it looks for the largest of the next and writes
/// out the one before. Done in turn, memory would idle during the arithmetic.
#[inline(always)]
fn softmax_rows<S: Simd, T: Float>(
    simd: S,
    tasks: &mut dyn Iterator<Item = (Range<usize>, &mut [T])>,
    src: &[T],
    width: usize,
    store: Store,
) {
    let mut exponentials = Vec::new();
    let (mut lowered, mut unwritten) = (Vec::new(), None::<(&mut [T], f32)>);
    // The next row may fall to another thread, so its largest is kept with its number.
    let mut known_max = None;
    for (number, output) in tasks.flat_map(|(rows, dst)| rows.zip(dst.chunks_exact_mut(width))) {
        exponentials.resize(width.div_ceil(BLOCK), Block::splat(simd, 0.0));
        let (mut row, later) = src[number * width..].split_at(width);
        let next = later.get(..width).unwrap_or(row);
        let mut max = match known_max {
            Some((of, max)) if of == number => max,
            _ => largest(simd, row),
        };
        if !(-SCALED_EXP_LIMIT..=SCALED_EXP_LIMIT).contains(&max) {
            (row, max) = (lower(row, max, &mut lowered), 0.0);
        }
        let exp = ScaledExp::up_to(max);
        // The first row has none before it. It scribbles on its own, which spares the loop a branch.
        let (previous, factor, mode) = match unwritten.take() {
            Some((previous, factor)) => (previous, factor, store),
            None => (&mut *output, 0.0, Store::Cached),
        };
        let (mut total, mut highest) = (0.0, HighestPattern::new(simd));
        for start in (0..width).step_by(PIECE) {
            let len = PIECE.min(width - start);
            let (piece, next) = (&row[start..][..len], &next[start..][..len]);
            let previous = &mut previous[start..][..len];
            let exponentials = &mut exponentials[start / BLOCK..];
            assert!(exponentials.len() >= len / BLOCK);
            let mut sum = f32x8::splat(simd, 0.0);
            each_span!(span in len => {
                span.prefetch_ahead(next);
                highest.include(span.read(simd, next, T::round_from(f32::NEG_INFINITY)));
                let block = exp.of::<S, T>(span.load_for_max(simd, piece));
                let earlier = std::mem::replace(&mut exponentials[span.index], block);
                let (low, high) = block.fold_sum().split();
                sum += low + high;
                // Last, since a load would wait for a store at the same place in another page.
                span.write(simd, previous, T::pack_approximation(earlier * factor), mode);
            });
            total += f64::from(sum.reduce_sum());
        }
        unwritten = Some((output, 1.0 / total as f32));
        known_max = highest.unsigned_value::<T>().map(|max| (number + 1, max));
    }
    if let Some((last, factor)) = unwritten {
        each_span!(span in width => {
            span.write(simd, last, T::pack_approximation(exponentials[span.index] * factor), store);
        });
    }
}

/// The largest of some floats' bit patterns, taken as signed integers. That needs one register.
struct HighestPattern<S: Simd>(i32x8<S>);

impl<S: Simd> HighestPattern<S> {
    #[inline(always)]
    fn new(simd: S) -> Self {
        Self(i32x8::splat(simd, -1))
    }

    #[inline(always)]
    fn include<T: Float>(&mut self, values: [T; BLOCK]) {
        outline! {
            for &piece in cast_slice::<T, u8>(&values).as_chunks::<32>().0 {
                let patterns = i32x8::load_array(self.0.simd, cast(piece));
                self.0 = match T::NARROW {
                    true => self.0.bitcast::<i16x16<S>>().max(patterns.bitcast::<i16x16<S>>()).bitcast(),
                    false => self.0.max(patterns),
                };
            }
        }
    }

    /// The largest value, unless all had a sign: those order the other way.
    #[inline(always)]
    fn unsigned_value<T: Float>(&self) -> Option<f32> {
        match T::NARROW {
            true => Some(self.0.bitcast::<i16x16<S>>().reduce_max())
                .filter(|&bits| bits >= 0)
                .map(|bits| cast::<i16, T>(bits).widen()),
            false => u32::try_from(self.0.reduce_max()).ok().map(f32::from_bits),
        }
    }
}

/// `row - max`. With a `max` this large, every difference that matters is exact.
#[cold]
fn lower<'a, T: Float>(row: &[T], max: f32, lowered: &'a mut Vec<T>) -> &'a [T] {
    lowered.clear();
    lowered.extend(row.iter().map(|value| T::round_from(value.widen() - max)));
    lowered
}
