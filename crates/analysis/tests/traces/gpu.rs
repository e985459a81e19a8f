//! A run whose layers are on a GPU.

use serde_json::json;
use tokenroof_analysis::diff::{Profiler, RowName, USUAL_DRIFT, diff};
use tokenroof_analysis::summary::Summarizer;
use tokenroof_testkit::replay::replay;
use tokenroof_testkit::varied::{TOKENS, Trace};
use tokenroof_trace::{Timer, Timing};

use crate::{assert_near, entry};

/// Every node of a layer takes 10 us there, after a gap of 1 us. A fifth of the gaps is uploads.
fn offloaded(gap_ns: u64) -> (Trace, u64) {
    let trace = Trace::new(1).nodes(|node| {
        if node.layer.is_some() {
            node.backend = "CUDA0".into();
        }
    });
    let gaps = trace.steps[0]
        .graph
        .nodes
        .iter()
        .filter(|it| it.is_on_device())
        .count() as u64;
    let mut trace = trace.steps(|step| {
        step.duration_ns = 0;
        for (node, timing) in step.graph.nodes.iter().zip(&mut step.timings) {
            let start_ns = step.duration_ns + if node.is_on_device() { gap_ns } else { 0 };
            *timing = Timing::Measured {
                start_ns,
                duration_ns: 10_000,
            };
            step.duration_ns = start_ns + 10_000;
        }
        (step.timers, step.upload_ns) = (vec![("CUDA0".into(), Timer::Carried)], gaps * gap_ns / 5);
    });
    trace.speeds.by_device = [("CUDA0".into(), 900e9)].into();
    (trace, gaps)
}

#[test]
fn each_back_end_is_held_against_its_own_memory_and_the_gaps_are_accounted_for() {
    let generation = |trace: &Trace| {
        let mut summarizer = Summarizer::new(false);
        let info = replay(&trace.bytes(), |step, info| summarizer.add(step, info));
        entry(
            &json!(summarizer.snapshot(&info))["models"][0]["phases"],
            "phase",
            "generate",
        )
        .clone()
    };
    let (mut trace, gaps) = offloaded(1000);
    let phase = generation(&trace);
    for (backend, limit) in [("CUDA0", 900e9), ("CPU", 40e9)] {
        let share = entry(&phase["by_backend"], "key", backend);
        assert_near(
            &share["share_of_limit"],
            share["bytes_per_second"].as_f64().unwrap() / limit,
        );
    }
    let all_gaps = gaps * u64::from(TOKENS);
    assert_eq!(
        [&phase["upload_ns"], &phase["waiting_ns"]],
        [200 * all_gaps, 800 * all_gaps]
    );
    assert_eq!(phase["timers"], json!({"CUDA0": {"carried": TOKENS}}));

    trace.speeds.by_device.clear();
    assert!(entry(&generation(&trace)["by_backend"], "key", "CUDA0")["share_of_limit"].is_null());
}

#[test]
fn a_difference_has_rows_for_uploads_and_for_waiting() {
    let [(a, gaps), (b, _)] = [1000, 11_000].map(|gap_ns| {
        let ((trace, gaps), mut profiler) = (offloaded(gap_ns), Profiler::default());
        let info = replay(&trace.bytes(), |step, info| profiler.add(step, info));
        ([profiler.snapshot("t", &info).unwrap()], gaps as f64)
    });
    let found = diff(&a, &b, USUAL_DRIFT).unwrap();
    let rows = &found.phases[0].tables.by_op;
    assert_eq!(
        [&rows[0].name, &rows[1].name],
        [&RowName::Waiting, &RowName::Uploads]
    );
    assert_near(&json!(rows[0].times.change_ms), 0.008 * gaps);
}
