//! Hot experts, reuse from token to token, and the comparison of traces.

use serde_json::json;
use tokenroof_analysis::summary::overlaps;
use tokenroof_testkit::tiny::{TOKEN_BYTES, Tiny};
use tokenroof_trace::Phase;

use crate::{assert_near, entry, figures, summarize};

#[test]
fn counts_and_reuse_follow_the_tokens_that_each_layer_routed() {
    let report = figures(&Tiny::usual());
    let experts = &report["models"][0]["experts"];
    let routers = json!([
        {"layer": 0, "expert_bytes": 512, "tokens": 5, "counts": [4, 4, 2, 0]},
        {"layer": 1, "expert_bytes": 512, "tokens": 3, "counts": [2, 3, 1, 0]},
    ]);
    assert_eq!(experts["routers"], routers);
    assert_eq!(experts["never_chosen"], 2);
    assert_near(&experts["hot_share"], 7.0 / 16.0);
    let reuse = json!([
        {"phase": "prompt", "choices": 4, "reused": 2, "share": 0.5, "chance": 0.5},
        {"phase": "generate", "choices": 8, "reused": 6, "share": 0.75, "chance": 0.5},
    ]);
    assert_eq!(experts["reuse"], reuse);
}

#[test]
fn reuse_is_within_a_sequence_and_never_across_a_restart() {
    let mut trace = Tiny::default();
    trace.step(Phase::Generate, &[(0, 7, [0, 1]), (1, 8, [2, 3])]);
    trace.step(Phase::Generate, &[(1, 9, [2, 3]), (0, 8, [0, 1])]);
    trace.step(Phase::Generate, &[(0, 0, [2, 3])]);
    let report = figures(&trace);
    let reuse = &report["models"][0]["experts"]["reuse"][0];
    assert_eq!(
        (&reuse["choices"], &reuse["reused"]),
        (&json!(8), &json!(8))
    );
}

#[test]
fn unseen_routing_gives_exact_bytes_for_one_token_and_a_bound_for_more() {
    let mut trace = Tiny::usual();
    for routing in trace.steps.iter_mut().flat_map(|step| &mut step.routing) {
        (routing.experts, routing.complete) = (Vec::new(), false);
    }
    let report = figures(&trace);
    let model = &report["models"][0];
    let [prompt, generate] =
        ["prompt", "generate"].map(|name| entry(&model["phases"], "phase", name));
    assert_near(&generate["weight_bytes_per_token"], TOKEN_BYTES as f64);
    assert_eq!(
        (&generate["partial"], &prompt["partial"]),
        (&json!(false), &json!(true))
    );
    assert!(prompt["bytes_per_second"].is_null() && model["experts"]["never_chosen"].is_null());
    assert_eq!(model["never_read"]["bytes"], 1344);
}

#[test]
fn one_traces_hot_experts_are_scored_on_another() {
    let trace = |choices: [[u32; 2]; 2]| {
        let mut trace = Tiny::default();
        trace.step(Phase::Generate, &[(0, 0, choices[0]), (1, 0, choices[1])]);
        trace
    };
    let mut other = Tiny::usual();
    for tensor in &mut other.models[0].tensors {
        tensor.experts = tensor.experts.map(|_| 8);
    }
    let traces = [trace([[0, 1], [0, 2]]), trace([[3, 0], [3, 1]]), other];
    let summaries = traces.map(|trace| summarize(&trace, false));
    let pairs = overlaps(&summaries.each_ref());
    let expected =
        json!({"chosen_on": 0, "scored_on": 1, "shared": 0.0, "coverage": 0.25, "chance": 0.25});
    assert_eq!(json!(pairs[1]), expected);
    assert!(
        pairs
            .iter()
            .all(|it| (it.chosen_on == 2) == (it.scored_on == 2))
    );
}
