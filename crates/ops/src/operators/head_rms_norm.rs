//! RMS normalisation of some of each token's heads, each with a weight of its own.

use std::ops::Range;

use super::norm::EPSILON;
use super::prelude::*;

pub(super) const HEAD_RMS_NORM: Operator = Operator {
    name: "head_rms_norm",
    group: Group::Model,
    params: &[
        Param::choice("dtype", FLOATS, "bfloat16"),
        Param::size("num_tokens", 32_768),
        Param::size("total_head_num", 8),
        Param::optional("norm_head_start", 0, 0),
        Param::size("norm_head_num", 8),
        Param::size("head_dim", 128),
    ],
    define: |args| {
        let shape = ["num_tokens", "total_head_num", "head_dim"].map(|name| args.count(name));
        let first = args.count("norm_head_start");
        let chosen = first..first + args.count("norm_head_num");
        require(
            chosen.end <= shape[1],
            "norm_head_start + norm_head_num must be at most total_head_num",
        )?;
        Ok(Box::new(HeadRmsNorm {
            dtype: args.dtype("dtype"),
            shape,
            chosen,
        }))
    },
};

struct HeadRmsNorm {
    dtype: Dtype,
    shape: [usize; 3],
    chosen: Range<usize>,
}

impl Problem for HeadRmsNorm {
    fn inputs(&self) -> Vec<Spec> {
        vec![
            Spec::new("token_data", self.dtype, &self.shape, Fill::Normal),
            Spec::new(
                "weight",
                self.dtype,
                &[self.chosen.len(), self.shape[2]],
                Fill::Normal,
            ),
        ]
    }

    fn outputs(&self) -> Vec<Spec> {
        vec![Spec::new("y", self.dtype, &self.shape, Fill::Unwritten)]
    }

    fn work(&self) -> Work {
        let [tokens, _, dim] = self.shape;
        let per_token = bytes(self.dtype, &[self.chosen.len(), dim]);
        Work {
            read_bytes: per_token * (tokens + 1) as f64,
            write_bytes: per_token * tokens as f64,
            operations: 0.0,
        }
    }

    fn verify(&self, inputs: &Tensors, checker: &Checker) -> Verdict {
        let (x, weight, [_, heads, dim]) = (&inputs["token_data"], &inputs["weight"], self.shape);
        checker.rows("y", dim, |row, expected| {
            if !self.chosen.contains(&(row % heads)) {
                return;
            }
            let mean_square = (0..dim)
                .map(|column| x.at(row * dim + column).powi(2))
                .sum::<f64>()
                / dim as f64;
            let (rms, weights) = (
                (mean_square + EPSILON).sqrt(),
                (row % heads - self.chosen.start) * dim,
            );
            for (column, expected) in expected.iter_mut().enumerate() {
                *expected =
                    Expected::near(x.at(row * dim + column) / rms * weight.at(weights + column));
            }
        })
    }
}
