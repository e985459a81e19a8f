//! Internal to tokenroof, with no stable API: bare loops that show what the hardware allows.
//!
//! They use the fastest instruction set whatever the [`Cpu`] is set to, and no kernel's loop.

use std::hint::black_box;

use fearless_simd::{Simd, i32x16, prelude::*, u8x64};

use crate::ops::gemm::dot::{Dot, Operands, with_dot};
use crate::simd::memory::{self, CACHE_LINE, LOOKAHEAD, Store};
use crate::{Cpu, isa::vectorized};

/// A way to move memory. Which is fastest depends on the processor.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CopyLoop {
    Library,
    Streaming,
    StreamingWithPrefetch,
}

impl CopyLoop {
    pub const ALL: [Self; 3] = [Self::Library, Self::Streaming, Self::StreamingWithPrefetch];
}

struct Fastest;

impl Fastest {
    fn level(&self) -> fearless_simd::Level {
        fearless_simd::Level::new()
    }
}

fn task_bytes(cpu: &Cpu, bytes: usize) -> usize {
    cpu.split(bytes.div_ceil(CACHE_LINE), CACHE_LINE).rows * CACHE_LINE
}

/// Copies whole cache lines from `src` to `dst` on all threads.
pub fn copy(cpu: &Cpu, how: CopyLoop, src: &[u8], dst: &mut [u8]) {
    let step = task_bytes(cpu, src.len());
    cpu.share(
        cpu.threads(),
        src.chunks(step).zip(dst.chunks_mut(step)),
        |tasks| {
            for (src, dst) in tasks {
                if how == CopyLoop::Library {
                    dst.copy_from_slice(src);
                    continue;
                }
                for (from, to) in src
                    .as_chunks::<CACHE_LINE>()
                    .0
                    .iter()
                    .zip(dst.as_chunks_mut::<CACHE_LINE>().0)
                {
                    if how == CopyLoop::StreamingWithPrefetch {
                        memory::prefetch(from.as_ptr().wrapping_add(LOOKAHEAD), CACHE_LINE);
                    }
                    Store::Streaming.write(to, from);
                }
            }
        },
    );
}

/// Reads every whole cache line of `src` on all threads.
pub fn read(cpu: &Cpu, prefetch: bool, src: &[u8]) {
    #[inline(always)]
    fn fold<S: Simd>(simd: S, prefetch: bool, src: &[u8]) {
        let mut folded = u8x64::splat(simd, 0);
        for line in src.as_chunks().0 {
            if prefetch {
                memory::prefetch(line.as_ptr().wrapping_add(LOOKAHEAD), CACHE_LINE);
            }
            folded ^= u8x64::load_array_ref(simd, line);
        }
        black_box(folded.to_array());
    }

    cpu.share(
        cpu.threads(),
        src.chunks(task_bytes(cpu, src.len())),
        |tasks| {
            for src in tasks {
                vectorized!(Fastest, simd => fold(simd, prefetch, src));
            }
        },
    );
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
