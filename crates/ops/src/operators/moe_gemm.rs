//! Each expert's int8 rows times its int8 weights: exact sums, then scaled.

use super::moe::{self, Share};
use super::prelude::*;
use super::quant_matmul::{MAX_DEPTH, scales};

pub(super) const MOE_QUANT_GROUP_GEMM: Operator =
    Operator::model("moe_quant_group_gemm", PARAMS, define);

const PARAMS: &[Param] = &[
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
];

/// The standard deviation of a product of two uniform int8 values.
const TYPICAL_PRODUCT: f64 = 256.0 * 256.0 / 12.0;

fn define(args: Args) -> Definition {
    let [depth, width] = args.counts(["hidden_size", "new_hidden_size"]);
    require(
        depth <= MAX_DEPTH,
        "hidden_size must be at most 131071, or int32 sums could overflow",
    )?;
    let share = Share::new(args)?;
    let (rows, experts) = (share.rows(), share.experts());
    let int8 = |name, shape: &[usize]| Spec::new(name, Dtype::Int8, shape, Fill::AnyInt8);
    let mut inputs = vec![
        int8("scatter_tokens", &[rows, depth]),
        scales("per_token_scale", &[rows]),
        int8("experts_weight", &[experts, depth, width]),
        scales("experts_scale", &[experts, width]),
    ];
    inputs.extend(share.groups());
    let dst_dtype = args.dtype("dst_dtype");
    let outputs = vec![Spec::unwritten("y", dst_dtype, &[rows, width])];
    // Each row and each column that is in use has a scale.
    let vectors = rows + share.busy_experts() * width;
    let read = bytes(Dtype::Int8, &[vectors, depth]) + bytes(Dtype::Float32, &[vectors]);
    Ok(Problem::new(inputs, outputs, verify)
        .reading(read + share.group_bytes())
        .multiplying(Dtype::Int8, elements(&[rows, depth, width])))
}

fn verify(inputs: &Tensors, checker: &Checker) -> Verdict {
    let (x, weights) = (&inputs["scatter_tokens"], &inputs["experts_weight"]);
    let (row_scales, column_scales) = (&inputs["per_token_scale"], &inputs["experts_scale"]);
    let (depth, width, owners) = (x.width(), weights.width(), moe::owners(inputs));
    let (x, weights) = (x.elements::<i8>(), weights.elements::<i8>());
    // Reduced precision may round partial sums, which are of the typical size even where the whole is not.
    let partial_sum = match checker.precision {
        Dtype::Float32 => 0.0,
        _ => TYPICAL_PRODUCT * (depth as f64).sqrt(),
    };
    checker.rows("y", |row, expected| {
        let Some(expert) = owners[row] else { return };
        let mut sums = vec![0_i32; width];
        let levels = weights[expert * depth * width..].chunks_exact(width);
        for (&value, weights) in x[row * depth..][..depth].iter().zip(levels) {
            for (sum, &weight) in sums.iter_mut().zip(weights) {
                *sum += i32::from(i16::from(value) * i16::from(weight));
            }
        }
        for (column, sum) in sums.into_iter().map(f64::from).enumerate() {
            let scale = row_scales.at(row) * column_scales.at(expert * width + column);
            expected[column] = Expected::Computed {
                value: sum * scale,
                magnitude: (sum.abs() + partial_sum) * scale.abs(),
            };
        }
    })
}
