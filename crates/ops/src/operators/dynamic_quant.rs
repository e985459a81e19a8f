//! Smooths each row, and quantises it to int8.

use super::moe::{SCALE, verify_quantized};
use super::prelude::*;

pub(super) const SCALE_DYNAMIC_QUANT: Operator = Operator {
    name: "scale_dynamic_quant",
    group: Group::Model,
    params: &[
        Param::optional_choice("dtype", FLOATS, "bfloat16"),
        Param::optional_choice("dst_dtype", &["int8"], "int8"),
        Param::size("num_tokens", 4096),
        Param::size("hidden_size", 4096),
    ],
    define: |args| {
        Ok(Box::new(Quantize {
            dtype: args.dtype("dtype"),
            shape: [args.count("num_tokens"), args.count("hidden_size")],
        }))
    },
};

struct Quantize {
    dtype: Dtype,
    shape: [usize; 2],
}

impl Problem for Quantize {
    fn inputs(&self) -> Vec<Spec> {
        vec![
            Spec::new("hidden_states", self.dtype, &self.shape, Fill::Normal),
            Spec::new("smooth_scale", Dtype::Float32, &self.shape[1..], SCALE),
        ]
    }

    fn outputs(&self) -> Vec<Spec> {
        vec![
            Spec::new("quant_tokens", Dtype::Int8, &self.shape, Fill::Unwritten),
            Spec::new(
                "per_token_scale",
                Dtype::Float32,
                &self.shape[..1],
                Fill::Unwritten,
            ),
        ]
    }

    fn work(&self) -> Work {
        self.whole_tensors(0.0)
    }

    fn verify(&self, inputs: &Tensors, checker: &Checker) -> Verdict {
        let (src, smooth, width) = (
            &inputs["hidden_states"],
            &inputs["smooth_scale"],
            self.shape[1],
        );
        verify_quantized(checker, ["quant_tokens", "per_token_scale"], width, |row| {
            Some(
                (0..width)
                    .map(|column| src.at(row * width + column) * smooth.at(column))
                    .collect(),
            )
        })
    }
}
