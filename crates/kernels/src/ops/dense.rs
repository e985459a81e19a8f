//! One thread's float matrix product, which `matmul` and attention are built from.
//!
//! Products of many rows go to our AVX-512 loops, or to the `matrixmultiply` crate. Both pack first, which
//! with few rows costs more than the product, so those read the right operand where it lies.

use std::any::TypeId;
use std::cell::Cell;
use std::ops::Range;

use fearless_simd::{Simd, f32x16, prelude::*};

#[cfg(target_arch = "x86_64")]
use super::dense_avx512;
use crate::Cpu;
use crate::cpu::ranges;
use crate::isa::vectorized;
use crate::simd::float::Convert;
use crate::simd::memory::{LOOKAHEAD, Store};
use crate::simd::{Block, Element, Span, each_span};

pub(super) const FEW_ROWS: usize = 16;
/// About as many multiply-adds take as long as moving one byte.
pub(super) const PRODUCTS_PER_BYTE: usize = 2;
/// Rows of the right operand that stay in the cache while each few left rows use them.
/// They are read side by side, which memory serves faster than one stream.
const BAND: usize = 4;
/// How far ahead in each of them to prefetch, in bytes.
const AHEAD: usize = 768;

/// Part of a row-major matrix. It has at least one element.
#[derive(Clone, Copy)]
pub(super) struct Matrix<'a, E> {
    values: &'a [E],
    rows: usize,
    columns: usize,
    stride: usize,
}

impl<'a, E: Element> Matrix<'a, E> {
    pub(super) fn new(values: &'a [E], columns: usize) -> Self {
        Self {
            values,
            rows: values.len() / columns,
            columns,
            stride: columns,
        }
    }

    pub(super) fn part(self, rows: Range<usize>, columns: Range<usize>) -> Self {
        assert!(rows.end <= self.rows && columns.end <= self.columns);
        Self {
            values: &self.values[rows.start * self.stride + columns.start..],
            rows: rows.len(),
            columns: columns.len(),
            stride: self.stride,
        }
    }

    #[inline(always)]
    fn row(self, row: usize) -> &'a [E] {
        &self.values[row * self.stride..][..self.columns]
    }

    /// The band's rows. A short band repeats its last.
    #[inline(always)]
    fn band(self, band: &Range<usize>) -> [&'a [E]; BAND] {
        let mut rows = [self.row(band.start); BAND];
        for (at, row) in rows.iter_mut().enumerate() {
            *row = self.row((band.start + at).min(band.end - 1));
        }
        rows
    }

    /// How far from `span` of a band's row to prefetch: further along it, and then in the next band.
    #[inline(always)]
    fn ahead_of(self, span: Span) -> usize {
        let ahead = (AHEAD / size_of::<E>()).min(self.columns);
        if span.start() + ahead < self.columns {
            ahead
        } else {
            ahead + BAND * self.stride - self.columns
        }
    }

    #[cfg(target_arch = "x86_64")]
    fn operand(self) -> dense_avx512::Operand<'a> {
        dense_avx512::Operand::new(self.values, self.rows, self.columns, self.stride)
    }

    /// Itself if it is `f32`, else a copy in `room`.
    pub(super) fn widened(self, cpu: &Cpu, room: &'a mut Vec<f32>) -> Matrix<'a, f32> {
        let Self {
            values,
            rows,
            columns,
            stride,
        } = self;
        if TypeId::of::<E>() == TypeId::of::<f32>() {
            return Matrix {
                values: bytemuck::cast_slice(values),
                rows,
                columns,
                stride,
            };
        }
        let wide = sized(room, rows * columns);
        let ahead = LOOKAHEAD.div_ceil(columns * size_of::<E>()) * stride;
        for (row, wide) in wide.chunks_exact_mut(columns).enumerate() {
            cpu.convert(
                self.row(row),
                wide,
                self.row(row).as_ptr().wrapping_add(ahead),
                Store::Cached,
            );
        }
        Matrix::new(wide, columns)
    }
}

/// `len` elements of `room`, which hold anything.
pub(super) fn sized(room: &mut Vec<f32>, len: usize) -> &mut [f32] {
    room.resize(room.len().max(len), 0.0);
    &mut room[..len]
}

/// Lends a thread's scratch space. New memory would cost a page fault for every 1024 elements.
pub(super) fn with_scratch(work: impl FnOnce(&mut [Vec<f32>; 4])) {
    thread_local!(static SCRATCH: Cell<[Vec<f32>; 4]> = Cell::default());
    let mut scratch = SCRATCH.take();
    work(&mut scratch);
    SCRATCH.set(scratch);
}

/// [`add_product`] for two operands as they are stored, without widening either.
pub(super) type NarrowProduct<A, B> = fn(&Cpu, Matrix<A>, Matrix<B>, bool, &mut [f32]);

/// `Some` if the processor has one for so many rows of these types.
#[cfg_attr(not(target_arch = "x86_64"), expect(unused_variables))]
pub(super) fn narrow_product<A: Element, B: Element>(
    cpu: &Cpu,
    rows: usize,
    depth: usize,
) -> Option<NarrowProduct<A, B>> {
    #[cfg(target_arch = "x86_64")]
    if [TypeId::of::<A>(), TypeId::of::<B>()] == [TypeId::of::<crate::bf16>(); 2]
        && rows > FEW_ROWS
        && depth.is_multiple_of(2)
        && cpu.isa().wide().is_some()
        && *dense_avx512::MULTIPLIES_PAIRS
    {
        return Some(|cpu, a, b, transposed, sums| {
            let wide = cpu.isa().wide().expect("it was chosen for this set");
            dense_avx512::add_product::<true>(wide, a.operand(), b.operand(), transposed, sums);
        });
    }
    None
}

/// `sums += a * b`, or `a * bᵀ` if `transposed`.
pub(super) fn add_product<E: Element>(
    cpu: &Cpu,
    a: Matrix<f32>,
    b: Matrix<E>,
    transposed: bool,
    sums: &mut [f32],
    room: &mut Vec<f32>,
) {
    let (depth, width) = if transposed {
        (b.columns, b.rows)
    } else {
        (b.rows, b.columns)
    };
    assert!(a.columns == depth && sums.len() == a.rows * width);
    if a.rows > FEW_ROWS {
        let b = b.widened(cpu, room);
        #[cfg(target_arch = "x86_64")]
        if let Some(wide) = cpu.isa().wide() {
            return dense_avx512::add_product::<false>(
                wide,
                a.operand(),
                b.operand(),
                transposed,
                sums,
            );
        }
        return add_packed_product(a, b, transposed, sums);
    }
    vectorized!(cpu, simd => for band in ranges(b.rows, BAND) {
        let mut row = 0;
        while row < a.rows {
            let (band, sums) = (band.clone(), &mut sums[row * width..]);
            row += match (transposed, a.rows - row) {
                (true, 4..) => add_dots::<_, E, 4, 1>(simd, a, row, b, band, sums),
                (true, _) => add_dots::<_, E, 1, BAND>(simd, a, row, b, band, sums),
                (false, 2..) => add_multiples::<_, E, 2>(simd, a, row, b, band, sums),
                (false, _) => add_multiples::<_, E, 1>(simd, a, row, b, band, sums),
            };
        }
    });
}

fn add_packed_product(a: Matrix<f32>, b: Matrix<f32>, transposed: bool, sums: &mut [f32]) {
    let (width, down, across) = if transposed {
        (b.rows, 1, b.stride)
    } else {
        (b.columns, b.stride, 1)
    };
    // SAFETY: a `Matrix` holds every element that its shape and stride name, the caller has checked
    // that the shapes fit each other and `sums`, and `sums` is borrowed alone.
    unsafe {
        matrixmultiply::sgemm(
            a.rows,
            a.columns,
            width,
            1.0,
            a.values.as_ptr(),
            a.stride as isize,
            1,
            b.values.as_ptr(),
            down as isize,
            across as isize,
            1.0,
            sums.as_mut_ptr(),
            width as isize,
            1,
        );
    }
}

/// Adds the dot products of `N` rows of `a` with a band of `b`, `M` of its rows at a time. Returns `N`.
#[inline(always)]
fn add_dots<S: Simd, E: Element, const N: usize, const M: usize>(
    simd: S,
    a: Matrix<f32>,
    first: usize,
    b: Matrix<E>,
    band: Range<usize>,
    sums: &mut [f32],
) -> usize {
    let depth = b.columns;
    let lefts: [_; N] = std::array::from_fn(|row| a.row(first + row));
    for (rights, start) in b
        .band(&band)
        .as_chunks::<M>()
        .0
        .iter()
        .zip(band.clone().step_by(M))
    {
        let mut lanes = [[f32x16::splat(simd, 0.0); N]; M];
        each_span!(span in depth => {
            let ahead = b.ahead_of(span);
            for (right, lanes) in rights.iter().zip(&mut lanes) {
                span.prefetch(right.as_ptr().wrapping_add(ahead));
                let right = span.load_in_order(simd, &right[..depth]);
                for (left, lanes) in lefts.iter().zip(lanes) {
                    *lanes = span.load(simd, &left[..depth]).add_products(right, *lanes);
                }
            }
        });
        for (column, lanes) in (start..band.end).zip(lanes) {
            for (row, lanes) in lanes.iter().enumerate() {
                sums[row * b.rows + column] += lanes.reduce_sum();
            }
        }
    }
    N
}

/// Adds multiples of a band of rows of `b` to `N` rows of sums. Returns `N`.
#[inline(always)]
fn add_multiples<S: Simd, E: Element, const N: usize>(
    simd: S,
    a: Matrix<f32>,
    first: usize,
    b: Matrix<E>,
    band: Range<usize>,
    sums: &mut [f32],
) -> usize {
    let width = b.columns;
    let (rights, mut factors) = (b.band(&band), [[0.0; BAND]; N]);
    for (row, factors) in factors.iter_mut().enumerate() {
        for (factor, &value) in factors.iter_mut().zip(&a.row(first + row)[band.clone()]) {
            *factor = value;
        }
    }
    each_span!(span in width => {
        let mut blocks = [Block::splat(simd, 0.0); N];
        for (row, block) in blocks.iter_mut().enumerate() {
            *block = span.load(simd, &sums[row * width..][..width]);
        }
        let ahead = b.ahead_of(span);
        for (level, right) in rights.iter().enumerate() {
            if level == band.len() {
                break;
            }
            span.prefetch(right.as_ptr().wrapping_add(ahead));
            let right = span.load_in_order(simd, &right[..width]);
            for (block, factors) in blocks.iter_mut().zip(&factors) {
                *block = right.mul_add(right.all(factors[level]), *block);
            }
        }
        for (row, block) in blocks.iter().enumerate() {
            span.write(simd, &mut sums[row * width..][..width], f32::pack(*block), Store::Cached);
        }
    });
    N
}
