//! Sends tokens to their experts' rows, weighted, smoothed and quantised. The routing is timed too.

use super::dynamic_quant::{near_one, quantized, verify_quantized};
use super::moe::{self, COUNT, START, Share};
use super::prelude::*;

pub(super) const MOE_SCATTER_DYNAMIC_QUANT: Operator =
    Operator::model("moe_scatter_dynamic_quant", PARAMS, define);

const PARAMS: &[Param] = &moe::quantizer_params(4096);
const QUANTIZED: [&str; 2] = ["scatter_tokens", "scatter_per_token_scale"];
const SOURCES: &str = "scatter_tokens_offset";

fn define(args: Args) -> Definition {
    let (dtype, width) = (args.dtype("dtype"), args.count("hidden_size"));
    let share = Share::new(args)?;
    let (rows, experts, choices) = (share.rows(), share.experts(), [share.tokens, share.topk]);
    let router = share.clone();
    let inputs = vec![
        Spec::normal("hidden_states", dtype, &[share.tokens, width]),
        Spec::counts("selected_experts", &choices, move |at| {
            router.selected_expert(at)
        }),
        near_one("moe_weights", &choices),
        near_one("smooth_scale", &[experts, width]),
    ];
    let mut outputs = quantized(QUANTIZED, [rows, width]);
    let lists = [(SOURCES, rows), (COUNT, experts), (START, experts)];
    outputs.extend(lists.map(|(name, len)| Spec::unwritten(name, Dtype::Int32, &[len])));
    let read = bytes(dtype, &[share.used_tokens(), width])
        + bytes(Dtype::Int32, &choices)
        + bytes(Dtype::Float32, &[share.routed_rows()])
        + bytes(Dtype::Float32, &[share.busy_experts(), width]);
    let reference = move |inputs: &_, checker: &Checker| verify(&share, inputs, checker);
    Ok(Problem::new(inputs, outputs, reference)
        .reading(read)
        .evaluating(2.0))
}

/// Each row's expert, token and weight.
fn route(share: &Share, inputs: &Tensors) -> Vec<(usize, usize, f64)> {
    let mut rows = Vec::new();
    for expert in 0..share.shared_experts {
        let tokens = share.shared_tokens.clone();
        rows.extend(tokens.map(|token| (expert, token, 1.0)));
    }
    let weights = &inputs["moe_weights"];
    for (at, expert) in inputs["selected_experts"].counts().enumerate() {
        if share.routed.contains(&expert) {
            let own = share.shared_experts + expert - share.routed.start;
            rows.push((own, at / share.topk, weights.at(at)));
        }
    }
    rows.sort_by_key(|row| row.0);
    rows
}

fn verify(share: &Share, inputs: &Tensors, checker: &Checker) -> Verdict {
    let (x, smooth) = (&inputs["hidden_states"], &inputs["smooth_scale"]);
    let rows = route(share, inputs);
    let first_row = |expert: usize| rows.partition_point(|row| row.0 < expert);
    let count = |expert| first_row(expert + 1) - first_row(expert);
    let exactly = |value: usize| Expected::exactly(value as f64);
    let source = |row: usize| {
        rows.get(row)
            .map_or(Expected::Untouched, |row| exactly(row.1))
    };
    let of_rows = verify_quantized(checker, QUANTIZED, &|row| {
        let &(expert, token, weight) = rows.get(row)?;
        let pairs = x.row(token).zip(smooth.row(expert));
        Some(pairs.map(|(x, smooth)| x * weight * smooth).collect())
    });
    of_rows
        .and(checker.elements(SOURCES, source))
        .and(checker.elements(COUNT, |expert| exactly(count(expert))))
        .and(checker.elements(START, |expert| exactly(first_row(expert))))
}
