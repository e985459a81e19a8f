//! The float product of many rows with AVX-512.
//!
//! It works on 32-bit words, each an `f32` or two `bf16` values that follow each other in depth.
//! The right operand is packed into panels, and the left is read where it lies.

use std::arch::x86_64::*;
use std::marker::PhantomData;
use std::sync::LazyLock;

use crate::isa::{Wide, is_amd};
use crate::simd::memory::{self, CACHE_LINE};

const LANES: usize = 16;
/// A tile's sums fill 24 of the 32 registers, and it loads ten operands for 24 products.
const TILE_ROWS: usize = 6;
const TILE_VECTORS: usize = 4;
const PANEL: usize = TILE_VECTORS * LANES;
/// While a row of the right operand is packed, the one this much further down is prefetched.
const ROWS_AHEAD: usize = 8;

/// Whether `vdpbf16ps` exists and beats widening. Intel's cores run it slower than two multiply-adds.
pub(crate) static MULTIPLIES_PAIRS: LazyLock<bool> =
    LazyLock::new(|| is_x86_feature_detected!("avx512bf16") && is_amd());

/// Adds the products of each lane's two `bf16` values, taking subnormal numbers as zero.
///
/// # Safety
/// The processor must have AVX-512 with BF16.
#[inline]
#[target_feature(enable = "avx512f")]
pub(crate) unsafe fn add_pairs(mut sums: __m512, a: __m512, b: __m512) -> __m512 {
    // SAFETY: it reads and writes only the registers named. An intrinsic would need a second copy of each caller.
    unsafe {
        std::arch::asm!(
            "vdpbf16ps {0}, {1}, {2}", inout(zmm_reg) sums, in(zmm_reg) a, in(zmm_reg) b,
            options(pure, nomem, nostack, preserves_flags),
        );
    }
    sums
}

/// Part of a row-major matrix, in bytes.
#[derive(Clone, Copy)]
pub(super) struct Operand<'a> {
    start: *const u8,
    rows: usize,
    row_bytes: usize,
    stride: usize,
    values: PhantomData<&'a [u8]>,
}

impl<'a> Operand<'a> {
    pub(super) fn new<E: bytemuck::Pod>(
        values: &'a [E],
        rows: usize,
        columns: usize,
        stride: usize,
    ) -> Self {
        assert!(rows > 0 && columns <= stride && (rows - 1) * stride + columns <= values.len());
        Self {
            start: values.as_ptr().cast(),
            rows,
            row_bytes: columns * size_of::<E>(),
            stride: stride * size_of::<E>(),
            values: PhantomData,
        }
    }

    fn at(self, row: usize, byte: usize) -> *const u8 {
        self.start.wrapping_add(row * self.stride + byte)
    }

    /// Up to a line of a row, and zeros where the matrix has none.
    #[inline]
    #[target_feature(enable = "avx512f,avx512bw")]
    fn line(self, row: usize, byte: usize) -> __m512i {
        let len = if row < self.rows {
            self.row_bytes.saturating_sub(byte)
        } else {
            0
        };
        let mask = if len < CACHE_LINE {
            (1 << len) - 1
        } else {
            u64::MAX
        };
        // SAFETY: the mask has only bytes of the row, which `new` found in the slice.
        unsafe { _mm512_maskz_loadu_epi8(mask, self.at(row, byte).cast()) }
    }
}

/// One word of depth, for a panel's columns.
type Level = [__m512i; TILE_VECTORS];

/// `sums += a * b`, or `a * bᵀ` if `transposed`. With `PAIRS` both are `bf16`, of an even depth.
pub(super) fn add_product<const PAIRS: bool>(
    _: Wide,
    a: Operand,
    b: Operand,
    transposed: bool,
    sums: &mut [f32],
) {
    thread_local!(static PANELS: std::cell::Cell<Vec<Level>> = const { std::cell::Cell::new(Vec::new()) });
    let (words, width) = (a.row_bytes / 4, sums.len() / a.rows);
    assert!(
        words * 4 == a.row_bytes && width * a.rows == sums.len() && (!PAIRS || *MULTIPLIES_PAIRS)
    );
    let mut room = PANELS.take();
    let len = width.div_ceil(PANEL) * words;
    room.resize(room.len().max(len), bytemuck::Zeroable::zeroed());
    let panels = &mut room[..len];
    // SAFETY: the token proves AVX-512, and pairs were checked above.
    unsafe {
        match transposed {
            true => pack_columns(b, words, panels),
            false => pack_rows::<PAIRS>(b, words, panels),
        }
        for first in (0..a.rows).step_by(TILE_ROWS) {
            let rows = &mut sums[first * width..(first + TILE_ROWS).min(a.rows) * width];
            let count = panels.len() / words;
            for (number, panel) in panels.chunks_exact(words).enumerate() {
                // Each panel's turn fetches its share of the next tile's rows.
                for row in (number..TILE_ROWS).step_by(count) {
                    memory::prefetch(a.at(first + TILE_ROWS + row, 0), a.row_bytes);
                }
                tile::<PAIRS>(a, first, panel, rows, width, number * PANEL);
            }
        }
    }
    PANELS.set(room);
}

/// `b` has a row for each depth.
#[target_feature(enable = "avx512f,avx512bw")]
fn pack_rows<const PAIRS: bool>(b: Operand, words: usize, panels: &mut [Level]) {
    for word in 0..words {
        let row = if PAIRS { 2 * word } else { word };
        for ahead in row + ROWS_AHEAD..=row + ROWS_AHEAD + usize::from(PAIRS) {
            memory::prefetch(b.at(ahead, 0), b.row_bytes);
        }
        for (number, panel) in panels.chunks_exact_mut(words).enumerate() {
            for (part, vector) in panel[word].iter_mut().enumerate() {
                let column = number * PANEL + part * LANES;
                let widened =
                    |row| _mm512_cvtepu16_epi32(_mm512_castsi512_si256(b.line(row, 2 * column)));
                *vector = match PAIRS {
                    true => {
                        _mm512_or_si512(widened(row), _mm512_slli_epi32::<16>(widened(row + 1)))
                    }
                    false => b.line(row, 4 * column),
                };
            }
        }
    }
}

/// `b` has a row for each column of the product.
#[target_feature(enable = "avx512f,avx512bw")]
fn pack_columns(b: Operand, words: usize, panels: &mut [Level]) {
    let low = _mm512_setr_epi32(0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23);
    let high = _mm512_add_epi32(low, _mm512_set1_epi32(8));
    for (number, panel) in panels.chunks_exact_mut(words).enumerate() {
        for part in 0..TILE_VECTORS {
            let first = number * PANEL + part * LANES;
            for (block, levels) in panel.chunks_mut(LANES).enumerate() {
                let mut square = [low; LANES];
                for (row, line) in square.iter_mut().enumerate() {
                    memory::prefetch(b.at(first + LANES + row, block * CACHE_LINE), CACHE_LINE);
                    *line = b.line(first + row, block * CACHE_LINE);
                }
                // Four perfect shuffles transpose sixteen vectors.
                for _ in 0..4 {
                    let before = square;
                    for at in 0..LANES / 2 {
                        let (upper, lower) = (before[at], before[at + LANES / 2]);
                        square[2 * at] = _mm512_permutex2var_epi32(upper, low, lower);
                        square[2 * at + 1] = _mm512_permutex2var_epi32(upper, high, lower);
                    }
                }
                for (level, vector) in levels.iter_mut().zip(square) {
                    level[part] = vector;
                }
            }
        }
    }
}

/// Adds a panel's products to `sums`, which has the tile's rows, from `column` on.
///
/// # Safety
/// The panel has as many words as a row of `a`, and with `PAIRS` the processor has BF16.
#[target_feature(enable = "avx512f")]
unsafe fn tile<const PAIRS: bool>(
    a: Operand,
    first: usize,
    panel: &[Level],
    sums: &mut [f32],
    width: usize,
    column: usize,
) {
    let mut lefts = [a.start; TILE_ROWS];
    for (row, left) in lefts.iter_mut().enumerate() {
        // A short tile repeats its last row.
        *left = a.at((first + row).min(a.rows - 1), 0);
        memory::prefetch(
            sums.as_ptr()
                .wrapping_add(row * width + column)
                .cast::<u8>(),
            4 * PANEL,
        );
    }
    let mut tile = [[_mm512_setzero_ps(); TILE_VECTORS]; TILE_ROWS];
    for (word, level) in panel.iter().enumerate() {
        for (left, row) in lefts.iter().zip(&mut tile) {
            // SAFETY: the row has this word.
            let left = _mm512_set1_ps(unsafe { left.cast::<f32>().add(word).read_unaligned() });
            for (sum, &right) in row.iter_mut().zip(level) {
                let right = _mm512_castsi512_ps(right);
                *sum = match PAIRS {
                    // SAFETY: the caller vouches for BF16.
                    true => unsafe { add_pairs(*sum, left, right) },
                    false => _mm512_fmadd_ps(left, right, *sum),
                };
            }
        }
    }
    for (row, vectors) in tile.into_iter().enumerate() {
        let Some(sums) = sums.get_mut(row * width + column..(row + 1) * width) else {
            return;
        };
        for (part, vector) in vectors.into_iter().enumerate() {
            let len = sums.len().saturating_sub(part * LANES).min(LANES);
            let (mask, place) = (
                ((1_u32 << len) - 1) as u16,
                sums.as_mut_ptr().wrapping_add(part * LANES),
            );
            // SAFETY: the mask has only elements of `sums`.
            unsafe {
                _mm512_mask_storeu_ps(
                    place,
                    mask,
                    _mm512_add_ps(_mm512_maskz_loadu_ps(mask, place), vector),
                )
            };
        }
    }
}
