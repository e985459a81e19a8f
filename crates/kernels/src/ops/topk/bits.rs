//! Floats compared by their bit patterns, which needs no widening.
//!
//! Those without a sign order as signed integers do, and those with one the other way. A key is a
//! pattern with that mended.

use bytemuck::Pod;
use fearless_simd::{Simd, i16x16, i16x32, i32x8, i32x16, prelude::*, u16x16, u32x8};

use crate::simd::outline;

/// The elements that one mask covers.
pub(super) const WORD: usize = 64;
/// The elements whose lane-wise maxima are noted together.
pub(super) const SEGMENT: usize = 2 * WORD;

pub(in crate::ops) trait Bits: Pod + Into<i32> + Send + Sync {
    /// A vector of these, 32 bytes long.
    type Lanes<S: Simd>: Copy;
    const LANES: usize = 32 / size_of::<Self>();
    const MAX: i32;

    fn truncate(value: i32) -> Self;
    fn splat<S: Simd>(simd: S, value: i32) -> Self::Lanes<S>;
    fn larger<S: Simd>(a: Self::Lanes<S>, b: Self::Lanes<S>) -> Self::Lanes<S>;
    fn smaller<S: Simd>(a: Self::Lanes<S>, b: Self::Lanes<S>) -> Self::Lanes<S>;
    fn largest<S: Simd>(lanes: Self::Lanes<S>) -> i32;
    fn smallest<S: Simd>(lanes: Self::Lanes<S>) -> i32;
    fn count_above<S: Simd>(keys: &[Self::Lanes<S>], key: i32) -> usize;
    fn any_reach<S: Simd>(keys: Self::Lanes<S>, floor: i32) -> bool;

    /// The largest key in each lane. `highest` gathers the highest unsigned patterns, among which is
    /// any NaN with a sign.
    fn scan<S: Simd>(segment: &[Self; SEGMENT], highest: &mut Self::Lanes<S>) -> Self::Lanes<S>;
    fn any_beyond<S: Simd>(highest: Self::Lanes<S>, pattern: i32) -> bool;

    /// A bit for each value whose key is at least `floor`.
    fn reaching<S: Simd>(simd: S, values: &[Self; WORD], floor: i32) -> u64;
}

macro_rules! bits {
    ($type:ty, $unsigned:ty, $lanes:ident, $unsigned_lanes:ident, $line:ident, $signs:ident) => {
        impl Bits for $type {
            type Lanes<S: Simd> = $lanes<S>;
            const MAX: i32 = <$type>::MAX as i32;

            #[inline(always)]
            fn truncate(value: i32) -> Self {
                value as Self
            }

            #[inline(always)]
            fn splat<S: Simd>(simd: S, value: i32) -> $lanes<S> {
                $lanes::splat(simd, value as Self)
            }

            #[inline(always)]
            fn larger<S: Simd>(a: $lanes<S>, b: $lanes<S>) -> $lanes<S> {
                a.max(b)
            }

            #[inline(always)]
            fn smaller<S: Simd>(a: $lanes<S>, b: $lanes<S>) -> $lanes<S> {
                a.min(b)
            }

            #[inline(always)]
            fn largest<S: Simd>(lanes: $lanes<S>) -> i32 {
                lanes.reduce_max().into()
            }

            #[inline(always)]
            fn smallest<S: Simd>(lanes: $lanes<S>) -> i32 {
                lanes.reduce_min().into()
            }

            #[inline(always)]
            fn count_above<S: Simd>(keys: &[$lanes<S>], key: i32) -> usize {
                let mut count = 0;
                for [first, second] in keys.as_chunks().0 {
                    count += $signs(first.combine(*second).simd_gt(key as Self).to_vector()).count_ones() as usize;
                }
                count
            }

            #[inline(always)]
            fn any_reach<S: Simd>(keys: $lanes<S>, floor: i32) -> bool {
                keys.simd_lt(floor as Self).any_false()
            }

            #[inline(always)]
            fn scan<S: Simd>(segment: &[Self; SEGMENT], highest: &mut $lanes<S>) -> $lanes<S> {
                outline! {
                    let simd = highest.simd;
                    let mut most = $lanes::splat(simd, Self::MIN);
                    let mut least = $unsigned_lanes::splat(simd, <$unsigned>::MAX);
                    let mut top: $unsigned_lanes<S> = highest.bitcast();
                    for &values in segment.as_chunks::<{ Self::LANES }>().0 {
                        let values = $lanes::load_array(simd, values);
                        let unsigned: $unsigned_lanes<S> = values.bitcast();
                        (most, least, top) = (most.max(values), least.min(unsigned), top.max(unsigned));
                    }
                    *highest = top.bitcast();
                    most.simd_lt(0).select(least.bitcast::<$lanes<S>>() ^ Self::MAX, most)
                }
            }

            #[inline(always)]
            fn any_beyond<S: Simd>(highest: $lanes<S>, pattern: i32) -> bool {
                highest.bitcast::<$unsigned_lanes<S>>().simd_gt(pattern as $unsigned).any_true()
            }

            #[inline(always)]
            fn reaching<S: Simd>(simd: S, values: &[Self; WORD], floor: i32) -> u64 {
                outline! {
                    // Against a floor without a sign, the order among those with one is no matter,
                    // and the other way round.
                    let (flip, mut below) = (if floor < 0 { Self::MAX } else { 0 }, 0);
                    for line in 0..WORD / (2 * Self::LANES) {
 let keys = $line::from_slice(simd, &values[line * 2 * Self::LANES..][..2 * Self::LANES]) ^ flip;
below |= $signs(keys.simd_lt(floor as Self).to_vector()) << (line * 2 * Self::LANES);
                    }
                    !below
                }
            }
        }
    };
}
bits!(i16, u16, i16x16, u16x16, i16x32, narrow_signs);
bits!(i32, u32, i32x8, u32x8, i32x16, wide_signs);

/// Values of 16 bits with their 16-bit places, so that the better is the larger. The zeros are equal,
/// and every NaN is the largest.
#[inline(always)]
pub(super) fn packed<S: Simd, V: SimdInt<S, Element = i32>>(
    values: V,
    places: V,
    infinity: i32,
) -> V {
    let nan = infinity + 1;
    let magnitudes = (values & i32::from(i16::MAX)).min(nan);
    let signs = (values & (magnitudes - nan)) >> 31;
    ((magnitudes ^ signs) - signs) << 16 | (places ^ 0xffff)
}

/// By way of bytes, whose signs x86 gathers in one instruction.
#[inline(always)]
fn narrow_signs<S: Simd>(lanes: i16x32<S>) -> u64 {
    let (low, high) = lanes.split();
    low.saturating_narrow(high).simd_lt(0).to_bitmask()
}

#[inline(always)]
fn wide_signs<S: Simd>(lanes: i32x16<S>) -> u64 {
    lanes.simd_lt(0).to_bitmask()
}
