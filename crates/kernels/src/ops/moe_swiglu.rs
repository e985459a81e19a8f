//! SwiGLU on rows grouped by expert, smoothed and quantised.

use std::ops::Range;

use fearless_simd::Simd;

use super::experts::ExpertRows;
use super::quantize::{QuantizedRows, Quantizer, RowWriter, Smoothing};
use crate::Cpu;
use crate::error::{Result, require_shape};
use crate::isa::vectorized;
use crate::simd::{Float, math};

impl Cpu {
    /// Quantises `silu(gate) * up * smooth_scale[expert]` for each row of each expert.
    ///
    /// `src` is `[rows, 2 * width]`, the gate first, and `smooth_scale` is `[experts, width]`.
    #[inline(never)]
    pub fn moe_swiglu_dynamic_quant<T: Float>(
        &self,
        src: &[T],
        smooth_scale: &[f32],
        groups: &ExpertRows,
        dst: &mut QuantizedRows,
        width: usize,
    ) -> Result {
        let output = dst.writer(width)?;
        require_shape("src", src, &[output.rows, 2, width])?;
        require_shape("smooth_scale", smooth_scale, &[groups.experts(), width])?;
        // The arithmetic takes about as long again as the bytes do.
        let split = self.split(
            groups.check(output.rows)?,
            width.saturating_mul(4 * size_of::<T>()),
        );
        self.share(split.threads, groups.pieces(split.rows), |tasks| {
            vectorized!(self, simd => swiglu_rows(simd, tasks, src, smooth_scale, &output));
        });
        Ok(())
    }
}

#[inline(always)]
fn swiglu_rows<S: Simd, T: Float>(
    simd: S,
    tasks: &mut dyn Iterator<Item = (usize, Range<usize>)>,
    src: &[T],
    smooth_scale: &[f32],
    output: &RowWriter,
) {
    let width = output.width;
    let mut smoothing = Smoothing::new(simd, smooth_scale, width);
    let mut quantizer = Quantizer::<S, T>::new(simd, output);
    for (expert, rows) in tasks {
        let smooth = smoothing.of::<T>(expert);
        for row in rows {
            let (gates, ups) = src[2 * row * width..][..2 * width].split_at(width);
            // SAFETY: the tasks' rows do not overlap.
            unsafe {
                quantizer.push(
                    row,
                    1.0,
                    #[inline(always)]
                    |span| {
                        span.prefetch(gates.as_ptr().wrapping_add(2 * width));
                        span.prefetch(ups.as_ptr().wrapping_add(2 * width));
                        let gate = span.load(simd, gates);
                        let exponent = (gate.all(0.0) - gate)
                            .at_least(math::EXP_ZERO)
                            .at_most(math::EXP_INFINITE);
                        let silu = gate / (math::exp::<S, T>(exponent) + 1.0);
                        silu * (span.load(simd, ups) * smooth[span.index])
                    },
                );
            }
        }
    }
    quantizer.finish();
}
