//! The sum, the largest or the smallest of each row.

use fearless_simd::{Simd, f32x16, prelude::*};

use crate::Cpu;
use crate::error::{Result, require_shape, row_count};
use crate::isa::vectorized;
use crate::simd::{BLOCK, Block, Float, LongSum, each_span};

/// Only the first segment that holds a row's extreme is read again, to find its place.
const SEGMENT: usize = 16 * BLOCK;

impl Cpu {
    /// The sum of each row of `width` elements.
    #[inline(never)]
    pub fn reduce_sum<T: Float>(&self, src: &[T], dst: &mut [T], width: usize) -> Result {
        let rows = row_count("src", src, width)?;
        require_shape("dst", dst, &[rows])?;
        let split = self.split(rows, width.saturating_mul(size_of::<T>()));
        let tasks = src
            .chunks(split.rows * width)
            .zip(dst.chunks_mut(split.rows));
        self.share(split.threads, tasks, |tasks| {
            vectorized!(self, simd => for (src, dst) in tasks {
                for (row, total) in src.chunks_exact(width).zip(dst) {
                    let mut sum = LongSum::new(simd);
                    each_span!(span in row.len() => {
                        span.prefetch_ahead(row);
                        sum.add(span, span.load(simd, row).fold_sum());
                    });
                    *total = T::round_from(sum.total() as f32);
                }
            });
        });
        Ok(())
    }

    /// The largest of each row of `width` elements and its first place, or else the first NaN.
    #[inline(never)]
    pub fn reduce_max<T: Float>(
        &self,
        src: &[T],
        values: &mut [T],
        indices: &mut [i64],
        width: usize,
    ) -> Result {
        self.extremes(src, values, indices, width, 1.0)
    }

    /// The smallest of each row of `width` elements and its first place, or else the first NaN.
    #[inline(never)]
    pub fn reduce_min<T: Float>(
        &self,
        src: &[T],
        values: &mut [T],
        indices: &mut [i64],
        width: usize,
    ) -> Result {
        self.extremes(src, values, indices, width, -1.0)
    }

    fn extremes<T: Float>(
        &self,
        src: &[T],
        values: &mut [T],
        indices: &mut [i64],
        width: usize,
        sign: f32,
    ) -> Result {
        let rows = row_count("src", src, width)?;
        require_shape("values", values, &[rows])?;
        require_shape("indices", indices, &[rows])?;
        let split = self.split(rows, width.saturating_mul(size_of::<T>()));
        let outputs = values
            .chunks_mut(split.rows)
            .zip(indices.chunks_mut(split.rows));
        self.share(
            split.threads,
            src.chunks(split.rows * width).zip(outputs),
            |tasks| {
                vectorized!(self, simd => for (src, (values, indices)) in tasks {
                    for ((row, value), index) in src.chunks_exact(width).zip(values).zip(indices) {
                        let place = place_of_largest(simd, row, sign);
                        (*value, *index) = (row[place], place as i64);
                    }
                });
            },
        );
        Ok(())
    }
}

/// Of `row * sign`.
#[inline(always)]
fn place_of_largest<S: Simd, T: Float>(simd: S, row: &[T], sign: f32) -> usize {
    let (mut best, mut best_start) = (f32::NEG_INFINITY, 0);
    // A sum keeps any NaN, which a maximum need not.
    let mut sum = f32x16::splat(simd, 0.0);
    for (number, segment) in row.chunks(SEGMENT).enumerate() {
        let mut maxima = f32x16::splat(simd, f32::NEG_INFINITY);
        each_span!(span in segment.len() => {
            span.prefetch_ahead(segment);
            let block = T::unpack(simd, span.read(simd, segment, segment[0])) * sign;
            maxima = maxima.max(block.fold_max());
            sum += block.fold_sum();
        });
        let largest = maxima.reduce_max();
        best_start = std::hint::select_unpredictable(largest > best, number * SEGMENT, best_start);
        best = best.max(largest);
    }
    if sum.is_nan().any_true()
        && let Some(place) = row.iter().position(|value| value.widen().is_nan())
    {
        return place;
    }
    let (rest, wanted) = (&row[best_start..], best * sign);
    each_span!(span in rest.len() => {
        let Block(low, high) = T::unpack(simd, span.read(simd, rest, rest[0]));
        let (low, high) = (low.simd_eq(wanted).to_bitmask(), high.simd_eq(wanted).to_bitmask() << 16);
        if low | high != 0 {
            let first = |lanes: u64| if lanes == 0 { BLOCK } else { T::element_of(lanes.trailing_zeros() as usize) };
            return best_start + span.start() + first(low).min(first(high));
        }
    });
    unreachable!("the row holds its largest element")
}
