//! Adds each expert's rows, weighted, back into their tokens.

use super::moe::{self, SCALE, Share};
use super::prelude::*;

pub(super) const MOE_GATHER: Operator = Operator {
    name: "moe_gather",
    group: Group::Model,
    params: &[
        Param::optional_choice("dtype", FLOATS, "bfloat16"),
        Param::size("hidden_size", 4096),
        moe::NUM_TOKENS,
        moe::WORLD_SIZE,
        moe::RANK,
        moe::NUM_SHARED_EXPERTS,
        moe::DP_SIZE,
        moe::SP_SIZE,
        moe::NUM_EXPERTS,
        moe::TOPK,
        moe::EP_SIZE,
        moe::ROUTING,
    ],
    define: |args| {
        Ok(Box::new(Gather {
            dtype: args.dtype("dtype"),
            share: Share::new(args)?,
            width: args.count("hidden_size"),
        }))
    },
};

struct Gather {
    dtype: Dtype,
    share: Share,
    width: usize,
}

impl Problem for Gather {
    fn inputs(&self) -> Vec<Spec> {
        let (share, rows) = (self.share.clone(), self.share.rows());
        vec![
            Spec::new(
                "scatter_tokens",
                self.dtype,
                &[rows, self.width],
                Fill::Normal,
            ),
            Spec::new(
                "scatter_token_id",
                Dtype::Int32,
                &[rows],
                Fill::computed(move |row| share.token_of(row) as f64),
            ),
            Spec::new("scatter_token_weight", Dtype::Float32, &[rows], SCALE),
        ]
    }

    /// It starts as the residual.
    fn outputs(&self) -> Vec<Spec> {
        vec![Spec::new(
            "convergent_tokens",
            self.dtype,
            &[self.share.tokens, self.width],
            Fill::Normal,
        )]
    }

    fn work(&self) -> Work {
        let touched = bytes(self.dtype, &[self.share.used_tokens(), self.width]);
        Work {
            read_bytes: self.whole_tensors(0.0).read_bytes + touched,
            write_bytes: touched,
            operations: 0.0,
        }
    }

    fn verify(&self, inputs: &Tensors, checker: &Checker) -> Verdict {
        let (src, weights, width) = (
            &inputs["scatter_tokens"],
            &inputs["scatter_token_weight"],
            self.width,
        );
        let before = &checker.before["convergent_tokens"];
        let mut rows_of = vec![Vec::new(); self.share.tokens];
        for (row, &token) in inputs["scatter_token_id"]
            .elements::<i32>()
            .iter()
            .enumerate()
        {
            rows_of[token as usize].push(row);
        }
        checker.rows("convergent_tokens", width, |token, expected| {
            if rows_of[token].is_empty() {
                return;
            }
            for (column, expected) in expected.iter_mut().enumerate() {
                let terms = rows_of[token]
                    .iter()
                    .map(|row| src.at(row * width + column) * weights.at(*row));
                let terms = terms.chain([before.at(token * width + column)]);
                *expected = Expected::Computed {
                    value: terms.clone().sum(),
                    magnitude: terms.map(f64::abs).sum(),
                };
            }
        })
    }
}
