//! Prefetching and non-temporal stores, without which no kernel reaches memory's speed.

#[cfg(target_arch = "x86_64")]
use std::arch::x86_64::*;

use bytemuck::Pod;
use fearless_simd::Simd;

pub(crate) const CACHE_LINE: usize = 64;
/// How far ahead of a sequential read to prefetch, in bytes.
pub(crate) const LOOKAHEAD: usize = 2048;
/// An output this large would not stay in a core's own cache anyway.
const STREAM_FROM_BYTES: usize = 512 << 10;
/// The size and alignment of a non-temporal store. Allocators give at least this much.
const PIECE: usize = 16;
/// The same for the narrowest one worth using.
const WORD: usize = 8;

/// Asks for the cache lines of `bytes` bytes from `start`, which may be any address.
#[inline(always)]
pub(crate) fn prefetch<T>(start: *const T, bytes: usize) {
    let mut offset = 0;
    while offset < bytes {
        prefetch_line(start.cast::<i8>().wrapping_add(offset));
        offset += CACHE_LINE;
    }
}

#[inline(always)]
fn prefetch_line(address: *const i8) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch never faults, and every x86-64 processor has it.
    unsafe {
        _mm_prefetch::<_MM_HINT_T0>(address);
    }
    #[cfg(target_arch = "aarch64")]
    // SAFETY: a prefetch never faults, and changes no register or memory.
    unsafe {
        std::arch::asm!("prfm pldl1keep, [{}]", in(reg) address, options(nostack, readonly, preserves_flags));
    }
    let _ = address;
}

/// Whether the processor by itself prefetches for a load whose stride spans pages. AMD's do, and
/// keep more lines on their way than they can for prefetch instructions, which only hinder them.
pub(crate) fn follows_long_strides() -> bool {
    crate::isa::is_amd()
}

/// `padding` with its first elements replaced by `values`.
#[inline(always)]
#[cfg_attr(not(target_arch = "x86_64"), expect(unused_variables))]
pub(crate) fn read_padded<S: Simd, T: Pod, const N: usize>(
    simd: S,
    values: &[T],
    mut padding: [T; N],
) -> [T; N] {
    // A vector read of what a copy has just written waits for every earlier store to finish.
    #[cfg(target_arch = "x86_64")]
    if simd.level().as_avx2().is_some()
        && size_of_val(values).is_multiple_of(4)
        && size_of::<[T; N]>().is_multiple_of(32)
    {
        let words = (size_of_val(values) / 4) as i32;
        for piece in 0..size_of::<[T; N]>() / 32 {
            // SAFETY: the level includes AVX2, a masked load touches only the words within
            // `values` and needs no alignment, and `padding` holds the piece.
            unsafe {
                let target = padding.as_mut_ptr().cast::<__m256i>().add(piece);
                let places = _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7);
                let within =
                    _mm256_cmpgt_epi32(_mm256_set1_epi32(words - 8 * piece as i32), places);
                let loaded = _mm256_maskload_epi32(
                    values.as_ptr().cast::<i32>().wrapping_add(8 * piece),
                    within,
                );
                target.write_unaligned(_mm256_or_si256(
                    loaded,
                    _mm256_andnot_si256(within, target.read_unaligned()),
                ));
            }
        }
        return padding;
    }
    padding[..values.len()].copy_from_slice(values);
    padding
}

/// How an output is written.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Store {
    Cached,
    /// Past the cache, which spares reading each line before it is overwritten. Arm cores do
    /// that by themselves. Only for use inside `Cpu::share`, on memory written once there.
    Streaming,
}

impl Store {
    /// For an output that is written in runs which start and end at multiples of `grains` elements.
    pub(crate) fn for_output<T>(output: &[T], grains: &[usize]) -> Self {
        // A line written partly each way is slower than either.
        let aligned = output.as_ptr().addr().is_multiple_of(WORD)
            && grains
                .iter()
                .all(|grain| grain.wrapping_mul(size_of::<T>()).is_multiple_of(WORD));
        if aligned {
            Self::for_bytes(size_of_val(output))
        } else {
            Self::Cached
        }
    }

    pub(crate) fn for_bytes(bytes: usize) -> Self {
        if bytes >= STREAM_FROM_BYTES {
            Self::Streaming
        } else {
            Self::Cached
        }
    }

    /// The low bits of some addresses and sizes together, or one that rules streaming out.
    #[inline(always)]
    fn misalignment(self, bits: usize) -> usize {
        bits | usize::from(self == Self::Cached)
    }

    #[inline(always)]
    pub(crate) fn write<T: Pod>(self, to: &mut [T], from: &[T]) {
        // SAFETY: the bits are those of `to`.
        unsafe {
            write_at(
                self.misalignment(to.as_ptr().addr() | size_of_val(to)),
                to,
                from,
            )
        };
    }

    /// `write` to one of `blocks`, for values that are in registers, with wider stores where they are
    /// aligned. The first block's address decides that, so a loop over them need check only once.
    #[inline(always)]
    #[cfg_attr(not(target_arch = "x86_64"), expect(unused_variables))]
    pub(crate) fn write_block<S: Simd, T: Pod, const N: usize>(
        self,
        simd: S,
        blocks: &mut [[T; N]],
        index: usize,
        from: &[T; N],
    ) {
        let misalignment = self.misalignment(blocks.as_ptr().addr() | size_of::<[T; N]>());
        let to = &mut blocks[index];
        #[cfg(target_arch = "x86_64")]
        if simd.level().as_avx2().is_some() && misalignment.is_multiple_of(2 * PIECE) {
            let (source, target) = (
                from.as_ptr().cast::<__m256i>(),
                to.as_mut_ptr().cast::<__m256i>(),
            );
            for piece in 0..size_of_val(to) / (2 * PIECE) {
                // SAFETY: as in `write_at`, and the level includes AVX.
                unsafe {
                    _mm256_stream_si256(target.add(piece), source.add(piece).read_unaligned())
                };
            }
            return;
        }
        // SAFETY: `to` is a whole number of blocks from the first, and the bits are those of both.
        unsafe { write_at(misalignment, to, from) };
    }

    /// Copies a run of any length and alignment, while prefetching as much from `upcoming`.
    #[inline(always)]
    pub(crate) fn copy<T: Pod>(self, to: &mut [T], from: &[T], upcoming: *const T) {
        let (to, from): (&mut [u8], &[u8]) =
            (bytemuck::cast_slice_mut(to), bytemuck::cast_slice(from));
        let head = to.as_ptr().align_offset(CACHE_LINE).min(to.len());
        let (to_head, to_body) = to.split_at_mut(head);
        let (to_lines, to_tail) = to_body.as_chunks_mut::<CACHE_LINE>();
        let (from_lines, from_tail) = from[head..].as_chunks::<CACHE_LINE>();
        if head > 0 {
            self.write(to_head, &from[..head]);
        }
        let mut upcoming = upcoming.cast::<i8>();
        for (to_line, from_line) in to_lines.iter_mut().zip(from_lines) {
            prefetch_line(upcoming);
            upcoming = upcoming.wrapping_add(CACHE_LINE);
            self.write(to_line, from_line);
        }
        prefetch(upcoming, head + to_tail.len());
        if !to_tail.is_empty() {
            self.write(to_tail, from_tail);
        }
    }
}

/// Streams where `misalignment` allows.
///
/// # Safety
/// A power of two that divides `misalignment` must divide the address and the size of `to`.
#[inline(always)]
#[cfg_attr(not(target_arch = "x86_64"), expect(unused_variables))]
unsafe fn write_at<T: Pod>(misalignment: usize, to: &mut [T], from: &[T]) {
    assert_eq!(to.len(), from.len());
    #[cfg(target_arch = "x86_64")]
    if misalignment.is_multiple_of(PIECE) {
        let (source, target) = (
            from.as_ptr().cast::<__m128i>(),
            to.as_mut_ptr().cast::<__m128i>(),
        );
        for piece in 0..size_of_val(to) / PIECE {
            // SAFETY: both slices hold the piece, and `to` is aligned. `Cpu::share` fences
            // before this memory is used again.
            unsafe { _mm_stream_si128(target.add(piece), source.add(piece).read_unaligned()) };
        }
        return;
    }
    #[cfg(target_arch = "x86_64")]
    if misalignment.is_multiple_of(WORD) {
        let (source, target) = (from.as_ptr().cast::<i64>(), to.as_mut_ptr().cast::<i64>());
        for word in 0..size_of_val(to) / WORD {
            // SAFETY: as above.
            unsafe { _mm_stream_si64(target.add(word), source.add(word).read_unaligned()) };
        }
        return;
    }
    to.copy_from_slice(from);
}

/// [`Store::Streaming`] of a block, for a loop that has no room for checks.
///
/// # Safety
/// `to` must have room for `from`, and be aligned to 32 bytes.
#[inline(always)]
pub(crate) unsafe fn stream_aligned<S: Simd, T: Pod, const N: usize>(
    simd: S,
    to: *mut T,
    from: &[T; N],
) {
    // SAFETY: the caller vouches for both.
    unsafe {
        std::hint::assert_unchecked(to.addr().is_multiple_of(2 * PIECE));
        Store::Streaming.write_block(simd, std::slice::from_mut(&mut *to.cast()), 0, from);
    }
}

/// Orders this thread's non-temporal stores before whatever it does next, even in a panic.
pub(crate) struct FenceOnDrop;

impl Drop for FenceOnDrop {
    fn drop(&mut self) {
        #[cfg(target_arch = "x86_64")]
        // SAFETY: every x86-64 processor has this instruction.
        unsafe {
            _mm_sfence();
        }
    }
}
