//! A sum along a row of any length.

use fearless_simd::{Simd, f32x16, prelude::*};

use super::{Block, Span, outline};

pub(crate) const BLOCKS_PER_PARTIAL_SUM: usize = 64;

/// Moves its `f32` lanes into an `f64` now and then, so that long rows lose no accuracy.
pub(crate) struct LongSum<S: Simd> {
    lanes: f32x16<S>,
    earlier: f64,
}

impl<S: Simd> LongSum<S> {
    #[inline(always)]
    pub(crate) fn new(simd: S) -> Self {
        Self {
            lanes: f32x16::splat(simd, 0.0),
            earlier: 0.0,
        }
    }

    #[inline(always)]
    pub(crate) fn add(&mut self, span: Span, terms: f32x16<S>) {
        outline! {
            self.lanes += terms;
            self.carry(span);
        }
    }

    #[inline(always)]
    pub(crate) fn add_squares(&mut self, span: Span, block: Block<S>) {
        self.lanes = block.add_products(block, self.lanes);
        self.carry(span);
    }

    #[inline(always)]
    fn carry(&mut self, span: Span) {
        outline! {
            if (span.index + 1).is_multiple_of(BLOCKS_PER_PARTIAL_SUM) {
                rarely();
                self.earlier = self.total();
                self.lanes = f32x16::splat(self.lanes.simd, 0.0);
            }
        }
    }

    #[inline(always)]
    pub(crate) fn total(&self) -> f64 {
        outline! {
            self.earlier + f64::from(self.lanes.reduce_sum())
        }
    }
}

/// Keeps its branch out of the way of the loop around it.
#[cold]
fn rarely() {}
