//! Adds each expert's rows, weighted, back into their tokens.

use super::dynamic_quant::near_one;
use super::moe::{self, Share};
use super::prelude::*;

pub(super) const MOE_GATHER: Operator = Operator::model("moe_gather", PARAMS, define);

const PARAMS: &[Param] = &[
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
];

fn define(args: Args) -> Definition {
    let (dtype, width) = (args.dtype("dtype"), args.count("hidden_size"));
    let share = Share::new(args)?;
    let (rows, touched) = (share.rows(), bytes(dtype, &[share.used_tokens(), width]));
    // It starts as the residual.
    let output = Spec::normal("convergent_tokens", dtype, &[share.tokens, width]);
    let inputs = vec![
        Spec::normal("scatter_tokens", dtype, &[rows, width]),
        Spec::counts("scatter_token_id", &[rows], move |row| share.token_of(row)),
        near_one("scatter_token_weight", &[rows]),
    ];
    let read = total_bytes(&inputs) + touched;
    let problem = Problem::new(inputs, vec![output], verify);
    Ok(problem.reading(read).writing(touched))
}

fn verify(inputs: &Tensors, checker: &Checker) -> Verdict {
    let (src, weights) = (&inputs["scatter_tokens"], &inputs["scatter_token_weight"]);
    let (before, width) = (&checker.before["convergent_tokens"], src.width());
    let mut rows_of = vec![Vec::new(); before.shape[0]];
    for (row, token) in inputs["scatter_token_id"].counts().enumerate() {
        rows_of[token].push(row);
    }
    checker.rows("convergent_tokens", |token, expected| {
        if rows_of[token].is_empty() {
            return;
        }
        for (column, expected) in expected.iter_mut().enumerate() {
            let term = |&row: &usize| src.at(row * width + column) * weights.at(row);
            let terms = rows_of[token].iter().map(term);
            *expected = Expected::sum(terms.chain([before.at(token * width + column)]));
        }
    })
}
