//! Elementary functions on blocks. The coefficients are minimax fits of the relative error.

use std::f32::consts::{FRAC_1_PI, FRAC_1_SQRT_2, LN_2, LOG2_E, PI};

use fearless_simd::{Simd, f32x16, i32x16, prelude::*};

use super::float::ROUNDER;
use super::{BLOCK, Block, Float};

/// With the exponent's bias in it, one shift turns the rounded sum into the power of two.
const BIASED_ROUNDER: f32 = ROUNDER + 127.0;

/// `exp` is accurate for magnitudes up to here.
pub(crate) const EXP_LIMIT: f32 = 87.0;
/// `exp` of this is exactly 0.
pub(crate) const EXP_ZERO: f32 = -88.0;
/// `exp` of this is infinite.
pub(crate) const EXP_INFINITE: f32 = 89.0;
/// Beyond this the normal distribution's tail is under 1e-35.
const GELU_LIMIT: f32 = 12.5;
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

/// Two factors of `2^x`, given `rounded = x + BIASED_ROUNDER` and `x`'s distance from that integer.
/// The relative error is 1e-4 for `bf16` and 3e-6 for `f16`.
#[inline(always)]
fn exp2<S: Simd, T: Float>(rounded: Block<S>, rest: Block<S>) -> (Block<S>, Block<S>) {
    const SHORTEST: [f32; 4] = [0.055_009_12, 0.242_211_46, 0.693_282_96, 1.0];
    const SHORT: [f32; 5] = [9.582_875e-3, 0.055_906_482, 0.240_240_99, 0.693_124_2, 1.0];
    const LONG: [f32; 7] = [
        1.535_337_5e-4,
        1.339_887_9e-3,
        9.618_437e-3,
        0.055_503_324,
        0.240_226_48,
        LN_2,
        1.0,
    ];
    let fraction = match (T::NARROW, T::INTERLEAVED) {
        (true, true) => polynomial(rest, SHORTEST),
        (true, false) => polynomial(rest, SHORT),
        (false, _) => polynomial(rest, LONG),
    };
    (fraction, rounded.shift_bits(23))
}

/// [`ScaledExp`] serves a largest value of up to this magnitude.
pub(crate) const SCALED_EXP_LIMIT: f32 = 1_048_576.0;

/// `exp(x)` over a constant that keeps it in range. A power of two takes a step less than `exp(max)`.
#[derive(Clone, Copy)]
pub(crate) struct ScaledExp {
    max: f32,
    rounder: f32,
    /// It gives exactly 0.
    floor: f32,
}

impl ScaledExp {
    #[inline(always)]
    pub(crate) fn up_to(max: f32) -> Self {
        let octaves = (max * LOG2_E).floor();
        Self {
            max,
            rounder: BIASED_ROUNDER - octaves,
            floor: (octaves - 127.0) * LN_2,
        }
    }

    #[inline(always)]
    pub(crate) fn of<S: Simd, T: Float>(self, x: Block<S>) -> Block<S> {
        // The short way is exact enough only for 16-bit types, and with fused multiply-adds.
        if !T::NARROW || x.0.simd.level().is_fallback() {
            return exp::<S, T>((x - self.max).at_least(EXP_ZERO));
        }
        let (x, rounder) = (x.at_least(self.floor), x.all(self.rounder));
        let rounded = x.mul_add(x.all(LOG2_E), rounder);
        let rest = x.mul_add(x.all(LOG2_E), rounder - rounded);
        let (fraction, power) = exp2::<S, half::f16>(rounded, rest);
        fraction * power
    }
}

/// `1 + exp(-x)`, by which SiLU divides. It is infinite below `-EXP_INFINITE`.
#[inline(always)]
pub(crate) fn silu_divisor<S: Simd, T: Float>(simd: S, values: [T; BLOCK]) -> Block<S> {
    if !T::NARROW {
        let exponent = T::unpack(simd, values) * -1.0;
        return exp::<S, T>(exponent.at_least(EXP_ZERO).at_most(EXP_INFINITE)) + 1.0;
    }
    let x = T::unpack_between(simd, values, -EXP_INFINITE, -EXP_ZERO);
    let rounded = x.mul_add(x.all(-LOG2_E), x.all(BIASED_ROUNDER));
    let rest = x.mul_add(x.all(-LOG2_E), x.all(BIASED_ROUNDER) - rounded);
    let (fraction, power) = exp2::<S, T>(rounded, rest);
    fraction.mul_add(power, x.all(1.0))
}

/// The base-2 logarithm of the normal distribution's tail beyond `|x|`, or for `bf16` the eighth
/// root of its reciprocal, which is cheaper to undo. The fit is of the relative
/// error only while the tail is large enough to matter.
#[inline(always)]
pub(crate) fn reduce_for_gelu<S: Simd, T: Float>(simd: S, values: [T; BLOCK]) -> Block<S> {
    const SHORT: [f32; 6] = [
        -2.035_498e-4,
        5.076_265e-3,
        -0.046_721_273,
        -0.465_026_14,
        -1.149_324_5,
        -1.0,
    ];
    const LONG: [f32; 9] = [
        -2.934_923_3e-7,
        6.901_73e-6,
        -2.814_533e-5,
        -5.134_504e-4,
        7.530_094e-3,
        -0.052_789_12,
        -0.459_125_73,
        -1.151_112_6,
        -1.0,
    ];
    const ROOT: [f32; 6] = [
        1.211_382_8e-3,
        -4.026_223e-3,
        0.019_737_07,
        0.039_793_216,
        0.111_472_39,
        1.090_393_9,
    ];
    if T::INTERLEAVED {
        polynomial(T::unpack_magnitudes(simd, values, GELU_LIMIT), ROOT)
    } else if T::NARROW {
        polynomial(T::unpack_magnitudes(simd, values, GELU_LIMIT), SHORT)
    } else {
        polynomial(T::unpack_magnitudes(simd, values, GELU_LIMIT), LONG)
    }
}

/// `max(x, 0) - |x| * tail`, which needs no division.
#[inline(always)]
pub(crate) fn gelu<S: Simd, T: Float>(values: [T; BLOCK], reduced: Block<S>) -> Block<S> {
    let simd = reduced.0.simd;
    let distance = T::unpack_magnitudes(simd, values, GELU_LIMIT);
    let positive = T::unpack(simd, values).at_least(0.0);
    if T::INTERLEAVED {
        let fourth = reduced * reduced * (reduced * reduced);
        return positive - distance / (fourth * fourth);
    }
    let rounded = reduced + BIASED_ROUNDER;
    let (fraction, power) = exp2::<S, T>(rounded, reduced - (rounded - BIASED_ROUNDER));
    (fraction * -1.0).mul_add(power * distance, positive)
}

/// For positive, normal values: the octave, and the fraction from 1/√2 to √2.
#[inline(always)]
fn split_for_log<S: Simd>(x: f32x16<S>) -> (f32x16<S>, f32x16<S>) {
    const FIRST: i32 = FRAC_1_SQRT_2.to_bits() as i32;
    let offset = x.bitcast::<i32x16<S>>() - FIRST;
    (
        (offset >> 23).to_float(),
        ((offset & 0x7f_ffff) + FIRST).bitcast(),
    )
}

/// For positive, normal values. The relative error is 6e-5 for 16-bit types.
#[inline(always)]
pub(crate) fn log<S: Simd, T: Float>(x: Block<S>) -> Block<S> {
    const SHORT: [f32; 5] = [0.178_409_7, -0.269_919_04, 0.335_707_58, -0.499_535_73, 1.0];
    const LONG: [f32; 9] = [
        0.087_350_04,
        -0.143_077_68,
        0.149_180_26,
        -0.165_704_8,
        0.199_620_65,
        -0.250_017_56,
        0.333_339_5,
        -0.499_999_9,
        1.0,
    ];
    let (low, high) = (split_for_log(x.0), split_for_log(x.1));
    let (octaves, rest) = (Block(low.0, high.0), Block(low.1, high.1) - 1.0);
    let slope = if T::NARROW {
        polynomial(rest, SHORT)
    } else {
        polynomial(rest, LONG)
    };
    slope.mul_add(rest, octaves * LN_2)
}
