//! Internal to tokenroof, with no stable API: bare loops that show what the hardware allows.
//!
//! They use the fastest instruction set whatever the [`Cpu`] is set to, and no kernel's loop.

use std::hint::black_box;

use fearless_simd::{Simd, f32x16, i32x16, prelude::*, u8x64};

#[cfg(target_arch = "x86_64")]
use crate::ops::dense_avx512;
use crate::ops::gemm::dot::{Dot, Operands, with_dot};
use crate::simd::memory::{self, CACHE_LINE, LOOKAHEAD};
use crate::{Cpu, isa::vectorized};

type Line = [u8; CACHE_LINE];

/// A way to go through memory. Which is fastest depends on the processor.
#[derive(Clone, Copy, Debug)]
pub struct Walk {
    /// Places that each thread reads from in turn. Some prefetchers run further ahead with several.
    streams: usize,
    prefetch: bool,
}

impl Walk {
    pub const ALL: [Self; 4] = [
        Self {
            streams: 1,
            prefetch: false,
        },
        Self {
            streams: 1,
            prefetch: true,
        },
        Self {
            streams: 2,
            prefetch: false,
        },
        Self {
            streams: 4,
            prefetch: false,
        },
    ];

    /// Visits each of a multiple of four lines.
    #[inline(always)]
    fn over(self, lines: &[Line], mut visit: impl FnMut(usize, &Line)) {
        // Each stream needs a load instruction of its own, for the prefetcher to learn its stride.
        macro_rules! walk {
            ($($stream:literal)*) => {{
                let len = lines.len() / self.streams;
                for at in 0..len {$(
                    let line = &lines[$stream * len + at];
                    if self.prefetch {
                        memory::prefetch(line.as_ptr().wrapping_add(LOOKAHEAD), CACHE_LINE);
                    }
                    visit($stream * len + at, line);
                )*}
            }};
        }
        match self.streams {
            1 => walk!(0),
            2 => walk!(0 1),
            _ => walk!(0 1 2 3),
        }
    }
}

struct Fastest;

impl Fastest {
    fn level(&self) -> fearless_simd::Level {
        fearless_simd::Level::new()
    }

    #[cfg(target_arch = "x86_64")]
    fn isa(&self) -> crate::Isa {
        crate::Isa::supported()[0]
    }
}

/// Buffers must be page-aligned, and a whole number of these long.
pub const PAGE: usize = 4096;

fn task_bytes(cpu: &Cpu, buffer: &[u8]) -> usize {
    assert!((buffer.as_ptr().addr() | buffer.len()).is_multiple_of(PAGE));
    cpu.split(buffer.len() / PAGE, PAGE).rows * PAGE
}

/// Copies `src` to `dst` on all threads: past the cache, or without a walk as `memcpy` does.
pub fn copy(cpu: &Cpu, walk: Option<Walk>, src: &[u8], dst: &mut [u8]) {
    #[inline(always)]
    fn stream(to: &mut Line, from: &Line) {
        #[cfg(target_arch = "x86_64")]
        for piece in 0..4 {
            use std::arch::x86_64::{__m128i, _mm_stream_si128};
            let (to, from) = (
                to.as_mut_ptr().cast::<__m128i>(),
                from.as_ptr().cast::<__m128i>(),
            );
            // SAFETY: a line has four pieces, `task_bytes` checked that `dst` is aligned, and
            // `Cpu::share` fences.
            unsafe { _mm_stream_si128(to.add(piece), from.add(piece).read_unaligned()) };
        }
        #[cfg(not(target_arch = "x86_64"))]
        to.copy_from_slice(from);
    }

    let step = task_bytes(cpu, dst);
    cpu.share(
        cpu.threads(),
        src.chunks(step).zip(dst.chunks_mut(step)),
        |tasks| {
            for (src, dst) in tasks {
                match walk {
                    Some(walk) => walk.over(src.as_chunks().0, |at, line| {
                        stream(&mut dst.as_chunks_mut().0[at], line)
                    }),
                    None => dst.copy_from_slice(src),
                }
            }
        },
    );
}

/// Reads `src` on all threads.
pub fn read(cpu: &Cpu, walk: Walk, src: &[u8]) {
    #[inline(always)]
    fn fold<S: Simd>(simd: S, walk: Walk, src: &[u8]) {
        let mut folded = u8x64::splat(simd, 0);
        walk.over(
            src.as_chunks().0,
            #[inline(always)]
            |_, line| folded ^= u8x64::load_array_ref(simd, line),
        );
        black_box(folded.to_array());
    }

    cpu.share(cpu.threads(), src.chunks(task_bytes(cpu, src)), |tasks| {
        for src in tasks {
            vectorized!(Fastest, simd => fold(simd, walk, src));
        }
    });
}

/// Runs the fastest exact int8 multiply-add on values held in registers, on all threads, for some
/// milliseconds. Returns the number of operations, a multiply-add being two.
pub fn int8_multiply_adds(cpu: &Cpu) -> f64 {
    const ROUNDS: usize = 100_000;
    const TASKS_PER_THREAD: usize = 64;

    #[inline(always)]
    fn spin<D: Dot>(dot: D) {
        let weights = i32x16::load_array(dot.simd(), black_box([3; 16]));
        let mut sums = [weights; 12];
        for (row, sum) in sums.iter_mut().enumerate() {
            *sum = i32x16::load_array(dot.simd(), black_box([row as i32; 16]));
        }
        for _ in 0..ROUNDS {
            // A product takes its own sums as an operand, or the compiler would hoist it.
            for sum in &mut sums[..D::ROWS] {
                *sum = dot.add(*sum, *sum, weights);
            }
        }
        for sum in &sums[..D::ROWS] {
            black_box(sum.to_array());
        }
    }

    fn run<D: Dot>(cpu: &Cpu, dot: D) -> f64 {
        let task_count = cpu.threads() * TASKS_PER_THREAD;
        cpu.share(cpu.threads(), 0..task_count, |tasks| {
            for _ in tasks {
                dot.enable(
                    #[inline(always)]
                    || spin(dot),
                );
            }
        });
        let products = if D::OPERANDS == Operands::Pairs {
            2 * 16
        } else {
            4 * 16
        };
        2.0 * (task_count * ROUNDS) as f64 * (D::ROWS * products) as f64
    }

    with_dot!(Fastest, dot => run(cpu, dot))
}

/// Like [`int8_multiply_adds`], in `f32`.
pub fn float_multiply_adds(cpu: &Cpu) -> f64 {
    const ROUNDS: usize = 50_000;
    const TASKS_PER_THREAD: usize = 64;

    /// Enough independent sums to keep every unit busy, and few enough to stay in registers.
    const SUMS: usize = 6;

    #[cfg(target_arch = "x86_64")]
    if Fastest.isa().wide().is_some() {
        return wide_multiply_adds::<false>(cpu);
    }

    #[inline(always)]
    fn spin<S: Simd>(simd: S) {
        let factor = f32x16::splat(simd, black_box(0.5));
        let mut sums = [factor; SUMS];
        for sum in &mut sums {
            *sum = f32x16::load_array(simd, black_box([1.0; 16]));
        }
        for _ in 0..ROUNDS {
            for sum in &mut sums {
                *sum = sum.mul_add(factor, factor);
            }
        }
        for sum in sums {
            black_box(sum.to_array());
        }
    }

    let task_count = cpu.threads() * TASKS_PER_THREAD;
    cpu.share(cpu.threads(), 0..task_count, |tasks| {
        for _ in tasks {
            vectorized!(Fastest, simd => spin(simd));
        }
    });
    2.0 * (task_count * ROUNDS) as f64 * (16 * SUMS) as f64
}

/// Like [`float_multiply_adds`], with the fastest instruction for `bf16` operands.
pub fn bfloat16_multiply_adds(cpu: &Cpu) -> f64 {
    #[cfg(target_arch = "x86_64")]
    if *dense_avx512::MULTIPLIES_PAIRS {
        return wide_multiply_adds::<true>(cpu);
    }
    float_multiply_adds(cpu)
}

/// With AVX-512: of `f32` values, or with `PAIRS` of two `bf16` values a lane.
#[cfg(target_arch = "x86_64")]
fn wide_multiply_adds<const PAIRS: bool>(cpu: &Cpu) -> f64 {
    use std::arch::x86_64::{_mm512_fmadd_ps, _mm512_setzero_ps};

    const ROUNDS: usize = 25_000;
    const SUMS: usize = 24;

    #[target_feature(enable = "avx512f")]
    unsafe fn spin<const PAIRS: bool>() {
        let (factor, mut sums) = black_box((_mm512_setzero_ps(), [_mm512_setzero_ps(); SUMS]));
        for _ in 0..ROUNDS {
            for sum in &mut sums {
                *sum = match PAIRS {
                    // SAFETY: the caller has found BF16.
                    true => unsafe { dense_avx512::add_pairs(*sum, factor, factor) },
                    false => _mm512_fmadd_ps(factor, factor, *sum),
                };
            }
        }
        black_box(sums);
    }

    assert!(Fastest.isa().wide().is_some() && (!PAIRS || *dense_avx512::MULTIPLIES_PAIRS));
    let task_count = cpu.threads() * 64;
    // SAFETY: the instructions were found just above.
    let spin = |_| unsafe { spin::<PAIRS>() };
    cpu.share(cpu.threads(), 0..task_count, |tasks| tasks.for_each(spin));
    let lanes = if PAIRS { 32 } else { 16 };
    2.0 * (task_count * ROUNDS) as f64 * (lanes * SUMS) as f64
}

/// For each type, whether the processor multiplies it with a faster instruction than the loops here use.
#[derive(Clone, Copy, Debug, Default)]
pub struct Unmeasured {
    pub int8: bool,
    pub bfloat16: bool,
    pub float16: bool,
    pub float32: bool,
}

impl Unmeasured {
    #[cfg(target_arch = "x86_64")]
    pub fn here() -> Self {
        use std::arch::x86_64::{__cpuid, __cpuid_count};

        // The standard library cannot detect AMX yet.
        let tiles = if __cpuid(0).eax >= 7 {
            __cpuid_count(7, 0).edx
        } else {
            0
        };
        let (amx_bf16, amx_int8) = (tiles >> 22 & 1 == 1, tiles >> 25 & 1 == 1);
        Self {
            int8: amx_int8,
            bfloat16: amx_bf16,
            float16: is_x86_feature_detected!("avx512fp16"),
            float32: false,
        }
    }

    #[cfg(target_arch = "aarch64")]
    pub fn here() -> Self {
        use std::arch::is_aarch64_feature_detected as has;

        // Apple's processors have matrix units that only its own libraries reach.
        let float32 = cfg!(target_vendor = "apple");
        Self {
            int8: has!("i8mm"),
            bfloat16: float32 || has!("bf16"),
            float16: float32 || has!("fp16"),
            float32,
        }
    }

    #[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
    pub fn here() -> Self {
        Self::default()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A loop that skipped lines would report a bandwidth that the machine does not have.
    #[test]
    fn every_walk_visits_every_line_once() {
        for walk in Walk::ALL {
            let mut visits = [0; 192];
            walk.over(&[[0; CACHE_LINE]; 192], |at, _| visits[at] += 1);
            assert_eq!(visits, [1; 192]);
        }
    }
}
