//! The k largest of each row, and their indices.

use std::cmp::Ordering;

use super::prelude::*;

pub(super) const TOPK: Operator = Operator {
    name: "topk",
    group: Group::Basic,
    params: &[
        Param::choice("dtype", FLOATS, "bfloat16"),
        Param::size("batch_size", 1024),
        Param::size("dim_size", 16_384),
        Param::size("k", 16),
    ],
    define: |args| {
        let [rows, width, k] = ["batch_size", "dim_size", "k"].map(|name| args.count(name));
        require(k <= width, "k must be at most dim_size")?;
        Ok(Box::new(Topk {
            dtype: args.dtype("dtype"),
            rows,
            width,
            k,
        }))
    },
};

struct Topk {
    dtype: Dtype,
    rows: usize,
    width: usize,
    k: usize,
}

/// NaN counts as the largest, as in PyTorch.
fn descending(a: f64, b: f64) -> Ordering {
    b.partial_cmp(&a)
        .unwrap_or_else(|| b.is_nan().cmp(&a.is_nan()))
}

impl Problem for Topk {
    fn inputs(&self) -> Vec<Spec> {
        vec![Spec::new(
            "src",
            self.dtype,
            &[self.rows, self.width],
            Fill::Normal,
        )]
    }

    fn outputs(&self) -> Vec<Spec> {
        vec![
            Spec::new("value", self.dtype, &[self.rows, self.k], Fill::Unwritten),
            Spec::new(
                "indices",
                Dtype::Int64,
                &[self.rows, self.k],
                Fill::Unwritten,
            ),
        ]
    }

    fn work(&self) -> Work {
        Work {
            read_bytes: bytes(self.dtype, &[self.rows, self.width]),
            write_bytes: self.outputs().iter().map(Spec::bytes).sum(),
            operations: 0.0,
        }
    }

    /// Any order and any choice among equals is right.
    fn verify(&self, inputs: &Tensors, checker: &Checker) -> Verdict {
        let (src, k, width) = (&inputs["src"], self.k, self.width);
        let (values, indices) = (
            &checker.results["value"],
            checker.results["indices"].elements::<i64>(),
        );
        let mut verdict = checker.rows("value", k, |row, expected| {
            let mut largest: Vec<f64> = (0..width)
                .map(|column| src.at(row * width + column))
                .collect();
            largest.select_nth_unstable_by(k - 1, |&a, &b| descending(a, b));
            largest[..k].sort_by(|&a, &b| descending(a, b));
            let mut places: Vec<usize> = (0..k).collect();
            places.sort_by(|a, b| descending(values.at(row * k + a), values.at(row * k + b)));
            for (place, value) in places.into_iter().zip(largest) {
                expected[place] = Expected::exactly(value);
            }
        });
        for (row, indices) in indices.chunks_exact(k).enumerate() {
            let mut seen = std::collections::HashSet::new();
            for (place, &index) in indices.iter().enumerate() {
                let pointed_at = (0..width as i64)
                    .contains(&index)
                    .then(|| src.at(row * width + index as usize));
                if !seen.insert(index)
                    || pointed_at
                        .is_none_or(|value| descending(value, values.at(row * k + place)).is_ne())
                {
                    verdict.fail(|| format!("indices[{row}, {place}] is {index}, which is repeated or is not the place of its value"));
                }
            }
        }
        verdict
    }
}
