//! Functions of two elements.

use std::hint::black_box;

use fearless_simd::Simd;

use crate::Cpu;
use crate::error::{Result, require_shape, row_count};
use crate::isa::vectorized;
use crate::simd::memory::Store;
use crate::simd::{BLOCK, Block, Float, Span, each_span, math};

/// What [`Cpu::arithmetic`] does with each pair of elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Arithmetic {
    /// `a + b`
    Add,
    /// `a - b`
    Sub,
    /// `a * b`
    Mul,
    /// `a / b`
    Div,
}

impl Cpu {
    /// Combines each element of `a` with the same one of `b`.
    #[inline(never)]
    pub fn arithmetic<T: Float>(
        &self,
        operation: Arithmetic,
        a: &[T],
        b: &[T],
        dst: &mut [T],
    ) -> Result {
        require_shape("b", b, &[a.len()])?;
        require_shape("dst", dst, &[a.len()])?;
        let store = Store::for_output(dst, &[]);
        let split = self.split(a.len().div_ceil(BLOCK), 3 * BLOCK * size_of::<T>());
        let step = split.rows * BLOCK;
        let tasks = a.chunks(step).zip(b.chunks(step)).zip(dst.chunks_mut(step));
        self.share(split.threads, tasks, |tasks| {
            for ((a, b), dst) in tasks {
                vectorized!(self, simd => combine(simd, operation, a, b, dst, store));
            }
        });
        Ok(())
    }

    /// `dst = silu(gate) * up`. `src` is `[rows, 2 * width]`, the gate first.
    #[inline(never)]
    pub fn swiglu<T: Float>(&self, src: &[T], dst: &mut [T], width: usize) -> Result {
        let rows = row_count("dst", dst, width)?;
        require_shape("src", src, &[rows, 2, width])?;
        if rows == 0 {
            return Ok(());
        }
        let store = Store::for_output(dst, &[width]);
        let split = self.split(rows, 3 * width * size_of::<T>());
        let step = split.rows * width;
        self.share(
            split.threads,
            src.chunks(2 * step).zip(dst.chunks_mut(step)),
            |tasks| {
                for (src, dst) in tasks {
                    vectorized!(self, simd => gate_rows(simd, src, dst, width, store));
                }
            },
        );
        Ok(())
    }
}

#[inline(always)]
fn combine<S: Simd, T: Float>(
    simd: S,
    operation: Arithmetic,
    a: &[T],
    b: &[T],
    dst: &mut [T],
    store: Store,
) {
    let (b, dst) = (&b[..a.len()], &mut dst[..a.len()]);
    each_span!(span in a.len() => {
        span.prefetch_ahead(a);
        span.prefetch_ahead(b);
        let (a, b) = (span.load(simd, a), span.load(simd, b));
        let result = match operation {
            Arithmetic::Add => a + b,
            Arithmetic::Sub => a - b,
            Arithmetic::Mul => a * b,
            Arithmetic::Div => a / b,
        };
        span.write(simd, dst, T::pack(result), store);
    });
}

/// Takes one block's exponentials while it divides by those of the block before.
#[inline(always)]
fn gate_rows<S: Simd, T: Float>(simd: S, src: &[T], dst: &mut [T], width: usize, store: Store) {
    for (row, output) in src.chunks_exact(2 * width).zip(dst.chunks_exact_mut(width)) {
        let (gates, ups) = row.split_at(width);
        let first = Span {
            index: 0,
            len: width.min(BLOCK),
        };
        let mut next: Block<S> = black_box(math::silu_divisor(
            simd,
            first.read(simd, gates, T::zeroed()),
        ));
        each_span!(span in width => {
            span.prefetch(gates.as_ptr().wrapping_add(2 * width));
            span.prefetch(ups.as_ptr().wrapping_add(2 * width));
            let gate = span.load(simd, gates);
            let divisor = if span.len == BLOCK {
                let ahead = Span::whole((span.index + 1).min(width / BLOCK - 1));
                std::mem::replace(&mut next, math::silu_divisor(simd, ahead.read(simd, gates, T::zeroed())))
            } else {
                math::silu_divisor(simd, span.read(simd, gates, T::zeroed()))
            };
            span.write(simd, output, T::pack_approximation(gate / divisor * span.load(simd, ups)), store);
        });
    }
}
