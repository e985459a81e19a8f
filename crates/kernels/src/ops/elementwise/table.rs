//! Long runs of `bf16` on AVX2, where every other block is looked up in a table.
//!
//! Arithmetic and lookups are each slower than memory, but use different units of a core. The table
//! is filled by the same arithmetic, so a result does not depend on which way it came.

use std::arch::asm;
use std::arch::x86_64::{__m128i, __m256i, _mm_stream_si128, _mm256_stream_si256};
use std::hint::black_box;

use bytemuck::{cast, cast_slice_mut};
use fearless_simd::{Avx2, Simd};
use half::bf16;

use super::Function;
use crate::Cpu;
use crate::simd::BLOCK;
use crate::simd::float::Convert;
use crate::simd::memory::{self, CACHE_LINE, LOOKAHEAD, Store};

/// With fewer elements, a table's lines would be too cold to repay fetching them.
pub(super) const FEWEST_ELEMENTS: usize = 256 << 10;
const VALUES: usize = 1 << 16;

/// A function's result for each value, by its bits, and one spare. Values of like size share few
/// enough lines to stay in a core's first cache, which those of `f16` would not.
pub(super) struct Table(Box<[u16; VALUES + 1]>);

impl Table {
    pub(super) fn of<F: Function>(cpu: &Cpu) -> &'static Self {
        F::table().get_or_init(|| {
            let inputs: Vec<_> = (0..=u16::MAX).map(bf16::from_bits).collect();
            let mut results = vec![0; VALUES + 1];
            cpu.compute::<bf16, F>(
                &inputs,
                cast_slice_mut(&mut results[..VALUES]),
                Store::Cached,
            );
            Self(results.try_into().expect("it was made this long"))
        })
    }

    /// Only for use inside `Cpu::share`, since it streams.
    pub(super) fn apply<F: Function>(&self, simd: Avx2, src: &[bf16], dst: &mut [bf16]) {
        let head = dst.as_ptr().align_offset(CACHE_LINE).min(src.len());
        let (from, to) = (&src[head..], &mut dst[head..]);
        let end = head
            + simd.vectorize(
                #[inline(always)]
                || self.stream_pairs::<F>(simd, from, to),
            );
        for ends in [0..head, end..src.len()] {
            for (to, from) in dst[ends.clone()].iter_mut().zip(&src[ends]) {
                *to = self.at(*from);
            }
        }
    }

    /// Does all but the last pairs of blocks, and counts their elements.
    #[inline(always)]
    fn stream_pairs<F: Function>(&self, simd: Avx2, src: &[bf16], dst: &mut [bf16]) -> usize {
        let src = src.as_chunks::<BLOCK>().0.as_chunks::<2>().0;
        let Some([first, _]) = src.first() else {
            return 0;
        };
        assert!(dst.as_ptr().addr().is_multiple_of(CACHE_LINE));
        let dst = dst.as_chunks_mut::<BLOCK>().0.as_chunks_mut::<2>().0;
        let mut reduced = black_box(F::reduce::<_, bf16>(simd, *first));
        for (([computed, looked_up], [ahead, _]), to) in src.iter().zip(&src[1..]).zip(dst) {
            memory::prefetch(
                computed.as_ptr().wrapping_byte_add(LOOKAHEAD),
                2 * CACHE_LINE,
            );
            // The two kinds of work alternate, so that the processor always has both in sight.
            let first = self.quarter(simd, looked_up, 0);
            let next = F::reduce::<_, bf16>(simd, *ahead);
            let (second, third) = (
                self.quarter(simd, looked_up, 1),
                self.quarter(simd, looked_up, 2),
            );
            let mut halves: [__m256i; 2] = cast(bf16::pack_approximation(F::finish::<_, bf16>(
                *computed, reduced,
            )));
            let quarters = [first, second, third, self.quarter(simd, looked_up, 3)];
            if !F::covers(simd, *computed) {
                halves = self.outlying(computed);
            }
            reduced = next;
            // SAFETY: each block is an aligned line, and `Cpu::share` fences.
            unsafe {
                for (at, half) in halves.into_iter().enumerate() {
                    _mm256_stream_si256(to[0].as_mut_ptr().cast::<__m256i>().add(at), half);
                }
                for (at, quarter) in quarters.into_iter().enumerate() {
                    _mm_stream_si128(to[1].as_mut_ptr().cast::<__m128i>().add(at), quarter);
                }
            }
        }
        (src.len() - 1) * 2 * BLOCK
    }

    fn at(&self, value: bf16) -> bf16 {
        bf16::from_bits(self.0[usize::from(value.to_bits())])
    }

    #[cold]
    fn outlying(&self, block: &[bf16; BLOCK]) -> [__m256i; 2] {
        cast(block.map(|value| self.at(value)))
    }

    /// The compiler would load each index by itself, and loads are what limits this.
    #[inline(always)]
    fn quarter(&self, _: Avx2, block: &[bf16; BLOCK], number: usize) -> __m128i {
        let results;
        // SAFETY: the processor has AVX. It reads eight values, and at most two entries from each
        // one's place, for which the table has a spare.
        unsafe {
            asm!(
                "mov {low:e}, [{values}]",
                "mov {high:e}, [{values} + 8]",
                "movzx {even:e}, {low:x}",
                "shr {low:e}, 16",
                "vmovd {first}, dword ptr [{table} + 2 * {even}]",
                "movzx {even:e}, {high:x}",
                "shr {high:e}, 16",
                "vmovd {second}, dword ptr [{table} + 2 * {even}]",
                "vpinsrw {first}, {first}, word ptr [{table} + 2 * {low}], 1",
                "vpinsrw {second}, {second}, word ptr [{table} + 2 * {high}], 1",
                "mov {low:e}, [{values} + 4]",
                "mov {high:e}, [{values} + 12]",
                "movzx {even:e}, {low:x}",
                "shr {low:e}, 16",
                "vpinsrw {first}, {first}, word ptr [{table} + 2 * {even}], 2",
                "movzx {even:e}, {high:x}",
                "shr {high:e}, 16",
                "vpinsrw {second}, {second}, word ptr [{table} + 2 * {even}], 2",
                "vpinsrw {first}, {first}, word ptr [{table} + 2 * {low}], 3",
                "vpinsrw {second}, {second}, word ptr [{table} + 2 * {high}], 3",
                "vpunpcklqdq {first}, {first}, {second}",
                values = in(reg) block.as_chunks::<8>().0[number].as_ptr(),
                table = in(reg) self.0.as_ptr(),
                low = out(reg) _,
                high = out(reg) _,
                even = out(reg) _,
                first = out(xmm_reg) results,
                second = out(xmm_reg) _,
                options(nostack, readonly),
            );
        }
        results
    }
}
