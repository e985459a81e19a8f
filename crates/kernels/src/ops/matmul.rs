//! The float matrix product.

use super::dense::{
    FEW_ROWS, Matrix, PRODUCTS_PER_BYTE, add_product, narrow_product, sized, with_scratch,
};
use crate::Cpu;
use crate::cpu::ranges;
use crate::disjoint::Disjoint;
use crate::error::{Result, require_shape, row_count};
use crate::simd::memory::Store;
use crate::simd::{BLOCK, Float};

/// A task's rows and columns. With fewer, packing its operands takes a larger share of its time.
const SIDE: usize = 512;
const LEAST_SIDE: usize = 64;
/// The depth that is widened to `f32` at once, and that is packed at once.
const DEPTH_AT_ONCE: usize = 256;
const TASKS_PER_THREAD: usize = 2;

/// How the right operand of [`Cpu::matmul`] is stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Layout {
    /// `[depth, width]`.
    RowMajor,
    /// `[width, depth]`, as a linear layer's weights are.
    Transposed,
}

impl Cpu {
    /// `dst = a * b`, where `a` is `[rows, depth]` and `dst` is `[rows, width]`.
    ///
    /// With over 16 rows and without AVX-512 it runs on the `matrixmultiply` crate, which picks its own
    /// instructions. With AMD's AVX-512, subnormal `bf16` values may count as zero.
    #[inline(never)]
    pub fn matmul<T: Float, U: Float>(
        &self,
        a: &[T],
        b: &[T],
        layout: Layout,
        dst: &mut [U],
        depth: usize,
    ) -> Result {
        let (rows, width) = (row_count("a", a, depth)?, row_count("b", b, depth)?);
        require_shape("dst", dst, &[rows, width])?;
        if dst.is_empty() {
            return Ok(());
        }
        let transposed = layout == Layout::Transposed;
        let threads = self.threads_for(
            size_of_val(b).saturating_add(rows.saturating_mul(b.len()) / PRODUCTS_PER_BYTE),
        );
        let (task_rows, task_columns) = task_shape(rows, width, threads, transposed);
        let tasks = ranges(width, task_columns)
            .flat_map(|columns| ranges(rows, task_rows).map(move |rows| (rows, columns.clone())));
        let (a, b) = (
            Matrix::new(a, depth),
            Matrix::new(b, if transposed { depth } else { width }),
        );
        let dst = Disjoint::new(dst);
        let narrow = narrow_product::<T, T>(self, rows, depth);
        let step = match narrow {
            _ if rows <= FEW_ROWS => depth,
            Some(_) => 2 * DEPTH_AT_ONCE,
            None => DEPTH_AT_ONCE,
        };
        self.share(threads, tasks, |tasks| {
            with_scratch(|[left, right, sums, _]| {
                for (rows, columns) in tasks {
                    let sums = sized(sums, rows.len() * columns.len());
                    sums.fill(0.0);
                    for levels in ranges(depth, step) {
                        let a = a.part(rows.clone(), levels.clone());
                        let b = if transposed {
                            b.part(columns.clone(), levels)
                        } else {
                            b.part(levels, columns.clone())
                        };
                        match narrow {
                            Some(add) => add(self, a, b, transposed, sums),
                            None => {
                                add_product(self, a.widened(self, left), b, transposed, sums, right)
                            }
                        }
                    }
                    for (row, sums) in rows.zip(sums.chunks_exact(columns.len())) {
                        // SAFETY: no other task has both this row and these columns.
                        let dst = unsafe { dst.piece(row * width + columns.start, columns.len()) };
                        self.convert(sums, dst, sums.as_ptr(), Store::Cached);
                    }
                }
            });
        });
        Ok(())
    }
}

/// The most rows and columns in a task.
fn task_shape(rows: usize, width: usize, threads: usize, transposed: bool) -> (usize, usize) {
    let part = |len: usize, parts: usize| len.div_ceil(parts).next_multiple_of(BLOCK);
    if rows <= FEW_ROWS {
        // Memory is read fastest in long runs, which a row-major operand has only in wide tasks.
        let tasks = threads * if transposed && threads > 1 { 8 } else { 1 };
        return (rows, part(width, tasks).min(16 * SIDE));
    }
    let wanted = if threads == 1 {
        1
    } else {
        threads * TASKS_PER_THREAD
    };
    let (mut down, mut across) = (rows.div_ceil(SIDE), width.div_ceil(SIDE));
    // A few tasks must come out even among the threads.
    while down * across < wanted
        || (down * across < 4 * wanted && !(down * across).is_multiple_of(threads))
    {
        match (rows / down, width / across) {
            (..=LEAST_SIDE, ..=LEAST_SIDE) => break,
            (height, length) if height > length => down += 1,
            _ => across += 1,
        }
    }
    (part(rows, down), part(width, across))
}
