//! softmax along rows.

use fearless_simd::{Simd, f32x16, prelude::*};

use crate::Cpu;
use crate::error::{Result, require_shape, row_count};
use crate::isa::vectorized;
use crate::simd::math::{SCALED_EXP_LIMIT, ScaledExp};
use crate::simd::memory::Store;
use crate::simd::{BLOCK, BLOCKS_PER_PARTIAL_SUM, Block, Float, each_span};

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
        let tasks = src
            .chunks(split.rows * width)
            .zip(dst.chunks_mut(split.rows * width));
        self.share(split.threads, tasks, |tasks| {
            vectorized!(self, simd => softmax_rows(simd, tasks, width, store));
        });
        Ok(())
    }
}

/// One loop takes the exponentials of a row while it prefetches the next and writes out the one
/// before. Done in turn, memory would idle during the arithmetic.
#[inline(always)]
fn softmax_rows<S: Simd, T: Float>(
    simd: S,
    tasks: &mut dyn Iterator<Item = (&[T], &mut [T])>,
    width: usize,
    store: Store,
) {
    let (mut exponentials, mut lowered) = (Vec::new(), Vec::new());
    let mut unwritten: Option<(&mut [T], f32)> = None;
    for (src, dst) in tasks {
        exponentials.resize(width.div_ceil(BLOCK), Block::splat(simd, 0.0));

        for (mut row, output) in src.chunks_exact(width).zip(dst.chunks_exact_mut(width)) {
            let mut max = T::largest(simd, row);
            if !(-SCALED_EXP_LIMIT..=SCALED_EXP_LIMIT).contains(&max) {
                (row, max) = (lower(row, max, &mut lowered), 0.0);
            }
            let exp = ScaledExp::up_to(max);
            // The first row has none before it. It scribbles on its own, which spares the loop a branch.
            let (previous, factor, mode) = match unwritten.take() {
                Some((previous, factor)) => (previous, factor, store),
                None => (&mut *output, 0.0, Store::Cached),
            };
            let pieces = row.chunks(PIECE).zip(previous.chunks_mut(PIECE));
            let mut total = 0.0;
            for ((piece, previous), exponentials) in
                pieces.zip(exponentials.chunks_mut(PIECE / BLOCK))
            {
                let previous = &mut previous[..piece.len()];
                let mut sum = f32x16::splat(simd, 0.0);
                each_span!(span in piece.len() => {
                    span.prefetch(piece.as_ptr().wrapping_add(width));
                    let block = exp.of::<S, T>(span.load_for_max(simd, piece));
                    let earlier = std::mem::replace(&mut exponentials[span.index], block);
                    sum += block.fold_sum();
                    span.write(simd, previous, T::pack_approximation(earlier * factor), mode);
                });
                total += f64::from(sum.reduce_sum());
            }
            unwritten = Some((output, 1.0 / total as f32));
        }
    }
    if let Some((last, factor)) = unwritten {
        each_span!(span in width => {
            span.write(simd, last, T::pack_approximation(exponentials[span.index] * factor), store);
        });
    }
}

/// `row - max`. With a `max` this large, every difference that matters is exact.
#[cold]
fn lower<'a, T: Float>(row: &[T], max: f32, lowered: &'a mut Vec<T>) -> &'a [T] {
    lowered.clear();
    lowered.extend(row.iter().map(|value| T::round_from(value.widen() - max)));
    lowered
}
