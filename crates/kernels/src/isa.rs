//! Choosing vector instructions at run time.

use std::fmt;

use fearless_simd::Level;

/// An instruction set that the kernels are compiled for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Isa {
    /// Plain Rust, for any processor.
    Scalar,
    /// AVX2 with FMA and F16C, and AVX-VNNI where present.
    Avx2,
    /// AVX-512 as in Ice Lake and Zen 4, with VNNI.
    Avx512,
    /// AVX2, with the AVX-512 of Skylake and Cascade Lake for matrix products.
    Avx512Products,
    /// Arm NEON, and its dot product where present.
    Neon,
}

impl Isa {
    /// The instruction sets that this processor can run, fastest first.
    pub fn supported() -> Vec<Isa> {
        let all = [
            Isa::Avx512,
            Isa::Avx512Products,
            Isa::Avx2,
            Isa::Neon,
            Isa::Scalar,
        ];
        all.into_iter()
            .filter(|isa| isa.level().is_some())
            .collect()
    }

    pub(crate) fn level(self) -> Option<Level> {
        match self {
            Isa::Scalar => Some(Level::fallback()),
            #[cfg(target_arch = "x86_64")]
            Isa::Avx2 => Level::new().as_avx2().map(Level::Avx2),
            #[cfg(target_arch = "x86_64")]
            Isa::Avx512 => Level::new().as_avx512().map(Level::Avx512),
            #[cfg(target_arch = "x86_64")]
            Isa::Avx512Products => self.wide().and(Isa::Avx2.level()),
            #[cfg(target_arch = "aarch64")]
            Isa::Neon => Level::new().as_neon().map(Level::Neon),
            _ => None,
        }
    }

    /// `Some` if products use registers of 512 bits.
    #[cfg(target_arch = "x86_64")]
    pub(crate) fn wide(self) -> Option<Wide> {
        let is_wide = matches!(self, Isa::Avx512 | Isa::Avx512Products)
            && is_x86_feature_detected!("avx512f")
            && is_x86_feature_detected!("avx512bw");
        is_wide.then_some(Wide(()))
    }
}

/// Holding one proves that the processor has AVX-512 F and BW.
#[cfg(target_arch = "x86_64")]
#[derive(Clone, Copy)]
pub(crate) struct Wide(());

impl fmt::Display for Isa {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(match self {
            Isa::Scalar => "scalar",
            Isa::Avx2 => "avx2",
            Isa::Avx512 => "avx512",
            Isa::Avx512Products => "avx512-products",
            Isa::Neon => "neon",
        })
    }
}

pub(crate) fn is_amd() -> bool {
    #[cfg(target_arch = "x86_64")]
    {
        static IS_AMD: std::sync::LazyLock<bool> = std::sync::LazyLock::new(|| {
            std::arch::x86_64::__cpuid(0).ebx.to_le_bytes() == *b"Auth"
        });
        *IS_AMD
    }
    #[cfg(not(target_arch = "x86_64"))]
    false
}

/// Runs `$body` compiled for the CPU's instruction set. Whatever it calls with `$simd` must be
/// `#[inline(always)]`. Unlike `fearless_simd::dispatch!`, it compiles no SSE copies.
macro_rules! vectorized {
    ($cpu:expr, $simd:ident => $body:expr) => {
        match $cpu.level() {
            #[cfg(target_arch = "x86_64")]
            fearless_simd::Level::Avx512($simd) => $crate::isa::vectorized!(@run $simd, $body),
            #[cfg(target_arch = "x86_64")]
            fearless_simd::Level::Avx2($simd) => $crate::isa::vectorized!(@run $simd, $body),
            #[cfg(target_arch = "aarch64")]
            fearless_simd::Level::Neon($simd) => $crate::isa::vectorized!(@run $simd, $body),
            _ => {
                let $simd = fearless_simd::Fallback::new();
                $crate::isa::vectorized!(@run $simd, $body)
            }
        }
    };
    (@run $simd:ident, $body:expr) => {
        fearless_simd::Simd::vectorize($simd, #[inline(always)] || $body)
    };
}
pub(crate) use vectorized;
