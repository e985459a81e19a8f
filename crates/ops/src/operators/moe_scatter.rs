//! Sends tokens to their experts' rows, weighted, smoothed and quantised. The routing is timed too.

use super::moe::{self, COUNT, SCALE, START, Share};
use super::prelude::*;

pub(super) const MOE_SCATTER_DYNAMIC_QUANT: Operator = Operator {
    name: "moe_scatter_dynamic_quant",
    group: Group::Model,
    params: &moe::quantizer_params(4096),
    define: |args| {
        Ok(Box::new(Scatter {
            dtype: args.dtype("dtype"),
            share: Share::new(args)?,
            width: args.count("hidden_size"),
        }))
    },
};

const VALUES: &str = "scatter_tokens";
const SCALES: &str = "scatter_per_token_scale";
const SOURCES: &str = "scatter_tokens_offset";

struct Scatter {
    dtype: Dtype,
    share: Share,
    width: usize,
}

impl Scatter {
    /// Each row's expert, token and weight.
    fn route(&self, inputs: &Tensors) -> Vec<(usize, usize, f64)> {
        let (share, weights) = (&self.share, &inputs["moe_weights"]);
        let mut rows = Vec::new();
        for expert in 0..share.shared_experts {
            rows.extend(
                share
                    .shared_tokens
                    .clone()
                    .map(|token| (expert, token, 1.0)),
            );
        }
        for (at, &expert) in inputs["selected_experts"]
            .elements::<i32>()
            .iter()
            .enumerate()
        {
            if share.routed.contains(&(expert as usize)) {
                rows.push((
                    share.shared_experts + expert as usize - share.routed.start,
                    at / share.topk,
                    weights.at(at),
                ));
            }
        }
        rows.sort_by_key(|row| row.0);
        rows
    }
}

impl Problem for Scatter {
    fn inputs(&self) -> Vec<Spec> {
        let (share, choices) = (self.share.clone(), [self.share.tokens, self.share.topk]);
        vec![
            Spec::new(
                "hidden_states",
                self.dtype,
                &[share.tokens, self.width],
                Fill::Normal,
            ),
            Spec::new(
                "selected_experts",
                Dtype::Int32,
                &choices,
                Fill::computed(move |at| share.selected_expert(at) as f64),
            ),
            Spec::new("moe_weights", Dtype::Float32, &choices, SCALE),
            Spec::new(
                "smooth_scale",
                Dtype::Float32,
                &[self.share.experts(), self.width],
                SCALE,
            ),
        ]
    }

    fn outputs(&self) -> Vec<Spec> {
        let (rows, experts) = (self.share.rows(), self.share.experts());
        vec![
            Spec::new(VALUES, Dtype::Int8, &[rows, self.width], Fill::Unwritten),
            Spec::new(SCALES, Dtype::Float32, &[rows], Fill::Unwritten),
            Spec::new(SOURCES, Dtype::Int32, &[rows], Fill::Unwritten),
            Spec::new(COUNT, Dtype::Int32, &[experts], Fill::Unwritten),
            Spec::new(START, Dtype::Int32, &[experts], Fill::Unwritten),
        ]
    }

    fn work(&self) -> Work {
        let share = &self.share;
        Work {
            read_bytes: bytes(self.dtype, &[share.used_tokens(), self.width])
                + bytes(Dtype::Int32, &[share.tokens, share.topk])
                + bytes(Dtype::Float32, &[share.routed_rows()])
                + bytes(Dtype::Float32, &[share.busy_experts(), self.width]),
            write_bytes: self.outputs().iter().map(Spec::bytes).sum(),
            operations: 0.0,
        }
    }

    fn verify(&self, inputs: &Tensors, checker: &Checker) -> Verdict {
        let (x, smooth, width, rows) = (
            &inputs["hidden_states"],
            &inputs["smooth_scale"],
            self.width,
            self.route(inputs),
        );
        let first_row = |expert: usize| rows.partition_point(|row| row.0 < expert);
        let integers = |name, value_at: &(dyn Fn(usize) -> Option<usize> + Sync)| {
            checker.rows(name, 1, |at, expected| {
                expected[0] = value_at(at)
                    .map_or(Expected::Untouched, |value| Expected::exactly(value as f64));
            })
        };
        let quantized = moe::verify_quantized(checker, [VALUES, SCALES], width, |row| {
            let &(expert, token, weight) = rows.get(row)?;
            Some(
                (0..width)
                    .map(|column| {
                        x.at(token * width + column) * weight * smooth.at(expert * width + column)
                    })
                    .collect(),
            )
        });
        quantized
            .and(integers(SOURCES, &|row| rows.get(row).map(|row| row.1)))
            .and(integers(COUNT, &|expert| {
                Some(first_row(expert + 1) - first_row(expert))
            }))
            .and(integers(START, &|expert| Some(first_row(expert))))
    }
}
