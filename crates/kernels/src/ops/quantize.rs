//! Symmetric int8 quantisation of a row, which the MoE kernels end with.

use std::marker::PhantomData;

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
    fn prefetch(&self, row: usize) {
        if self.store == Store::Cached {
            memory::prefetch(self.values.address(row * self.width), self.width);
        }
    }
}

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

/// Holds a row in `f32` until its largest magnitude is known, and writes it out while the next is
/// computed, so that memory never idles. Lanes are in the order of `T`.
pub(crate) struct Quantizer<'a, S: Simd, T> {
    simd: S,
    output: &'a RowWriter<'a>,
    held: Vec<Block<S>>,
    /// The held row's place and factor.
    unwritten: Option<(&'a mut [i8], f32)>,
    /// Where there is nothing to write, this takes it, which spares the loop a branch.
    spare: Vec<i8>,
    order: PhantomData<T>,
}

impl<'a, S: Simd, T: Float> Quantizer<'a, S, T> {
    #[inline(always)]
    pub(crate) fn new(simd: S, output: &'a RowWriter<'a>) -> Self {
        Self {
            simd,
            output,
            held: vec![Block::splat(simd, 0.0); output.width.div_ceil(BLOCK)],
            unwritten: None,
            spare: vec![0; output.width],
            order: PhantomData,
        }
    }

    /// Quantises the blocks times `weight` into row `row`. `block` must be `#[inline(always)]`.
    ///
    /// # Safety
    /// Nothing else may write the same row.
    #[inline(always)]
    pub(crate) unsafe fn push(
        &mut self,
        row: usize,
        weight: f32,
        mut block: impl FnMut(Span) -> Block<S>,
    ) {
        let (simd, width, mut peak) = (self.simd, self.output.width, Peak::new(self.simd));
        let (values, factor, store) = match self.unwritten.take() {
            Some((values, factor)) => (values, factor, self.output.store),
            None => (&mut self.spare[..], 0.0, Store::Cached),
        };
        let (values, held) = (
            &mut values[..width],
            &mut self.held[..width.div_ceil(BLOCK)],
        );
        self.output.prefetch(row);
        if store == Store::Streaming && (values.as_ptr().addr() | width).is_multiple_of(BLOCK) {
            // Without checks, everything stays in registers.
            let places = values.as_chunks_mut::<BLOCK>().0;
            for (index, (place, held)) in places.iter_mut().zip(&mut *held).enumerate() {
                let packed = T::pack_int8(*held, factor);
                // SAFETY: the place is a whole block, and was found aligned.
                unsafe { memory::stream_aligned(simd, place.as_mut_ptr(), &packed) };
                *held = block(Span::whole(index));
                peak.include(*held);
            }
        } else {
            each_span!(span in width => {
                span.write(simd, values, T::pack_int8(held[span.index], factor), store);
                held[span.index] = block(span);
                peak.include(held[span.index]);
            });
        }

        // SAFETY: the caller has this row to itself.
        let (values, scale) = unsafe { self.output.row(row) };
        let mut peak = peak.value();
        let weighted_peak = peak * weight.abs();
        *scale = weighted_peak / 127.0;
        if weighted_peak == 0.0 || !weighted_peak.is_finite() {
            return values.fill(0);
        }
        if peak < TINY_PEAK {
            const BOOST: f32 = (1_u64 << 60) as f32;
            peak *= BOOST;
            for block in held {
                *block = *block * BOOST;
            }
        }
        self.unwritten = Some((values, (127.0 / peak).copysign(weight)));
    }

    /// Writes the row that is still held.
    #[inline(always)]
    pub(crate) fn finish(self) {
        if let Some((values, factor)) = self.unwritten {
            each_span!(span in values.len() => {
                span.write(self.simd, values, T::pack_int8(self.held[span.index], factor), self.output.store);
            });
        }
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
