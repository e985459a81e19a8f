//! The instructions that multiply int8 values exactly, behind one trait.
//!
//! AVX2's `vpmaddubsw` is not among them: it saturates each pair's sum at 16 bits.

#[cfg(target_arch = "x86_64")]
use std::arch::x86_64::*;

#[cfg(target_arch = "x86_64")]
use fearless_simd::x86::{Avx2, Avx512};
use fearless_simd::{Simd, i16x32, i32x16, prelude::*};

/// What each 32-bit lane of an operand holds.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Operands {
    /// Two values, widened to 16 bits.
    Pairs,
    /// Four signed bytes.
    #[cfg_attr(not(any(test, target_arch = "aarch64")), expect(dead_code))]
    Quads,
    /// Four bytes, with 128 added to the activations to make them unsigned.
    BiasedQuads,
}

/// Holding a value proves that the processor has the instruction.
pub(crate) trait Dot: Copy + Sync {
    type Simd: Simd;
    const OPERANDS: Operands;
    /// The height of a tile whose sums, with the operands, fill the registers.
    const ROWS: usize = 6;
    /// Its width. With two panels, each activation that is loaded serves two products.
    const PANELS: usize = 1;

    fn simd(self) -> Self::Simd;

    /// Adds to each lane of `sums` the dot product of the same lanes of the operands.
    fn add(self, sums: Lanes<Self>, activations: Lanes<Self>, weights: Lanes<Self>) -> Lanes<Self>;

    /// Runs `work`, which must be `#[inline(always)]`, compiled with the instruction.
    #[inline(always)]
    fn enable<R>(self, work: impl FnOnce() -> R) -> R {
        self.simd().vectorize(work)
    }
}

pub(crate) type Lanes<D> = i32x16<<D as Dot>::Simd>;

/// Runs `$body` with the fastest [`Dot`] of the CPU's instruction set.
macro_rules! with_dot {
    ($cpu:expr, $dot:ident => $body:expr) => {{
        use $crate::ops::gemm::dot as kinds;
        match $cpu.level() {
            #[cfg(target_arch = "x86_64")]
            fearless_simd::Level::Avx512(simd) => {
                let $dot = kinds::Avx512Vnni(simd);
                $body
            }
            #[cfg(target_arch = "x86_64")]
            fearless_simd::Level::Avx2(simd) if $cpu.isa().wide().is_some() => {
                match kinds::WideDot::<true>::detect(simd) {
                    Some($dot) => $body,
                    None => {
                        let $dot = kinds::WideDot::<false>::detect(simd).expect("the set is wide");
                        $body
                    }
                }
            }
            #[cfg(target_arch = "x86_64")]
            fearless_simd::Level::Avx2(simd) => match kinds::AvxVnni::detect(simd) {
                Some($dot) => $body,
                None => {
                    let $dot = kinds::Widening(simd);
                    $body
                }
            },
            #[cfg(target_arch = "aarch64")]
            fearless_simd::Level::Neon(simd) => match kinds::NeonDot::detect(simd) {
                Some($dot) => $body,
                None => {
                    let $dot = kinds::Widening(simd);
                    $body
                }
            },
            _ => {
                let $dot = kinds::Widening(fearless_simd::Fallback::new());
                $body
            }
        }
    }};
}
pub(crate) use with_dot;

/// `vpmaddwd` and its equals on other processors.
#[derive(Clone, Copy)]
pub(crate) struct Widening<S>(pub(crate) S);

impl<S: Simd> Dot for Widening<S> {
    type Simd = S;
    const OPERANDS: Operands = Operands::Pairs;

    #[inline(always)]
    fn simd(self) -> S {
        self.0
    }

    #[inline(always)]
    fn add(self, sums: i32x16<S>, activations: i32x16<S>, weights: i32x16<S>) -> i32x16<S> {
        sums + activations
            .bitcast::<i16x32<S>>()
            .pairwise_dot_product(weights.bitcast::<i16x32<S>>())
    }
}

#[cfg(target_arch = "x86_64")]
#[derive(Clone, Copy)]
pub(crate) struct Avx512Vnni(pub(crate) Avx512);

#[cfg(target_arch = "x86_64")]
impl Dot for Avx512Vnni {
    type Simd = Avx512;
    const OPERANDS: Operands = Operands::BiasedQuads;
    const ROWS: usize = 12;
    const PANELS: usize = 2;

    #[inline(always)]
    fn simd(self) -> Avx512 {
        self.0
    }

    #[inline(always)]
    fn add(self, sums: Lanes<Self>, activations: Lanes<Self>, weights: Lanes<Self>) -> Lanes<Self> {
        // SAFETY: the AVX-512 level includes VNNI.
        unsafe { _mm512_dpbusd_epi32(sums.into(), activations.into(), weights.into()) }
            .simd_into(self.0)
    }
}

/// Registers of 512 bits where the vector library has only AVX2: Cascade Lake with `VNNI`, and Skylake without.
#[cfg(target_arch = "x86_64")]
#[derive(Clone, Copy)]
pub(crate) struct WideDot<const VNNI: bool>(Avx2);

#[cfg(target_arch = "x86_64")]
impl<const VNNI: bool> WideDot<VNNI> {
    pub(crate) fn detect(simd: Avx2) -> Option<Self> {
        crate::Isa::Avx512Products.wide()?;
        (!VNNI || is_x86_feature_detected!("avx512vnni")).then_some(Self(simd))
    }
}

#[cfg(target_arch = "x86_64")]
impl<const VNNI: bool> Dot for WideDot<VNNI> {
    type Simd = Avx2;
    const OPERANDS: Operands = if VNNI {
        Operands::BiasedQuads
    } else {
        Operands::Pairs
    };
    const ROWS: usize = 12;
    const PANELS: usize = if VNNI { 2 } else { 1 };

    #[inline(always)]
    fn simd(self) -> Avx2 {
        self.0
    }

    #[inline(always)]
    fn add(self, sums: Lanes<Self>, activations: Lanes<Self>, weights: Lanes<Self>) -> Lanes<Self> {
        let sums: __m512i = bytemuck::cast(sums.to_array());
        let a: __m512i = bytemuck::cast(activations.to_array());
        let w: __m512i = bytemuck::cast(weights.to_array());
        // SAFETY: `detect` found these instructions.
        let sums = unsafe {
            match VNNI {
                true => _mm512_dpbusd_epi32(sums, a, w),
                false => _mm512_add_epi32(sums, _mm512_madd_epi16(a, w)),
            }
        };
        i32x16::load_array(self.0, bytemuck::cast(sums))
    }

    #[inline(always)]
    fn enable<R>(self, work: impl FnOnce() -> R) -> R {
        #[target_feature(enable = "avx512bw,bmi1,bmi2,cmpxchg16b,fxsr,lzcnt,movbe,popcnt,xsave")]
        fn plain<R>(work: impl FnOnce() -> R) -> R {
            work()
        }
        #[target_feature(
            enable = "avx512vnni,avx512bw,bmi1,bmi2,cmpxchg16b,fxsr,lzcnt,movbe,popcnt,xsave"
        )]
        fn with_vnni<R>(work: impl FnOnce() -> R) -> R {
            work()
        }
        // SAFETY: `detect` found the parts of AVX-512, and the AVX2 level includes the rest.
        unsafe { if VNNI { with_vnni(work) } else { plain(work) } }
    }
}

#[cfg(target_arch = "x86_64")]
#[derive(Clone, Copy)]
pub(crate) struct AvxVnni(Avx2);

#[cfg(target_arch = "x86_64")]
impl AvxVnni {
    pub(crate) fn detect(simd: Avx2) -> Option<Self> {
        is_x86_feature_detected!("avxvnni").then_some(Self(simd))
    }
}

#[cfg(target_arch = "x86_64")]
impl Dot for AvxVnni {
    type Simd = Avx2;
    const OPERANDS: Operands = Operands::BiasedQuads;

    #[inline(always)]
    fn simd(self) -> Avx2 {
        self.0
    }

    #[inline(always)]
    fn add(self, sums: Lanes<Self>, activations: Lanes<Self>, weights: Lanes<Self>) -> Lanes<Self> {
        let (sums, a, w) = (sums.split(), activations.split(), weights.split());
        // SAFETY: `detect` found AVX-VNNI.
        let halves = unsafe {
            [
                _mm256_dpbusd_avx_epi32(sums.0.into(), a.0.into(), w.0.into()),
                _mm256_dpbusd_avx_epi32(sums.1.into(), a.1.into(), w.1.into()),
            ]
        };
        i32x16::load_array(self.0, bytemuck::cast(halves))
    }

    #[inline(always)]
    fn enable<R>(self, work: impl FnOnce() -> R) -> R {
        #[target_feature(
            enable = "avxvnni,avx2,bmi1,bmi2,cmpxchg16b,f16c,fma,fxsr,lzcnt,movbe,popcnt,xsave"
        )]
        fn with_vnni<R>(work: impl FnOnce() -> R) -> R {
            work()
        }
        // SAFETY: `detect` found AVX-VNNI, and the AVX2 level includes the rest.
        unsafe { with_vnni(work) }
    }
}

#[cfg(target_arch = "aarch64")]
#[derive(Clone, Copy)]
pub(crate) struct NeonDot(fearless_simd::aarch64::Neon);

#[cfg(target_arch = "aarch64")]
impl NeonDot {
    pub(crate) fn detect(simd: fearless_simd::aarch64::Neon) -> Option<Self> {
        std::arch::is_aarch64_feature_detected!("dotprod").then_some(Self(simd))
    }
}

#[cfg(target_arch = "aarch64")]
impl Dot for NeonDot {
    type Simd = fearless_simd::aarch64::Neon;
    const OPERANDS: Operands = Operands::Quads;

    #[inline(always)]
    fn simd(self) -> Self::Simd {
        self.0
    }

    #[inline(always)]
    fn add(self, sums: Lanes<Self>, activations: Lanes<Self>, weights: Lanes<Self>) -> Lanes<Self> {
        use std::arch::aarch64::int32x4_t;

        // The intrinsic for `sdot` is not stable.
        #[inline]
        #[target_feature(enable = "dotprod")]
        fn sdot(mut sums: int32x4_t, activations: int32x4_t, weights: int32x4_t) -> int32x4_t {
            // SAFETY: it reads and writes only the registers named.
            unsafe {
                std::arch::asm!(
                    "sdot {0:v}.4s, {1:v}.16b, {2:v}.16b",
                    inout(vreg) sums, in(vreg) activations, in(vreg) weights,
                    options(pure, nomem, nostack, preserves_flags),
                );
            }
            sums
        }

        let quarters = |lanes: Lanes<Self>| -> [int32x4_t; 4] { bytemuck::cast(lanes.to_array()) };
        let (mut sums, activations, weights) =
            (quarters(sums), quarters(activations), quarters(weights));
        for quarter in 0..4 {
            // SAFETY: `detect` found the dot product.
            sums[quarter] = unsafe { sdot(sums[quarter], activations[quarter], weights[quarter]) };
        }
        i32x16::load_array(self.0, bytemuck::cast(sums))
    }

    #[inline(always)]
    fn enable<R>(self, work: impl FnOnce() -> R) -> R {
        #[target_feature(enable = "neon,dotprod")]
        fn with_dotprod<R>(work: impl FnOnce() -> R) -> R {
            work()
        }
        // SAFETY: `detect` found the dot product.
        unsafe { with_dotprod(work) }
    }
}

/// `vpdpbusd` if `BIASED`, else `sdot`, as their manuals define them.
#[cfg(test)]
#[derive(Clone, Copy)]
pub(crate) struct EmulatedQuads<const BIASED: bool>;

#[cfg(test)]
impl<const BIASED: bool> Dot for EmulatedQuads<BIASED> {
    type Simd = fearless_simd::Fallback;
    const OPERANDS: Operands = if BIASED {
        Operands::BiasedQuads
    } else {
        Operands::Quads
    };
    const ROWS: usize = if BIASED { 12 } else { 6 };
    const PANELS: usize = if BIASED { 2 } else { 1 };

    fn simd(self) -> Self::Simd {
        fearless_simd::Fallback::new()
    }

    fn add(self, sums: Lanes<Self>, activations: Lanes<Self>, weights: Lanes<Self>) -> Lanes<Self> {
        let activation = |byte: u8| {
            if BIASED {
                i32::from(byte)
            } else {
                i32::from(byte as i8)
            }
        };
        i32x16::from_fn(self.simd(), |lane| {
            let bytes = activations[lane]
                .to_le_bytes()
                .into_iter()
                .zip(weights[lane].to_le_bytes());
            bytes.fold(sums[lane], |sum, (a, w)| {
                sum.wrapping_add(activation(a) * i32::from(w as i8))
            })
        })
    }
}
