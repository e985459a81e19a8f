//! How a token's K and V heads, taken as one row, become what the cache holds.

use bytemuck::Pod;
use fearless_simd::{Simd, f32x16, i8x32, i16x16, prelude::*, u32x8};
use half::f16;

use crate::simd::float::ROUNDER;
use crate::simd::{BLOCK, Block, Float, outline};

/// Products up to here round correctly into 16 bits, from which they saturate.
const PRODUCT_LIMIT: f32 = 32_000.0;

/// The top 16 bits of the largest magnitudes seen. A check at each block would crowd the loop.
pub(super) type Largest<S> = i16x16<S>;

pub(super) trait Encoding<S: Simd, T: Pod> {
    type Stored: Pod;
    /// What a block of the row needs beside its values.
    type Factors: Copy;

    /// For a block whose two halves begin at these columns. They may reach past the row.
    fn factors(&self, columns: [usize; 2]) -> Self::Factors;

    /// Right unless `largest` is then beyond what this `covers`.
    fn quickly(
        values: [T; BLOCK],
        factors: &Self::Factors,
        largest: &mut Largest<S>,
    ) -> [Self::Stored; BLOCK];

    fn covers(&self, largest: Largest<S>) -> bool;

    /// For any values.
    fn exactly(values: [T; BLOCK], factors: &Self::Factors) -> [Self::Stored; BLOCK];
}

pub(super) struct Unchanged;

impl<S: Simd, T: Pod> Encoding<S, T> for Unchanged {
    type Stored = T;
    type Factors = ();

    #[inline(always)]
    fn factors(&self, _: [usize; 2]) {}

    #[inline(always)]
    fn quickly(values: [T; BLOCK], (): &(), _: &mut Largest<S>) -> [T; BLOCK] {
        values
    }

    #[inline(always)]
    fn covers(&self, _: Largest<S>) -> bool {
        true
    }

    #[inline(always)]
    fn exactly(values: [T; BLOCK], (): &()) -> [T; BLOCK] {
        values
    }
}

pub(super) struct Int8<'a, S: Simd> {
    simd: S,
    /// Followed by a block of zeros.
    scales: &'a [f32],
    /// The top bits of the first magnitude that may give too large a product.
    limit: i16,
}

impl<'a, S: Simd> Int8<'a, S> {
    #[inline(always)]
    pub(super) fn new<T: Float>(simd: S, scales: &'a [f32]) -> Self {
        let peak = scales.iter().map(|scale| scale.abs().to_bits()).max();
        let limit = match f32::from_bits(peak.unwrap_or(0)) {
            peak if peak.is_finite() => (PRODUCT_LIMIT / peak).min(f16::MAX.to_f32()),
            _ => 0.0,
        };
        let limit = match T::NARROW {
            true => bytemuck::cast(T::round_from(limit)),
            false => (limit.to_bits() >> 16) as i16,
        };
        Self {
            simd,
            scales,
            limit,
        }
    }
}

impl<S: Simd, T: Float> Encoding<S, T> for Int8<'_, S> {
    type Stored = i8;
    type Factors = Block<S>;

    #[inline(always)]
    fn factors(&self, [first, second]: [usize; 2]) -> Block<S> {
        outline! {
        let half = |column: usize| &self.scales[column..][..BLOCK / 2];
        T::admit(Block(f32x16::from_slice(self.simd, half(first)), f32x16::from_slice(self.simd, half(second))))
        }
    }

    #[inline(always)]
    fn quickly(values: [T; BLOCK], scales: &Block<S>, largest: &mut Largest<S>) -> [i8; BLOCK] {
        outline! {
            let simd = largest.simd;
            let magnitudes = if T::NARROW { 0x7fff_7fff } else { 0x7fff_0000 };
            for piece in bytemuck::cast_slice::<T, u8>(&values).as_chunks::<32>().0 {
                let bits = u32x8::load_array(simd, bytemuck::cast(*piece)) & magnitudes;
                *largest = largest.max(bits.bitcast::<Largest<S>>());
            }
            let bytes = T::pack_int8_products(T::unpack(simd, values), *scales);
            i8x32::load_array(simd, bytes).max(-127).to_array()
        }
    }

    #[inline(always)]
    fn covers(&self, largest: Largest<S>) -> bool {
        largest.simd_lt(self.limit).all_true()
    }

    #[inline(always)]
    fn exactly(values: [T; BLOCK], scales: &Block<S>) -> [i8; BLOCK] {
        // Rounded as `quickly` does, so that no result depends on its neighbours.
        let scaled =
            T::unpack(scales.0.simd, values).mul_add(*scales, scales.all(ROUNDER)) - ROUNDER;
        T::pack_int8(scaled.nan_to(0.0).at_least(-127.0).at_most(127.0), 1.0)
    }
}
