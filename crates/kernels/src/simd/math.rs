//! Elementary functions on blocks. The coefficients are minimax fits of the relative error.

use std::f32::consts::{FRAC_1_PI, LN_2, LOG2_E, PI};

use fearless_simd::Simd;

use super::{Block, Float};

/// Adding this rounds a small value to an integer, which lands in the low bits.
pub(crate) const ROUNDER: f32 = 12_582_912.0;

/// `exp` is accurate for magnitudes up to here.
pub(crate) const EXP_LIMIT: f32 = 87.0;
/// `exp` of this is exactly 0.
pub(crate) const EXP_ZERO: f32 = -88.0;
/// `exp` of this is infinite.
pub(crate) const EXP_INFINITE: f32 = 89.0;
/// The reductions of an angle are accurate for magnitudes up to here, given fused multiply-adds.
pub(crate) const ANGLE_LIMIT: f32 = 16_384.0;

/// Horner's rule, highest power first.
#[inline(always)]
fn polynomial<S: Simd, const N: usize>(x: Block<S>, coefficients: [f32; N]) -> Block<S> {
    let mut sum = x.all(coefficients[0]);
    for &coefficient in &coefficients[1..] {
        sum = sum.mul_add(x, x.all(coefficient));
    }
    sum
}

/// For `EXP_ZERO..=EXP_INFINITE` and NaN. The relative error is 3e-6 for 16-bit types.
#[inline(always)]
pub(crate) fn exp<S: Simd, T: Float>(x: Block<S>) -> Block<S> {
    const SHORT: [f32; 5] = [0.041_513_79, 0.167_875_72, 0.500_030_16, 0.999_966_8, 1.0];
    const LONG: [f32; 7] = [
        1.381_456_7e-3,
        8.368_738e-3,
        0.041_668_39,
        0.166_665_21,
        0.499_999_94,
        1.0,
        1.0,
    ];
    // With the exponent's bias in it, one shift turns the rounded sum into the power of two.
    const BIASED_ROUNDER: f32 = ROUNDER + 127.0;
    let rounded = x.mul_add(x.all(LOG2_E), x.all(BIASED_ROUNDER));
    let octaves = rounded - BIASED_ROUNDER;
    let fraction = if T::NARROW {
        polynomial(octaves.mul_add(x.all(-LN_2), x), SHORT)
    } else {
        // ln 2 in two parts, the first so short that its product is exact even unfused.
        let rest = octaves.mul_add(x.all(-355.0 / 512.0), x);
        polynomial(octaves.mul_add(x.all(2.121_944_4e-4), rest), LONG)
    };
    fraction * rounded.shift_bits(23)
}

/// An angle within ±π/2 that has the same sine as `x`.
#[inline(always)]
pub(crate) fn reduce_for_sin<S: Simd, T: Float>(x: Block<S>) -> Block<S> {
    let rounded = x.mul_add(x.all(FRAC_1_PI), x.all(ROUNDER));
    turn_back::<S, T>(x, rounded - ROUNDER, rounded)
}

/// An angle within ±π/2 whose sine is the cosine of `x`.
#[inline(always)]
pub(crate) fn reduce_for_cos<S: Simd, T: Float>(x: Block<S>) -> Block<S> {
    let rounded = x.mul_add(x.all(FRAC_1_PI), x.all(0.5)) + ROUNDER;
    turn_back::<S, T>(x, rounded - ROUNDER - 0.5, rounded)
}

/// `x - half_turns * π`, negated where `rounded` is odd.
#[inline(always)]
fn turn_back<S: Simd, T: Float>(x: Block<S>, half_turns: Block<S>, rounded: Block<S>) -> Block<S> {
    // π in parts keeps the relative error small next to the zeros.
    let mut angle = half_turns.mul_add(x.all(8.742_278e-8), half_turns.mul_add(x.all(-PI), x));
    if !T::NARROW {
        angle = half_turns.mul_add(x.all(3.430_249e-15), angle);
    }
    angle.xor_bits(rounded.shift_bits(31))
}

/// For angles within ±π/2. The relative error is 1e-6 for 16-bit types.
#[inline(always)]
pub(crate) fn sin<S: Simd, T: Float>(angle: Block<S>) -> Block<S> {
    const SHORT: [f32; 3] = [-1.853_557_6e-4, 8.314_076e-3, -0.166_658_4];
    const LONG: [f32; 5] = [
        -2.388_297_6e-8,
        2.752_505_5e-6,
        -1.984_086_1e-4,
        8.333_331e-3,
        -0.166_666_67,
    ];
    let square = angle * angle;
    if T::NARROW {
        return polynomial(square, SHORT).mul_add(angle * square, angle);
    }
    polynomial(square, LONG)
        .mul_add(angle * square, angle)
        .at_most(1.0)
        .at_least(-1.0)
}
