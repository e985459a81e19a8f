//! Each expert's int8 rows times its int8 weights: exact sums, then scaled.

use super::moe::{self, Share};
use super::prelude::*;

/// One more, and a sum could overflow an `int32`.
pub(super) const MAX_DEPTH: usize = (1 << 17) - 1;
/// The standard deviation of a product of two uniform int8 values.
const TYPICAL_PRODUCT: f64 = 256.0 * 256.0 / 12.0;

pub(super) const MOE_QUANT_GROUP_GEMM: Operator = Operator {
    name: "moe_quant_group_gemm",
    group: Group::Model,
    params: &[
        Param::optional_choice("dtype", &["int8"], "int8"),
        Param::optional_choice("dst_dtype", FLOATS, "bfloat16"),
        moe::NUM_TOKENS,
        moe::WORLD_SIZE,
        moe::RANK,
        moe::NUM_SHARED_EXPERTS,
        moe::DP_SIZE,
        moe::SP_SIZE,
        moe::NUM_EXPERTS,
        moe::TOPK,
        moe::EP_SIZE,
        Param::size("hidden_size", 4096),
        Param::size("new_hidden_size", 2048),
        moe::ROUTING,
    ],
    define: |args| {
        let (depth, width) = (args.count("hidden_size"), args.count("new_hidden_size"));
        require(
            depth <= MAX_DEPTH,
            "hidden_size must be at most 131071, or int32 sums could overflow",
        )?;
        Ok(Box::new(Gemm {
            dst_dtype: args.dtype("dst_dtype"),
            share: Share::new(args)?,
            depth,
            width,
        }))
    },
};

struct Gemm {
    dst_dtype: Dtype,
    share: Share,
    depth: usize,
    width: usize,
}

impl Problem for Gemm {
    fn inputs(&self) -> Vec<Spec> {
        let (rows, experts) = (self.share.rows(), self.share.experts());
        // About what quantising unit-sized values gives, so that results fit in float16.
        let scale = || Fill::Uniform(0.5 / 127.0, 1.5 / 127.0);
        let mut inputs = vec![
            Spec::new(
                "scatter_tokens",
                Dtype::Int8,
                &[rows, self.depth],
                Fill::AnyInt8,
            ),
            Spec::new("per_token_scale", Dtype::Float32, &[rows], scale()),
            Spec::new(
                "experts_weight",
                Dtype::Int8,
                &[experts, self.depth, self.width],
                Fill::AnyInt8,
            ),
            Spec::new(
                "experts_scale",
                Dtype::Float32,
                &[experts, self.width],
                scale(),
            ),
        ];
        inputs.extend(self.share.groups());
        inputs
    }

    fn outputs(&self) -> Vec<Spec> {
        vec![Spec::new(
            "y",
            self.dst_dtype,
            &[self.share.rows(), self.width],
            Fill::Unwritten,
        )]
    }

    fn work(&self) -> Work {
        let (rows, experts) = (self.share.rows(), self.share.busy_experts());
        Work {
            read_bytes: bytes(Dtype::Int8, &[rows + experts * self.width, self.depth])
                + bytes(Dtype::Float32, &[rows + experts * self.width])
                + self.share.group_bytes(),
            write_bytes: bytes(self.dst_dtype, &[rows, self.width]),
            operations: 2.0 * rows as f64 * self.depth as f64 * self.width as f64,
        }
    }

    fn matrix_dtype(&self) -> Option<Dtype> {
        Some(Dtype::Int8)
    }

    fn verify(&self, inputs: &Tensors, checker: &Checker) -> Verdict {
        let (x, weights) = (
            inputs["scatter_tokens"].elements::<i8>(),
            inputs["experts_weight"].elements::<i8>(),
        );
        let (row_scales, column_scales) = (&inputs["per_token_scale"], &inputs["experts_scale"]);
        let (depth, width, owners) = (
            self.depth,
            self.width,
            moe::owners(inputs, self.share.rows()),
        );
        // Reduced precision may round partial sums, which are of the typical size even where the whole is not.
        let partial_sum = if checker.precision == Dtype::Float32 {
            0.0
        } else {
            TYPICAL_PRODUCT * (depth as f64).sqrt()
        };
        checker.rows("y", width, |row, expected| {
            let Some(expert) = owners[row] else { return };
            let mut sums = vec![0_i32; width];
            for (&value, weights) in x[row * depth..][..depth]
                .iter()
                .zip(weights[expert * depth * width..].chunks_exact(width))
            {
                for (sum, &weight) in sums.iter_mut().zip(weights) {
                    *sum += i32::from(i16::from(value) * i16::from(weight));
                }
            }
            for (column, (expected, sum)) in expected.iter_mut().zip(sums).enumerate() {
                let (sum, scale) = (
                    f64::from(sum),
                    row_scales.at(row) * column_scales.at(expert * width + column),
                );
                *expected = Expected::Computed {
                    value: sum * scale,
                    magnitude: (sum.abs() + partial_sum) * scale.abs(),
                };
            }
        })
    }
}
