//! The grouped int8 matrix product, exact for every int8 value.

pub(crate) mod dot;
mod packing;
mod tile;

use std::ops::Range;

use self::dot::{Dot, with_dot};
pub use self::packing::PackedWeights;
use super::experts::ExpertRows;
use crate::Cpu;
use crate::cpu::ranges;
use crate::disjoint::Disjoint;
use crate::error::{Result, require_shape, row_count};
use crate::simd::{BLOCK, Float};

/// Rows in a task. More would spill the packed rows from the cache, and fewer would convert the
/// weights more often. A multiple of every tile's height.
const TASK_ROWS: usize = 132;
/// The fewest columns that repay packing a task's rows.
const MIN_TASK_COLUMNS: usize = 8 * BLOCK;
const TASKS_PER_THREAD: usize = 16;
/// About as many multiply-adds take as long as moving one byte.
const PRODUCTS_PER_BYTE: usize = 4;

/// An expert's rows times some of its columns.
struct Task {
    expert: usize,
    rows: Range<usize>,
    columns: Range<usize>,
}

struct Product<'a, T> {
    src: &'a [i8],
    row_scales: &'a [f32],
    weights: &'a PackedWeights,
    dst: Disjoint<'a, T>,
}

impl Cpu {
    /// `dst[m, j] = (Σ src[m, i] * weight[expert, i, j]) * row_scales[m] * scale[expert, j]`,
    /// for each row of each expert.
    ///
    /// The sums are exact. `src` is `[rows, depth]` and `dst` is `[rows, width]`.
    #[inline(never)]
    pub fn moe_quant_group_gemm<T: Float>(
        &self,
        src: &[i8],
        row_scales: &[f32],
        weights: &PackedWeights,
        groups: &ExpertRows,
        dst: &mut [T],
    ) -> Result {
        let product = Product::new(src, row_scales, weights, groups, dst)?;
        with_dot!(self, dot => self.multiply(dot, &product, groups));
        Ok(())
    }

    fn multiply<D: Dot, T: Float>(&self, dot: D, product: &Product<T>, groups: &ExpertRows) {
        let PackedWeights { depth, width, .. } = *product.weights;
        let pieces = groups.pieces(TASK_ROWS);
        let padded_rows: usize = pieces
            .clone()
            .map(|(_, rows)| rows.len().next_multiple_of(D::ROWS))
            .sum();
        let threads =
            self.threads_for(padded_rows.saturating_mul(depth * width) / PRODUCTS_PER_BYTE);
        let column_parts = (threads * TASKS_PER_THREAD).div_ceil(pieces.clone().count().max(1));
        let task_columns = width
            .div_ceil(column_parts)
            .next_multiple_of(BLOCK)
            .max(MIN_TASK_COLUMNS);
        let tasks = pieces.flat_map(|(expert, rows)| {
            ranges(width, task_columns).map(move |columns| Task {
                expert,
                rows: rows.clone(),
                columns,
            })
        });
        self.share(threads, tasks, |tasks| {
            dot.enable(
                #[inline(always)]
                || tile::run_tasks(dot, tasks, product),
            );
        });
    }
}

impl<'a, T> Product<'a, T> {
    fn new(
        src: &'a [i8],
        row_scales: &'a [f32],
        weights: &'a PackedWeights,
        groups: &ExpertRows,
        dst: &'a mut [T],
    ) -> Result<Self> {
        let rows = row_count("src", src, weights.depth)?;
        require_shape("row_scales", row_scales, &[rows])?;
        require_shape("dst", dst, &[rows, weights.width])?;
        require_shape(
            "weights",
            &weights.scales,
            &[groups.experts(), weights.width],
        )?;
        groups.check(rows)?;
        Ok(Self {
            src,
            row_scales,
            weights,
            dst: Disjoint::new(dst),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::dot::EmulatedQuads;
    use super::*;

    fn assert_exact(dot: impl Dot) {
        let (rows, depth, width) = (17, 75, 41);
        let full_range = |len: usize, step: usize| -> Vec<i8> {
            (0..len).map(|at| (at * step + 128) as i8).collect()
        };
        let (src, weight) = (full_range(rows * depth, 37), full_range(depth * width, 101));
        let expected: Vec<f32> = (0..rows * width)
            .map(|at| {
                let term = |i| {
                    i32::from(src[at / width * depth + i])
                        * i32::from(weight[i * width + at % width])
                };
                (0..depth).map(term).sum::<i32>() as f32
            })
            .collect();
        let cpu = Cpu::with_threads(1).unwrap();
        let weights = cpu
            .pack_weights(&weight, &vec![1.0; width], depth, width)
            .unwrap();
        let (count, scales) = ([rows as i32], vec![1.0; rows]);
        let groups = ExpertRows::new(&count, &[0]);

        let mut dst = vec![0.0; rows * width];
        let product = Product::new(&src, &scales, &weights, &groups, &mut dst).unwrap();
        cpu.multiply(dot, &product, &groups);
        assert_eq!(dst, expected);
    }

    /// Holds the code around each instruction to account on processors that would choose another.
    #[test]
    fn products_equal_plain_sums() {
        assert_exact(EmulatedQuads::<true>);
        assert_exact(EmulatedQuads::<false>);
        #[cfg(target_arch = "x86_64")]
        if let Some(simd) = fearless_simd::Level::new().as_avx2() {
            if let Some(dot) = dot::WideDot::<false>::detect(simd) {
                assert_exact(dot);
            }
            if let Some(dot) = dot::AvxVnni::detect(simd) {
                assert_exact(dot);
            }
        }
    }
}
