//! SwiGLU on rows grouped by expert, smoothed and quantised.

use super::dynamic_quant::{QUANTIZED, near_one, quantized, verify_quantized};
use super::moe::{self, Share};
use super::prelude::*;
use super::swiglu::factors;

pub(super) const MOE_SWIGLU_DYNAMIC_QUANT: Operator =
    Operator::model("moe_swiglu_dynamic_quant", PARAMS, define);

/// `hidden_size` is the output's width. The input holds a gate and an up half of this width.
const PARAMS: &[Param] = &moe::quantizer_params(1024);

fn define(args: Args) -> Definition {
    let (dtype, width) = (args.dtype("dtype"), args.count("hidden_size"));
    let share = Share::new(args)?;
    let mut inputs = vec![
        Spec::normal("scatter_tokens", dtype, &[share.rows(), 2 * width]),
        near_one("smooth_scale", &[share.experts(), width]),
    ];
    inputs.extend(share.groups());
    let smoothing = bytes(Dtype::Float32, &[share.busy_experts(), width]);
    let read = inputs[0].bytes() + smoothing + share.group_bytes();
    let outputs = quantized(QUANTIZED, [share.rows(), width]);
    Ok(Problem::new(inputs, outputs, verify)
        .reading(read)
        .evaluating(EXP_MULTIPLICATIONS + 4.0))
}

fn verify(inputs: &Tensors, checker: &Checker) -> Verdict {
    let (x, smooth) = (&inputs["scatter_tokens"], &inputs["smooth_scale"]);
    let owners = moe::owners(inputs);
    verify_quantized(checker, QUANTIZED, &|row| {
        let all = factors(x, row).zip(smooth.row(owners[row]?));
        Some(all.map(|((gate, up), smooth)| gate * up * smooth).collect())
    })
}
