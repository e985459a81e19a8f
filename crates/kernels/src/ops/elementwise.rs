//! cos, sin and exp.

use fearless_simd::Simd;

use crate::Cpu;
use crate::error::{Result, require_shape};
use crate::isa::vectorized;
use crate::simd::memory::Store;
use crate::simd::{BLOCK, Block, Float, each_span, math};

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
    /// The largest magnitude that `fast` handles.
    const LIMIT: f32;
    const NEEDS_FMA: bool;
    fn fast<S: Simd, T: Float>(x: Block<S>) -> Block<S>;
    fn general(x: f32) -> f32;
}

macro_rules! function {
    ($name:ident, $function:ident, limit: $limit:expr, needs_fma: $needs_fma:expr) => {
        struct $name;

        impl Function for $name {
            const LIMIT: f32 = $limit;
            const NEEDS_FMA: bool = $needs_fma;

            #[inline(always)]
            fn fast<S: Simd, T: Float>(x: Block<S>) -> Block<S> {
                math::$function::<S, T>(x)
            }

            fn general(x: f32) -> f32 {
                x.$function()
            }
        }
    };
}
function!(Cos, cos, limit: math::ANGLE_LIMIT, needs_fma: true);
function!(Sin, sin, limit: math::ANGLE_LIMIT, needs_fma: true);
function!(Exp, exp, limit: math::EXP_LIMIT, needs_fma: false);

#[inline(always)]
fn apply<S: Simd, T: Float, F: Function>(simd: S, src: &[T], dst: &mut [T], store: Store) {
    let has_fast_path = !(F::NEEDS_FMA && simd.level().is_fallback());
    let dst = &mut dst[..src.len()];
    each_span!(span in src.len() => {
        span.prefetch_ahead(src);
        let values = span.read(src, T::zeroed());
        if has_fast_path && T::all_within(simd, values, F::LIMIT) {
            span.write(dst, T::pack(F::fast::<S, T>(T::unpack(simd, values))), store);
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
