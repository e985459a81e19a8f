//! The element types, and how each becomes a [`Block`] and is rounded back.

use bytemuck::{Pod, cast};
use fearless_simd::{Simd, f32x16, i16x32, i32x16, prelude::*, u16x32, u32x16};
use half::{bf16, f16};

use super::{BLOCK, Block, outline};

/// Adding this rounds a small value to an integer, which lands in the low bits.
pub(crate) const ROUNDER: f32 = 12_582_912.0;

/// A type that kernels read and write: `f32`, [`f16`](struct@f16) or [`bf16`].
#[expect(
    private_bounds,
    reason = "it seals the trait and hides the vector code"
)]
pub trait Float: Convert + Copy + Send + Sync + 'static {}

impl Float for f32 {}
impl Float for f16 {}
impl Float for bf16 {}

pub(crate) trait Convert: Pod + Send + Sync {
    /// Whether a block holds the even elements and then the odd ones, not all in order.
    /// That spares `bf16` every shuffle.
    const INTERLEAVED: bool = false;
    /// Whether results keep so few bits that shorter polynomials round to the same values.
    const NARROW: bool = size_of::<Self>() == 2;

    fn round_from(value: f32) -> Self;
    fn widen(self) -> f32;
    fn unpack<S: Simd>(simd: S, values: [Self; BLOCK]) -> Block<S>;
    /// A NaN must come from arithmetic on `Self` values or have passed through `Self::admit`.
    fn pack<S: Simd>(block: Block<S>) -> [Self; BLOCK];

    /// Like `pack`, for an approximation, in which a tie means nothing and may go either way.
    #[inline(always)]
    fn pack_approximation<S: Simd>(block: Block<S>) -> [Self; BLOCK] {
        Self::pack(block)
    }

    /// Whether every magnitude is at most `limit`, which NaN is not.
    #[inline(always)]
    fn all_within<S: Simd>(simd: S, values: [Self; BLOCK], limit: f32) -> bool {
        outline! {
            let Block(low, high) = Self::unpack(simd, values);
            (low.abs().simd_le(limit) & high.abs().simd_le(limit)).all_true()
        }
    }

    /// For 16-bit types: the values, each brought between a negative and a positive bound. NaN
    /// becomes either. On their bit patterns that takes half as many instructions.
    #[inline(always)]
    fn unpack_between<S: Simd>(simd: S, values: [Self; BLOCK], low: f32, high: f32) -> Block<S> {
        outline! {
            let bits = i16x32::load_array(simd, cast(values)).min(cast::<Self, i16>(Self::round_from(high)));
            let bits = bits.bitcast::<u16x32<S>>().min(cast::<Self, u16>(Self::round_from(low)));
            Self::unpack(simd, cast(bits.to_array()))
        }
    }

    /// The magnitudes, lowered to `limit`. NaN may become that too.
    #[inline(always)]
    fn unpack_magnitudes<S: Simd>(simd: S, values: [Self; BLOCK], limit: f32) -> Block<S> {
        if !Self::NARROW {
            return Self::unpack(simd, values).abs().at_most(limit);
        }
        outline! {
            let bits = i16x32::load_array(simd, cast(values)) & i16::MAX;
            Self::unpack(simd, cast(bits.min(cast::<Self, i16>(Self::round_from(limit))).to_array()))
        }
    }

    /// Makes a block of `f32` values fit to combine with blocks of `Self`.
    #[inline(always)]
    fn admit<S: Simd>(block: Block<S>) -> Block<S> {
        outline! {
            if !Self::INTERLEAVED {
                return block;
            }
            let (even, odd) = block.0.deinterleave(block.1);
            // Rounding would carry a long NaN payload into the sign, and leave a zero.
            Block(even, odd).nan_to(f32::NAN)
        }
    }

    /// The element that a lane holds.
    #[inline(always)]
    fn element_of(lane: usize) -> usize {
        if Self::INTERLEAVED {
            lane % 16 * 2 + lane / 16
        } else {
            lane
        }
    }

    /// Rounds `block * factor`, which must lie within ±127, with ties to even.
    #[inline(always)]
    fn pack_int8<S: Simd>(block: Block<S>, factor: f32) -> [i8; BLOCK] {
        Self::pack_int8_products(block, block.all(factor))
    }

    /// The same for products that fit 16 bits, which saturate to -128 and 127.
    #[inline(always)]
    fn pack_int8_products<S: Simd>(block: Block<S>, factors: Block<S>) -> [i8; BLOCK] {
        outline! {
            let (low, high) = block.mul_add(factors, block.all(ROUNDER)).to_bits();
            let words: i16x32<S> = if Self::INTERLEAVED {
                ((low & 0xffff) | (high << 16)).bitcast()
            } else {
                low.bitcast::<i32x16<S>>().narrow(high.bitcast())
            };
            let (first, second) = words.split();
            first.saturating_narrow(second).to_array()
        }
    }
}

impl Convert for f32 {
    #[inline(always)]
    fn round_from(value: f32) -> Self {
        value
    }

    #[inline(always)]
    fn widen(self) -> f32 {
        self
    }

    #[inline(always)]
    fn unpack<S: Simd>(simd: S, values: [Self; BLOCK]) -> Block<S> {
        outline! {
            let [low, high] = cast(values);
            Block(
                f32x16::load_array(simd, low),
                f32x16::load_array(simd, high),
            )
        }
    }

    #[inline(always)]
    fn pack<S: Simd>(block: Block<S>) -> [Self; BLOCK] {
        outline! {
            cast([block.0.to_array(), block.1.to_array()])
        }
    }
}

impl Convert for bf16 {
    const INTERLEAVED: bool = true;

    #[inline(always)]
    fn round_from(value: f32) -> Self {
        bf16::from_f32_const(value)
    }

    #[inline(always)]
    fn widen(self) -> f32 {
        self.to_f32_const()
    }

    #[inline(always)]
    fn unpack<S: Simd>(simd: S, values: [Self; BLOCK]) -> Block<S> {
        outline! {
            let pairs = u32x16::load_array(simd, cast(values));
            Block((pairs << 16).bitcast(), (pairs & 0xffff_0000).bitcast())
        }
    }

    #[inline(always)]
    fn pack<S: Simd>(block: Block<S>) -> [Self; BLOCK] {
        outline! {
            let (even, odd) = block.to_bits();
            let kept: i16x32<S> = ((even >> 16) | (odd & 0xffff_0000)).bitcast();
            let dropped: i16x32<S> = ((even & 0xffff) | (odd << 16)).bitcast();
            // Up when the dropped half is over 0x8000, or is just that and the kept half is odd.
            let round_up = ((dropped ^ i16::MIN) | (kept & 1)).simd_gt(0);
            cast((kept - round_up.to_vector()).to_array())
        }
    }

    #[inline(always)]
    fn pack_approximation<S: Simd>(block: Block<S>) -> [Self; BLOCK] {
        outline! {
            let (even, odd) = block.to_bits();
            cast((((even + 0x8000) >> 16) | ((odd + 0x8000) & 0xffff_0000)).to_array())
        }
    }

    #[inline(always)]
    fn all_within<S: Simd>(simd: S, values: [Self; BLOCK], limit: f32) -> bool {
        outline! {
            all_bits_within(simd, cast(values), bf16::from_f32_const(limit).to_bits())
        }
    }
}

impl Convert for f16 {
    #[inline(always)]
    fn round_from(value: f32) -> Self {
        f16::from_f32_const(value)
    }

    #[inline(always)]
    fn widen(self) -> f32 {
        self.to_f32_const()
    }

    #[inline(always)]
    fn unpack<S: Simd>(simd: S, values: [Self; BLOCK]) -> Block<S> {
        outline! {
            f32::unpack(simd, super::half_precision::widen(simd, values))
        }
    }

    #[inline(always)]
    fn pack<S: Simd>(block: Block<S>) -> [Self; BLOCK] {
        outline! {
            super::half_precision::narrow(block.0.simd, f32::pack(block))
        }
    }

    #[inline(always)]
    fn all_within<S: Simd>(simd: S, values: [Self; BLOCK], limit: f32) -> bool {
        outline! {
            all_bits_within(simd, cast(values), f16::from_f32_const(limit).to_bits())
        }
    }
}

/// Magnitudes of floats order as their bit patterns do.
#[inline(always)]
fn all_bits_within<S: Simd>(simd: S, bits: [i16; BLOCK], limit: u16) -> bool {
    !(i16x32::load_array(simd, bits) & i16::MAX)
        .simd_gt(limit as i16)
        .any_true()
}
