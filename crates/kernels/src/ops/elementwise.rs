//! cos, sin and exp.

use std::convert::identity;
use std::hint::black_box;

use fearless_simd::Simd;

use crate::Cpu;
use crate::error::{Result, require_shape};
use crate::isa::vectorized;
use crate::simd::math::{ANGLE_LIMIT, EXP_LIMIT, exp, reduce_for_cos, reduce_for_sin, sin};
use crate::simd::memory::Store;
use crate::simd::{BLOCK, Block, Float, Span, each_span};

impl Cpu {
    /// `dst = cos(src)`, in radians. Within 0.51 ULP for 16-bit types and 3 for `f32`, at any size.
    pub fn cos<T: Float>(&self, src: &[T], dst: &mut [T]) -> Result {
        self.elementwise::<T, Cos>(src, dst)
    }

    /// `dst = sin(src)`, in radians. Within 0.51 ULP for 16-bit types and 3 for `f32`, at any size.
    pub fn sin<T: Float>(&self, src: &[T], dst: &mut [T]) -> Result {
        self.elementwise::<T, Sin>(src, dst)
    }

    /// `dst = exp(src)`. Within 0.51 ULP for 16-bit types and 3 for `f32`.
    pub fn exp<T: Float>(&self, src: &[T], dst: &mut [T]) -> Result {
        self.elementwise::<T, Exp>(src, dst)
    }

    fn elementwise<T: Float, F: Function>(&self, src: &[T], dst: &mut [T]) -> Result {
        require_shape("dst", dst, &[src.len()])?;
        let store = Store::for_output(dst, &[]);
        let split = self.split(src.len().div_ceil(BLOCK), 2 * BLOCK * size_of::<T>());
        let tasks = src
            .chunks(split.rows * BLOCK)
            .zip(dst.chunks_mut(split.rows * BLOCK));
        self.share(split.threads, tasks, |tasks| {
            for (src, dst) in tasks {
                vectorized!(self, simd => apply::<_, T, F>(simd, src, dst, store));
            }
        });
        Ok(())
    }
}

trait Function {
    /// The largest magnitude that `reduce` and `finish` handle.
    const LIMIT: f32;
    const NEEDS_FMA: bool;
    fn reduce<S: Simd, T: Float>(x: Block<S>) -> Block<S>;
    fn finish<S: Simd, T: Float>(reduced: Block<S>) -> Block<S>;
    fn general(x: f32) -> f32;
}

macro_rules! function {
    ($name:ident = $general:path: $reduce:expr => $finish:expr, $limit:expr, fma: $fma:expr) => {
        struct $name;

        impl Function for $name {
            const LIMIT: f32 = $limit;
            const NEEDS_FMA: bool = $fma;

            #[inline(always)]
            fn reduce<S: Simd, T: Float>(x: Block<S>) -> Block<S> {
                $reduce(x)
            }

            #[inline(always)]
            fn finish<S: Simd, T: Float>(reduced: Block<S>) -> Block<S> {
                $finish(reduced)
            }

            fn general(x: f32) -> f32 {
                $general(x)
            }
        }
    };
}
function!(Cos = f32::cos: reduce_for_cos::<S, T> => sin::<S, T>, ANGLE_LIMIT, fma: true);
function!(Sin = f32::sin: reduce_for_sin::<S, T> => sin::<S, T>, ANGLE_LIMIT, fma: true);
function!(Exp = f32::exp: identity => exp::<S, T>, EXP_LIMIT, fma: false);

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
    let mut next = black_box(F::reduce::<S, T>(first.load(simd, src)));
    each_span!(span in src.len() => {
        span.prefetch_ahead(src);
        let reduced = if span.len == BLOCK {
            let ahead = Span::whole((span.index + 1).min(whole - 1));
            std::mem::replace(&mut next, F::reduce::<S, T>(ahead.load(simd, src)))
        } else {
            F::reduce::<S, T>(span.load(simd, src))
        };
        if T::all_within(simd, span.read(simd, src, T::zeroed()), F::LIMIT) {
            span.write(simd, dst, T::pack_approximation(F::finish::<S, T>(reduced)), store);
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
