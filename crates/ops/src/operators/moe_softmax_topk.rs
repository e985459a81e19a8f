//! A router's choice of experts, and their weights.

use super::prelude::*;
use super::softmax::expect_softmax;

pub(super) const MOE_SOFTMAX_TOPK: Operator = Operator::model("moe_softmax_topk", PARAMS, define);

/// The weights add up to 1 either way, so the two orders give the same result.
const ORDERS: &[&str] = &["pre-softmax", "post-softmax"];
const PARAMS: &[Param] = &[
    Param::choice("dtype", &["float32"], "float32"),
    Param::size("num_tokens", 32_768),
    Param::size("num_experts", 64),
    Param::size("topk", 4),
    Param::choice("compute_mode", ORDERS, "pre-softmax"),
];

fn define(args: Args) -> Definition {
    let [rows, experts, k] = args.counts(["num_tokens", "num_experts", "topk"]);
    require(k <= experts, "topk must be at most num_experts")?;
    let logits = Spec::normal("gating_output", Dtype::Float32, &[rows, experts]);
    let outputs = vec![
        Spec::unwritten("selected_experts", Dtype::Int32, &[rows, k]),
        Spec::unwritten("moe_weights", Dtype::Float32, &[rows, k]),
    ];
    Ok(Problem::new(vec![logits], outputs, verify))
}

/// Any order is right, and any choice among logits that a softmax cannot tell apart.
fn verify(inputs: &Tensors, checker: &Checker) -> Verdict {
    let src = &inputs["gating_output"];
    let selected = &checker.results["selected_experts"];
    let k = selected.width();
    let choices = |row: usize| &selected.elements::<i32>()[row * k..][..k];
    let chosen_logits = |row: usize| {
        let mut others: Vec<_> = src.row(row).map(Some).collect();
        let take = |&expert: &i32| others.get_mut(expert as usize)?.take();
        let chosen: Vec<f64> = choices(row).iter().map(take).collect::<Option<_>>()?;
        let least = chosen.iter().copied().fold(f64::INFINITY, f64::min);
        let is_better = |other: f64| other > least + checker.slack();
        (!others.into_iter().flatten().any(is_better)).then_some(chosen)
    };
    let mut verdict = Verdict::default();
    for row in (0..src.shape[0]).filter(|&row| chosen_logits(row).is_none()) {
        let choices = choices(row);
        verdict.fail(|| format!("selected_experts[{row}] is {choices:?}, not the {k} largest"));
    }
    verdict.and(checker.rows("moe_weights", |row, expected| {
        expect_softmax(chosen_logits(row).unwrap_or_default().into_iter(), expected);
    }))
}
