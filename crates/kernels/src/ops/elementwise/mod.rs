//! Functions of each element.

#[cfg(target_arch = "x86_64")]
mod table;

use std::hint::black_box;

use fearless_simd::{Simd, prelude::*};

use crate::Cpu;
use crate::error::{Result, require_shape};
use crate::isa::vectorized;
use crate::simd::math::{self, ANGLE_LIMIT, EXP_LIMIT, exp, reduce_for_cos, reduce_for_sin, sin};
use crate::simd::memory::Store;
use crate::simd::{BLOCK, Block, Float, Span, each_span};

impl Cpu {
    /// `dst = cos(src)`, in radians. Within 0.51 ULP for 16-bit types and 3 for `f32`, at any size.
    #[inline(never)]
    pub fn cos<T: Float>(&self, src: &[T], dst: &mut [T]) -> Result {
        self.elementwise::<T, Cos>(src, dst)
    }

    /// `dst = sin(src)`, in radians. Within 0.51 ULP for 16-bit types and 3 for `f32`, at any size.
    #[inline(never)]
    pub fn sin<T: Float>(&self, src: &[T], dst: &mut [T]) -> Result {
        self.elementwise::<T, Sin>(src, dst)
    }

    /// `dst = exp(src)`. Within 0.51 ULP for 16-bit types and 3 for `f32`.
    #[inline(never)]
    pub fn exp<T: Float>(&self, src: &[T], dst: &mut [T]) -> Result {
        self.elementwise::<T, Exp>(src, dst)
    }

    /// `dst = ln(src)`. Within 0.65 ULP for 16-bit types and 3 for `f32`. Elements that are not
    /// positive, normal and finite take a slow path.
    #[inline(never)]
    pub fn log<T: Float>(&self, src: &[T], dst: &mut [T]) -> Result {
        self.elementwise::<T, Log>(src, dst)
    }

    /// `dst = sqrt(src)`, correctly rounded.
    #[inline(never)]
    pub fn sqrt<T: Float>(&self, src: &[T], dst: &mut [T]) -> Result {
        self.elementwise::<T, Sqrt>(src, dst)
    }

    /// `dst = src / (1 + exp(-src))`. Within 0.55 ULP for 16-bit types and 4 for `f32`, plus 1e-35.
    #[inline(never)]
    pub fn silu<T: Float>(&self, src: &[T], dst: &mut [T]) -> Result {
        self.elementwise::<T, Silu>(src, dst)
    }

    /// `dst = src * (1 + erf(src / √2)) / 2`. Within 0.8 ULP for 16-bit types and 4 for `f32`,
    /// plus `5e-7 * |src|`.
    #[inline(never)]
    pub fn gelu<T: Float>(&self, src: &[T], dst: &mut [T]) -> Result {
        self.elementwise::<T, Gelu>(src, dst)
    }

    fn elementwise<T: Float, F: Function>(&self, src: &[T], dst: &mut [T]) -> Result {
        require_shape("dst", dst, &[src.len()])?;
        let store = Store::for_output(dst, &[]);
        let split = self.split(src.len().div_ceil(BLOCK), 2 * BLOCK * size_of::<T>());
        let tasks = src
            .chunks(split.rows * BLOCK)
            .zip(dst.chunks_mut(split.rows * BLOCK));
        #[cfg(target_arch = "x86_64")]
        if const { T::INTERLEAVED }
            && src.len() >= table::FEWEST_ELEMENTS
            && let fearless_simd::Level::Avx2(simd) = self.level()
        {
            let table = table::Table::of::<F>(self);
            self.share(split.threads, tasks, |tasks| {
                for (src, dst) in tasks {
                    table.apply::<F>(
                        simd,
                        bytemuck::cast_slice(src),
                        bytemuck::cast_slice_mut(dst),
                    );
                }
            });
            return Ok(());
        }
        self.share(split.threads, tasks, |tasks| {
            tasks.for_each(|(src, dst)| self.compute::<T, F>(src, dst, store));
        });
        Ok(())
    }

    #[inline(never)]
    fn compute<T: Float, F: Function>(&self, src: &[T], dst: &mut [T], store: Store) {
        vectorized!(self, simd => apply::<_, T, F>(simd, src, dst, store));
    }
}

trait Function {
    const NEEDS_FMA: bool = false;

    #[cfg(target_arch = "x86_64")]
    fn table() -> &'static std::sync::OnceLock<table::Table>;

    /// Whether `reduce` and `finish` handle all these values.
    #[inline(always)]
    fn covers<S: Simd, T: Float>(_: S, _: [T; BLOCK]) -> bool {
        true
    }

    fn reduce<S: Simd, T: Float>(simd: S, values: [T; BLOCK]) -> Block<S>;
    fn finish<S: Simd, T: Float>(values: [T; BLOCK], reduced: Block<S>) -> Block<S>;

    fn general(_: f32) -> f32 {
        unreachable!("the function covers every value")
    }
}

macro_rules! function {
    ($name:ident: |$simd:ident, $values:ident| $reduce:expr, |$reduced:ident| $finish:expr $(, else $general:path, unless $covers:expr, fma: $fma:expr)?) => {
        struct $name;

        impl Function for $name {
            #[cfg(target_arch = "x86_64")]
            fn table() -> &'static std::sync::OnceLock<table::Table> {
                static TABLE: std::sync::OnceLock<table::Table> = std::sync::OnceLock::new();
                &TABLE
            }

            #[inline(always)]
            fn reduce<S: Simd, T: Float>($simd: S, $values: [T; BLOCK]) -> Block<S> {
                $reduce
            }

            #[inline(always)]
            fn finish<S: Simd, T: Float>($values: [T; BLOCK], $reduced: Block<S>) -> Block<S> {
                let _ = $values;
                $finish
            }

            $(
                const NEEDS_FMA: bool = $fma;

                #[inline(always)]
                fn covers<S: Simd, T: Float>(simd: S, values: [T; BLOCK]) -> bool {
                    $covers(simd, values)
                }

                fn general(x: f32) -> f32 {
                    $general(x)
                }
            )?
        }
    };
}
function!(Cos: |simd, x| reduce_for_cos::<S, T>(T::unpack(simd, x)), |angle| sin::<S, T>(angle),
    else f32::cos, unless small_angles, fma: true);
function!(Sin: |simd, x| reduce_for_sin::<S, T>(T::unpack(simd, x)), |angle| sin::<S, T>(angle),
    else f32::sin, unless small_angles, fma: true);
function!(Exp: |simd, x| T::unpack(simd, x), |wide| exp::<S, T>(wide),
    else f32::exp, unless small_exponents, fma: false);
function!(Log: |simd, x| math::log::<S, T>(T::unpack(simd, x)), |log| log,
    else f32::ln, unless positive_and_normal, fma: false);
function!(Sqrt: |simd, x| T::unpack(simd, x).sqrt(), |root| root);
function!(Silu: |simd, x| math::silu_divisor(simd, x), |divisor| T::unpack(divisor.0.simd, x) / divisor);
function!(Gelu: |simd, x| math::reduce_for_gelu(simd, x), |reduced| math::gelu(x, reduced));

#[inline(always)]
fn small_angles<S: Simd, T: Float>(simd: S, values: [T; BLOCK]) -> bool {
    T::all_within(simd, values, ANGLE_LIMIT)
}

#[inline(always)]
fn small_exponents<S: Simd, T: Float>(simd: S, values: [T; BLOCK]) -> bool {
    T::all_within(simd, values, EXP_LIMIT)
}

#[inline(always)]
fn positive_and_normal<S: Simd, T: Float>(simd: S, values: [T; BLOCK]) -> bool {
    if T::INTERLEAVED {
        // Adding the lowest exponent bit takes infinity and NaN below zero, beside the negatives.
        let bits = fearless_simd::i16x32::load_array(simd, bytemuck::cast(values));
        return !(bits + 0x80).simd_lt(0x100).any_true();
    }
    let Block(low, high) = T::unpack(simd, values);
    T::all_within(simd, values, if T::NARROW { 65_504.0 } else { f32::MAX })
        && low.min(high).simd_ge(f32::MIN_POSITIVE).all_true()
}

/// Reduces one block while it finishes the one before. A processor's scheduler cannot see past a
/// long chain of dependent steps, but two short ones overlap.
#[inline(always)]
fn apply<S: Simd, T: Float, F: Function>(simd: S, src: &[T], dst: &mut [T], store: Store) {
    if F::NEEDS_FMA && simd.level().is_fallback() {
        return one_by_one::<T, F>(src, dst);
    }
    let (dst, whole) = (&mut dst[..src.len()], src.len() / BLOCK);
    let first = Span {
        index: 0,
        len: src.len().min(BLOCK),
    };
    // Unless this is opaque, the compiler moves each reduction back to its own block's turn.
    let mut next = black_box(F::reduce::<S, T>(simd, first.read(simd, src, T::zeroed())));
    each_span!(span in src.len() => {
        span.prefetch_ahead(src);
        let reduced = if span.len == BLOCK {
            let ahead = Span::whole((span.index + 1).min(whole - 1));
            std::mem::replace(&mut next, F::reduce::<S, T>(simd, ahead.read(simd, src, T::zeroed())))
        } else {
            F::reduce::<S, T>(simd, span.read(simd, src, T::zeroed()))
        };
        if F::covers(simd, span.read(simd, src, T::zeroed())) {
            span.write(simd, dst, T::pack_approximation(F::finish::<S, T>(span.read(simd, src, T::zeroed()), reduced)), store);
        } else {
            let range = span.start()..span.start() + span.len;
            one_by_one::<T, F>(&src[range.clone()], &mut dst[range]);
        }
    });
}

#[cold]
#[inline(never)]
fn one_by_one<T: Float, F: Function>(src: &[T], dst: &mut [T]) {
    for (to, from) in dst.iter_mut().zip(src) {
        *to = T::round_from(F::general(from.widen()));
    }
}
