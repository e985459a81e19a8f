//! Symmetric int8 quantisation of a row, which the MoE kernels end with.

use fearless_simd::{Simd, i32x16, prelude::*};

use crate::disjoint::Disjoint;
use crate::error::{Result, require_shape, row_count};
use crate::simd::memory::{self, Store};
use crate::simd::{BLOCK, Block, Float, Span, each_span};

/// Below this, 127 / peak could overflow.
pub(crate) const TINY_PEAK: f32 = 1e-30;

/// Where quantised rows go: `scale = max|v| / 127` and `q = round(v / scale)`, ties to even.
///
/// A row of zeros gets scale 0. A row with NaN or infinity gets that as its scale, and zeros.
/// `v / scale` is computed as a product, so `q` may be off by one where it is all but a tie.
#[derive(Debug)]
pub struct QuantizedRows<'a> {
    values: &'a mut [i8],
    scales: &'a mut [f32],
}

impl<'a> QuantizedRows<'a> {
    /// `values` is `[rows, width]`, and `scales` is `[rows]`.
    pub fn new(values: &'a mut [i8], scales: &'a mut [f32]) -> Self {
        Self { values, scales }
    }

    pub(crate) fn writer(&mut self, width: usize) -> Result<RowWriter<'_>> {
        let rows = row_count("values", self.values, width)?;
        require_shape("scales", self.scales, &[rows])?;
        let store = Store::for_output(self.values, &[width]);
        Ok(RowWriter {
            values: Disjoint::new(self.values),
            scales: Disjoint::new(self.scales),
            rows,
            width,
            store,
        })
    }
}

pub(crate) struct RowWriter<'a> {
    values: Disjoint<'a, i8>,
    scales: Disjoint<'a, f32>,
    pub(crate) rows: usize,
    pub(crate) width: usize,
    pub(crate) store: Store,
}

impl RowWriter<'_> {
    /// A row's values and its scale.
    ///
    /// # Safety
    /// No other thread may write the same row.
    #[inline(always)]
    #[expect(
        clippy::mut_from_ref,
        reason = "the caller vouches that the row is exclusive"
    )]
    pub(crate) unsafe fn row(&self, row: usize) -> (&mut [i8], &mut f32) {
        // SAFETY: the caller has this row to itself.
        unsafe {
            (
                self.values.piece(row * self.width, self.width),
                &mut self.scales.piece(row, 1)[0],
            )
        }
    }

    /// An ordinary store reads its line first, and a jump to another expert's rows would wait for that.
    #[inline(always)]
    pub(crate) fn prefetch(&self, row: usize) {
        if self.store == Store::Cached {
            memory::prefetch(self.values.address(row * self.width), self.width);
        }
    }
}

/// One row in `f32`, held in the cache until its largest magnitude is known.
pub(crate) struct PendingRow<S: Simd>(Vec<Block<S>>);

/// The largest magnitude so far, as bits: so compared, NaN is the largest and is kept.
#[derive(Clone, Copy)]
pub(crate) struct Peak<S: Simd>(i32x16<S>);

impl<S: Simd> Peak<S> {
    #[inline(always)]
    pub(crate) fn new(simd: S) -> Self {
        Self(i32x16::splat(simd, 0))
    }

    #[inline(always)]
    pub(crate) fn include(&mut self, block: Block<S>) {
        let (low, high): (i32x16<S>, i32x16<S>) =
            (block.0.abs().bitcast(), block.1.abs().bitcast());
        self.0 = self.0.max(low.max(high));
    }

    #[inline(always)]
    pub(crate) fn value(self) -> f32 {
        f32::from_bits(self.0.reduce_max() as u32)
    }
}

impl<S: Simd> PendingRow<S> {
    #[inline(always)]
    pub(crate) fn new(simd: S, width: usize) -> Self {
        Self(vec![Block::splat(simd, 0.0); width.div_ceil(BLOCK)])
    }

    #[inline(always)]
    pub(crate) fn set(&mut self, span: Span, block: Block<S>, peak: &mut Peak<S>) {
        self.0[span.index] = block;
        peak.include(block);
    }

    /// Quantises the row times `weight` into row `row`. Lanes are in the order of `T`.
    ///
    /// # Safety
    /// No other thread may write the same row.
    #[inline(always)]
    pub(crate) unsafe fn write<T: Float>(
        &mut self,
        peak: Peak<S>,
        weight: f32,
        output: &RowWriter,
        row: usize,
    ) {
        // SAFETY: the caller has this row to itself.
        let (values, scale) = unsafe { output.row(row) };
        let (simd, mut peak) = (peak.0.simd, peak.value());
        let weighted_peak = peak * weight.abs();
        *scale = weighted_peak / 127.0;
        if weighted_peak == 0.0 || !weighted_peak.is_finite() {
            return values.fill(0);
        }
        if peak < TINY_PEAK {
            const BOOST: f32 = (1_u64 << 60) as f32;
            peak *= BOOST;
            for block in &mut self.0 {
                *block = *block * BOOST;
            }
        }
        let factor = (127.0 / peak).copysign(weight);
        each_span!(span in values.len() => {
            span.write(simd, values, T::pack_int8(self.0[span.index], factor), output.store);
        });
    }
}

/// Each expert's smoothing factors in the lane order of `T`, converted when first used.
pub(crate) struct Smoothing<'a, S: Simd> {
    simd: S,
    factors: &'a [f32],
    width: usize,
    converted: Vec<Vec<Block<S>>>,
}

impl<'a, S: Simd> Smoothing<'a, S> {
    #[inline(always)]
    pub(crate) fn new(simd: S, factors: &'a [f32], width: usize) -> Self {
        Self {
            simd,
            factors,
            width,
            converted: vec![Vec::new(); factors.len() / width],
        }
    }

    #[inline(always)]
    pub(crate) fn of<T: Float>(&mut self, expert: usize) -> &[Block<S>] {
        let blocks = &mut self.converted[expert];
        if blocks.is_empty() {
            let row = &self.factors[expert * self.width..][..self.width];
            blocks.reserve_exact(self.width.div_ceil(BLOCK));
            each_span!(span in row.len() => { blocks.push(span.load_beside::<S, T>(self.simd, row)); });
        }
        blocks
    }
}
