//! The k largest of each row, and their indices.

use std::cmp::Ordering;
use std::collections::HashSet;

use super::prelude::*;

pub(super) const TOPK: Operator = Operator::basic("topk", PARAMS, define);

const PARAMS: &[Param] = &[
    Param::choice("dtype", FLOATS, "bfloat16"),
    Param::size("batch_size", 1024),
    Param::size("dim_size", 16_384),
    Param::size("k", 16),
];

fn define(args: Args) -> Definition {
    let dtype = args.dtype("dtype");
    let [rows, width, k] = args.counts(["batch_size", "dim_size", "k"]);
    require(k <= width, "k must be at most dim_size")?;
    let inputs = vec![Spec::normal("src", dtype, &[rows, width])];
    let outputs = vec![
        Spec::unwritten("value", dtype, &[rows, k]),
        Spec::unwritten("indices", Dtype::Int64, &[rows, k]),
    ];
    Ok(Problem::new(inputs, outputs, verify))
}

/// NaN counts as the largest, as in PyTorch.
fn descending(a: f64, b: f64) -> Ordering {
    b.partial_cmp(&a)
        .unwrap_or_else(|| b.is_nan().cmp(&a.is_nan()))
}

/// Whether `index` is a place in the row that holds `value`.
pub(super) fn points_at(src: &Tensor, row: usize, index: i64, value: f64) -> bool {
    (0..src.width() as i64).contains(&index)
        && descending(src.at(row * src.width() + index as usize), value).is_eq()
}

/// Any order and any choice among equals is right.
fn verify(inputs: &Tensors, checker: &Checker) -> Verdict {
    let (src, values) = (&inputs["src"], &checker.results["value"]);
    let (k, indices) = (values.width(), checker.results["indices"].elements::<i64>());
    let mut verdict = checker.rows("value", |row, expected| {
        let mut largest: Vec<f64> = src.row(row).collect();
        largest.select_nth_unstable_by(k - 1, |&a, &b| descending(a, b));
        largest[..k].sort_by(|&a, &b| descending(a, b));
        let mut places: Vec<usize> = (0..k).collect();
        places.sort_by(|a, b| descending(values.at(row * k + a), values.at(row * k + b)));
        for (place, value) in places.into_iter().zip(largest) {
            expected[place] = Expected::exactly(value);
        }
    });
    for (row, indices) in indices.chunks_exact(k).enumerate() {
        let mut seen = HashSet::new();
        for (place, &index) in indices.iter().enumerate() {
            if !seen.insert(index) || !points_at(src, row, index, values.at(row * k + place)) {
                verdict.fail(|| format!("indices[{row}, {place}] is {index}, which is repeated or is not the place of its value"));
            }
        }
    }
    verdict
}
