//! The unit of arithmetic: 32 `f32` values, which is one cache line of a 16-bit type.

use std::ops::{Add, Div, Mul, Sub};

use fearless_simd::{Select, Simd, f32x16, prelude::*, u32x16};

use super::outline;

pub(crate) const BLOCK: usize = 32;

/// Several registers wide, so that long chains of arithmetic overlap.
///
/// Lanes are in the order that is cheapest for the element type they came from. See
/// `Convert::INTERLEAVED`.
#[derive(Clone, Copy)]
pub(crate) struct Block<S: Simd>(pub(crate) f32x16<S>, pub(crate) f32x16<S>);

impl<S: Simd> Block<S> {
    #[inline(always)]
    pub(crate) fn splat(simd: S, value: f32) -> Self {
        Self(f32x16::splat(simd, value), f32x16::splat(simd, value))
    }

    /// `value` in every lane of a block like this one.
    #[inline(always)]
    pub(crate) fn all(self, value: f32) -> Self {
        Self::splat(self.0.simd, value)
    }

    /// `self * factor + addend`, fused on every instruction set but the scalar one.
    #[inline(always)]
    pub(crate) fn mul_add(self, factor: Self, addend: Self) -> Self {
        outline! {
            Self(
                self.0.mul_add(factor.0, addend.0),
                self.1.mul_add(factor.1, addend.1),
            )
        }
    }

    /// Raises lanes to `floor`, and keeps NaN.
    #[inline(always)]
    pub(crate) fn at_least(self, floor: f32) -> Self {
        outline! {
            let floor = self.all(floor).0;
            if self.max_keeps_second_nan() {
                return Self(floor.max(self.0), floor.max(self.1));
            }
            Self(
                self.0.simd_lt(floor).select(floor, self.0),
                self.1.simd_lt(floor).select(floor, self.1),
            )
        }
    }

    /// Lowers lanes to `ceiling`, and keeps NaN.
    #[inline(always)]
    pub(crate) fn at_most(self, ceiling: f32) -> Self {
        outline! {
            let top = self.all(ceiling).0;
            if self.max_keeps_second_nan() {
                return Self(top.min(self.0), top.min(self.1));
            }
            Self(
                self.0.simd_gt(top).select(top, self.0),
                self.1.simd_gt(top).select(top, self.1),
            )
        }
    }

    /// The x86 and Arm instructions do. The scalar code drops it.
    #[inline(always)]
    fn max_keeps_second_nan(self) -> bool {
        !self.0.simd.level().is_fallback()
    }

    #[inline(always)]
    pub(crate) fn abs(self) -> Self {
        outline! {
            Self(self.0.abs(), self.1.abs())
        }
    }

    #[inline(always)]
    pub(crate) fn sqrt(self) -> Self {
        outline! {
            Self(self.0.sqrt(), self.1.sqrt())
        }
    }

    /// Adds `self * other` into half as many lanes.
    #[inline(always)]
    pub(crate) fn add_products(self, other: Self, sums: f32x16<S>) -> f32x16<S> {
        outline! {
            self.1.mul_add(other.1, self.0.mul_add(other.0, sums))
        }
    }

    #[inline(always)]
    pub(crate) fn nan_to(self, value: f32) -> Self {
        outline! {
            let value = self.all(value).0;
            Self(
                self.0.simd_eq(self.0).select(self.0, value),
                self.1.simd_eq(self.1).select(self.1, value),
            )
        }
    }

    /// The larger of each pair of lanes. Where either is NaN it may be either.
    #[inline(always)]
    pub(crate) fn fold_max(self) -> f32x16<S> {
        outline! {
            self.0.max(self.1)
        }
    }

    #[inline(always)]
    pub(crate) fn fold_sum(self) -> f32x16<S> {
        outline! {
            self.0 + self.1
        }
    }

    #[inline(always)]
    pub(crate) fn to_bits(self) -> (u32x16<S>, u32x16<S>) {
        (self.0.bitcast(), self.1.bitcast())
    }

    /// The lanes' bit patterns, shifted left.
    #[inline(always)]
    pub(crate) fn shift_bits(self, shift: u32) -> Self {
        outline! {
            let (low, high) = self.to_bits();
            Self((low << shift).bitcast(), (high << shift).bitcast())
        }
    }

    #[inline(always)]
    pub(crate) fn xor_bits(self, other: Self) -> Self {
        outline! {
            let (left, right) = (self.to_bits(), other.to_bits());
            Self((left.0 ^ right.0).bitcast(), (left.1 ^ right.1).bitcast())
        }
    }
}

macro_rules! lanewise {
    ($($operator:ident $method:ident),*) => {$(
        impl<S: Simd> $operator for Block<S> {
            type Output = Self;
            #[inline(always)]
            fn $method(self, other: Self) -> Self {
                outline! {
                    Self(self.0.$method(other.0), self.1.$method(other.1))
                }
            }
        }

        impl<S: Simd> $operator<f32> for Block<S> {
            type Output = Self;
            #[inline(always)]
            fn $method(self, other: f32) -> Self {
                self.$method(self.all(other))
            }
        }
    )*};
}
lanewise!(Add add, Sub sub, Mul mul, Div div);
