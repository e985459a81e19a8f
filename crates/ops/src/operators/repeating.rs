//! Inputs whose rows repeat, so that a reference can check every output of a large product in a
//! fraction of the product's time. A kernel cannot know, and so gains nothing.

use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};
use rand_distr::StandardNormal;
use rayon::prelude::*;

use super::prelude::*;

/// A prime, which no kernel's tile is a multiple of.
const PERIOD: usize = 61;
/// Columns whose sums stay in the cache, for all distinct rows at once.
const BAND: usize = 64;

fn generator(place: usize) -> Xoshiro256PlusPlus {
    Xoshiro256PlusPlus::seed_from_u64(place as u64)
}

/// From N(0, 1), and the same for the same place.
pub(super) fn normal_at(place: usize) -> f64 {
    generator(place).sample(StandardNormal)
}

/// Sets apart rows that would be the same.
fn sign(row: usize) -> f64 {
    if row < PERIOD || generator(row).random() {
        1.0
    } else {
        -1.0
    }
}

/// The left operand of a product.
pub(super) fn left_operand(name: &'static str, dtype: Dtype, [rows, depth]: [usize; 2]) -> Spec {
    let fill = Fill::computed(move |at| {
        let place = at % (PERIOD * depth);
        match dtype {
            // -128 has no negative. Each row's scale sets it apart.
            Dtype::Int8 => f64::from(generator(place).random::<i8>()),
            _ => normal_at(place) * sign(at / depth),
        }
    });
    Spec::new(name, dtype, &[rows, depth], fill)
}

/// Counts the work of a product, and the memory of checking it against a [`Product`].
pub(super) fn product(problem: Problem, dtype: Dtype, shape: [usize; 3]) -> Problem {
    let [_, depth, width] = shape;
    let problem = problem.multiplying(dtype, elements(&shape));
    problem.checked_with(width, elements(&[PERIOD, depth + width]))
}

/// The product of a [`left_operand`] and any matrix.
pub(super) struct Product {
    is_signed: bool,
    /// By column, then distinct row.
    sums: Vec<f64>,
    row_sizes: Vec<f64>,
    column_sizes: Vec<f64>,
}

impl Product {
    /// `b` is `[width, depth]` if `transposed`.
    pub(super) fn new(a: &Tensor, b: &Tensor, transposed: bool) -> Self {
        let (rows, depth) = (a.shape[0].min(PERIOD), a.shape[1]);
        let width = b.element_count() / depth;
        let (column_step, level_step) = if transposed { (depth, 1) } else { (1, width) };
        let by_level: Vec<f64> = (0..depth * rows)
            .map(|at| a.at(at % rows * depth + at / rows))
            .collect();
        let (mut sums, mut column_sizes) = (vec![0.0; width * rows], vec![0.0; width]);
        let bands = sums
            .par_chunks_mut(BAND * rows)
            .zip(column_sizes.par_chunks_mut(BAND));
        bands.enumerate().for_each(|(band, (sums, squares))| {
            for (level, lefts) in by_level.chunks_exact(rows).enumerate() {
                let columns = (band * BAND..).zip(sums.chunks_exact_mut(rows));
                for ((column, sums), squares) in columns.zip(&mut *squares) {
                    let right = b.at(column * column_step + level * level_step);
                    *squares += right * right;
                    for (sum, left) in sums.iter_mut().zip(lefts) {
                        *sum += left * right;
                    }
                }
            }
            squares.iter_mut().for_each(|size| *size = size.sqrt());
        });
        let row_size = |row: usize| {
            let values = by_level[row..].iter().step_by(rows);
            let squares: f64 = values.map(|value| value * value).sum();
            (squares / depth as f64).sqrt()
        };
        Self {
            is_signed: a.dtype != Dtype::Int8,
            sums,
            row_sizes: (0..rows).map(row_size).collect(),
            column_sizes,
        }
    }

    /// Each sum of a row, and the typical size of such a sum.
    pub(super) fn row(&self, row: usize) -> impl Iterator<Item = (f64, f64)> {
        let (sign, distinct) = (if self.is_signed { sign(row) } else { 1.0 }, row % PERIOD);
        let sums = self.sums[distinct..].iter().step_by(self.row_sizes.len());
        sums.zip(&self.column_sizes)
            .map(move |(sum, size)| (sign * sum, size * self.row_sizes[distinct]))
    }
}
