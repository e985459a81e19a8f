//! Keeps the scalar instruction set from taking most of the time to compile the kernels.

use fearless_simd::Simd;

/// Where it says no, the only cost is the compiler's time.
pub(crate) const fn is_scalar<S: Simd>() -> bool {
    !cfg!(target_arch = "aarch64") && size_of::<S::f32s>() == 16
}

#[inline(always)]
pub(crate) fn call<R>(work: impl FnOnce() -> R) -> R {
    work()
}

/// In scalar code an operation on a block is hundreds of forced inlinings. In a closure they are
/// simplified once, and not at each use. Vector code must be inlined to get its instructions.
macro_rules! outline {
    ($($body:tt)*) => {
        if const { $crate::simd::outline::is_scalar::<S>() } {
            $crate::simd::outline::call(|| { $($body)* })
        } else {
            $($body)*
        }
    };
}
pub(crate) use outline;
