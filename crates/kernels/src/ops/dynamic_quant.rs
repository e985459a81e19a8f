//! Smooths and quantises each row.

use std::ops::Range;

use fearless_simd::Simd;

use super::quantize::{Peak, QuantizedRows, Quantizer, RowWriter, Smoothing, TINY_PEAK};
use crate::Cpu;
use crate::cpu::ranges;
use crate::error::{Result, require_shape};
use crate::isa::vectorized;
use crate::simd::memory::Store;
use crate::simd::{BLOCK, Float, each_span};

impl Cpu {
    /// Quantises `src * smooth_scale`, for each row as long as `smooth_scale`.
    #[inline(never)]
    pub fn scale_dynamic_quant<T: Float>(
        &self,
        src: &[T],
        smooth_scale: &[f32],
        dst: &mut QuantizedRows,
    ) -> Result {
        let output = dst.writer(smooth_scale.len())?;
        require_shape("src", src, &[output.rows, output.width])?;
        let split = self.split(output.rows, output.width * (size_of::<T>() + 1));
        self.share(split.threads, ranges(output.rows, split.rows), |tasks| {
            vectorized!(self, simd => quantize_rows(simd, tasks, src, smooth_scale, &output));
        });
        Ok(())
    }
}

/// One loop finds a row's peak while it writes out the one before, so that memory never idles.
/// It multiplies twice, which is faster than a [`Quantizer`]'s holding the row.
#[inline(always)]
fn quantize_rows<S: Simd, T: Float>(
    simd: S,
    tasks: &mut dyn Iterator<Item = Range<usize>>,
    src: &[T],
    smooth_scale: &[f32],
    output: &RowWriter,
) {
    let width = output.width;
    let mut smoothing = Smoothing::new(simd, smooth_scale, width);
    let (smooth, store) = (&smoothing.of::<T>(0)[..width.div_ceil(BLOCK)], output.store);
    // Where there is nothing to write, this takes it, which spares the loop a branch.
    let mut spare = vec![0; width];
    let mut unwritten: Option<(&[T], &mut [i8], f32)> = None;
    for number in tasks.flatten() {
        let (row, mut peak) = (&src[number * width..][..width], Peak::new(simd));
        let mode = if unwritten.is_some() {
            store
        } else {
            Store::Cached
        };
        let (before, values, factor) = unwritten.take().unwrap_or((row, &mut spare, 0.0));
        let (before, values) = (&before[..width], &mut values[..width]);
        each_span!(span in width => {
            span.prefetch_ahead(row);
            let smooth = smooth[span.index];
            peak.include(span.load(simd, row) * smooth);
            span.write(simd, values, T::pack_int8(span.load(simd, before) * smooth, factor), mode);
        });
        let largest = peak.value();
        if (TINY_PEAK..=f32::MAX).contains(&largest) {
            // SAFETY: the tasks' rows do not overlap.
            let (values, scale) = unsafe { output.row(number) };
            *scale = largest / 127.0;
            unwritten = Some((row, values, 127.0 / largest));
        } else {
            let mut quantizer = Quantizer::<S, T>::new(simd, output);
            // SAFETY: as above.
            unsafe {
                quantizer.push(
                    number,
                    1.0,
                    #[inline(always)]
                    |span| span.load(simd, row) * smooth[span.index],
                );
            }
            quantizer.finish();
        }
    }
    if let Some((row, values, factor)) = unwritten {
        each_span!(span in width => {
            span.write(simd, values, T::pack_int8(span.load(simd, row) * smooth[span.index], factor), output.store);
        });
    }
}
