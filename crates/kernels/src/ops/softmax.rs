//! softmax along rows.

use fearless_simd::Simd;

use crate::Cpu;
use crate::error::{Result, require_shape, row_count};
use crate::isa::vectorized;
use crate::simd::memory::Store;
use crate::simd::{BLOCK, Block, Float, LongSum, each_span, math};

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
    let mut exponentials = Vec::new();
    let mut unwritten: Option<(&mut [T], f32)> = None;
    for (src, dst) in tasks {
        exponentials.resize(width.div_ceil(BLOCK), Block::splat(simd, 0.0));
        for (row, output) in src.chunks_exact(width).zip(dst.chunks_exact_mut(width)) {
            let max = T::largest(simd, row);
            let next_row = row.as_ptr_range().end;
            let mut sum = LongSum::new(simd);

            each_span!(span in width => {
                span.prefetch(next_row);
                let shifted = span.load_for_max(simd, row) - max;
                if let Some((previous, factor)) = &mut unwritten {
                    span.write(simd, previous, T::pack_approximation(exponentials[span.index] * *factor), store);
                }
                let block = math::exp::<S, T>(shifted.at_least(math::EXP_ZERO));
                exponentials[span.index] = block;
                sum.add(span, block.fold_sum());
            });
            unwritten = Some((output, (1.0 / sum.total()) as f32));
        }
    }
    if let Some((last, factor)) = unwritten {
        each_span!(span in width => {
            span.write(simd, last, T::pack_approximation(exponentials[span.index] * factor), store);
        });
    }
}
