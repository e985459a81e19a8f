//! SwiGLU on rows grouped by expert, smoothed and quantised.

use super::moe::{self, SCALE, Share};
use super::prelude::*;

pub(super) const MOE_SWIGLU_DYNAMIC_QUANT: Operator = Operator {
    name: "moe_swiglu_dynamic_quant",
    group: Group::Model,
    params: &moe::quantizer_params(1024),
    define: |args| {
        Ok(Box::new(Swiglu {
            dtype: args.dtype("dtype"),
            share: Share::new(args)?,
            width: args.count("hidden_size"),
        }))
    },
};

struct Swiglu {
    dtype: Dtype,
    share: Share,
    /// Of the output. The input holds a gate and an up half of this width.
    width: usize,
}

impl Problem for Swiglu {
    fn inputs(&self) -> Vec<Spec> {
        let mut inputs = vec![
            Spec::new(
                "scatter_tokens",
                self.dtype,
                &[self.share.rows(), 2 * self.width],
                Fill::Normal,
            ),
            Spec::new(
                "smooth_scale",
                Dtype::Float32,
                &[self.share.experts(), self.width],
                SCALE,
            ),
        ];
        inputs.extend(self.share.groups());
        inputs
    }

    fn outputs(&self) -> Vec<Spec> {
        vec![
            Spec::new(
                "quant_tokens",
                Dtype::Int8,
                &[self.share.rows(), self.width],
                Fill::Unwritten,
            ),
            Spec::new(
                "per_token_scale",
                Dtype::Float32,
                &[self.share.rows()],
                Fill::Unwritten,
            ),
        ]
    }

    fn work(&self) -> Work {
        let smoothing = bytes(Dtype::Float32, &[self.share.busy_experts(), self.width]);
        Work {
            read_bytes: bytes(self.dtype, &[self.share.rows(), 2, self.width])
                + smoothing
                + self.share.group_bytes(),
            write_bytes: self.outputs().iter().map(Spec::bytes).sum(),
            operations: 0.0,
        }
    }

    fn verify(&self, inputs: &Tensors, checker: &Checker) -> Verdict {
        let (x, smooth, width) = (
            &inputs["scatter_tokens"],
            &inputs["smooth_scale"],
            self.width,
        );
        let owners = moe::owners(inputs, self.share.rows());
        moe::verify_quantized(checker, ["quant_tokens", "per_token_scale"], width, |row| {
            let expert = owners[row]?;
            let value = |column| {
                let (gate, up) = (
                    x.at(2 * row * width + column),
                    x.at((2 * row + 1) * width + column),
                );
                gate / (1.0 + (-gate).exp()) * up * smooth.at(expert * width + column)
            };
            Some((0..width).map(value).collect())
        })
    }
}
