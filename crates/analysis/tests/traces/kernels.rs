//! Kernels against their rooflines, and against the same kernels in another trace.

use serde_json::json;
use tokenroof_analysis::diff::{Difference, Profiler, USUAL_DRIFT, diff};
use tokenroof_analysis::summary::Summarizer;
use tokenroof_testkit::replay::replay;
use tokenroof_testkit::varied::{Trace, slow};
use tokenroof_trace::{Fact, Node, ThreadSpeeds};

use crate::{assert_near, entry};

fn is_output(node: &Node) -> bool {
    node.sources[0].name == "output.weight"
}

/// Its output projection has a type of its own, and takes `slowness` times as long.
fn traced(seed: u64, checksum: &str, drift: f64, slowness: f64) -> Trace {
    let retyped = Trace::new(seed).nodes(|node| {
        if is_output(node) {
            node.sources[0].data_type = "Q6_K".into();
        }
    });
    let trace = retyped.facts(|fact| match fact {
        Fact::Process(it) => it.libraries = [("libggml-cpu".into(), checksum.into())].into(),
        Fact::Model(it) => it.tensors.last_mut().unwrap().data_type = "Q6_K".into(),
        _ => {}
    });
    trace.slowed(|node| drift * if is_output(node) { slowness } else { 1.0 })
}

fn difference(a: &Trace, b: &Trace) -> Difference {
    let [a, b] = [a, b].map(|trace| {
        let mut profiler = Profiler::default();
        let info = replay(&trace.bytes(), |step, info| profiler.add(step, info));
        [profiler.snapshot("t", &info).unwrap()]
    });
    diff(&a, &b, USUAL_DRIFT).unwrap()
}

#[test]
fn one_slow_kernel_is_named_through_any_drift_and_drift_alone_names_none() {
    let a = traced(1, "a", 1.0, 1.0);
    for drift in [0.9, 1.0, 1.15] {
        let found = difference(&a, &traced(2, "b", drift, 1.2));
        let named = Vec::from_iter(
            found
                .slowdowns(0.1)
                .into_iter()
                .filter_map(|it| Some((it.kernel?, it.change))),
        );
        let [(kernel, change)] = named[..] else {
            panic!("{named:?}");
        };
        assert_eq!(kernel.data_type.as_deref(), Some("Q6_K"));
        assert!((change - 0.2).abs() < 0.01, "{change}");
        assert_eq!(json!(found.phases[0])["changes"][0]["aspect"], "library");
        assert!(found.slowdowns(0.3).is_empty());
        assert!(
            difference(&a, &traced(2, "b", drift, 1.0))
                .slowdowns(0.0)
                .is_empty()
        );
    }
}

#[test]
fn a_kernel_that_got_faster_does_not_make_the_others_slower() {
    let found = difference(&traced(1, "a", 1.0, 1.0), &traced(2, "b", 1.0, 0.7));
    assert!(found.phases[0].by_kernel[0].real);
    assert!(found.slowdowns(0.0).is_empty());
}

#[test]
fn a_kernel_is_held_against_what_its_own_threads_can_read_and_multiply() {
    let roofline = |phase: &str, peak: Option<f64>| {
        let mut trace = Trace::new(1);
        trace.speeds.by_threads = vec![ThreadSpeeds {
            threads: 2,
            memory_bytes_per_second: Some(25e9),
            int8_operations_per_second: Some(1e15),
            float_operations_per_second: peak,
        }];
        let mut summarizer = Summarizer::new(false);
        let info = replay(&trace.bytes(), |step, info| summarizer.add(step, info));
        let phases = &json!(summarizer.snapshot(&info))["models"][0]["phases"];
        let mut kernels = entry(phases, "phase", phase)["by_kernel"]
            .as_array()
            .unwrap()
            .iter();
        let output = kernels.find(|it| it["key"]["shape"] == json!([1024, 32768]));
        output.unwrap()["roofline"].clone()
    };
    // Each weight is two bytes and two operations.
    let amount = 2.0 * 1024.0 * 32768.0;
    assert_near(
        &roofline("generate", None)["time_ns"],
        120.0 * amount / 25.0,
    );
    assert!(roofline("prompt", None).is_null());
    assert_eq!(roofline("prompt", Some(1e12))["is_arithmetic"], false);
    assert_eq!(roofline("prompt", Some(1e7))["is_arithmetic"], true);
}

#[test]
fn faster_attention_does_not_make_the_products_of_a_model_of_one_type_slower() {
    let b = Trace::new(2).slowed(|node| {
        if node.op == "FLASH_ATTN_EXT" {
            0.5
        } else {
            1.0
        }
    });
    let with_weight =
        |trace: Trace| trace.slowed(|node| if node.weights().count() > 0 { 0.1 } else { 1.0 });
    let found = difference(&with_weight(Trace::new(1)), &with_weight(b));
    assert_eq!(found.phases[0].by_kernel[0].kernel.op, "FLASH_ATTN_EXT");
    assert!(found.phases[0].by_kernel[0].real && found.slowdowns(0.0).is_empty());
}

#[test]
fn no_kernel_has_changed_between_runs_of_the_very_same_libraries() {
    let found = difference(&traced(1, "a", 1.0, 1.0), &traced(2, "a", 1.0, 1.3));
    assert!(found.slowdowns(0.0).is_empty());
}

#[test]
fn a_busy_machine_that_slowed_one_type_less_than_the_other_names_no_kernel() {
    let busy = traced(1, "a", 1.44, 1.18 / 1.44);
    let found = difference(&busy, &traced(2, "b", 1.0, 1.0));
    assert!(found.slowdowns(0.0).is_empty());
    let found = difference(&traced(2, "b", 1.0, 1.0), &traced(1, "a", 1.4, 1.0));
    assert!(found.slowdowns(0.0).is_empty());
    assert!(found.doubts(0.3).count() > 0 && found.doubts(0.5).count() == 0);
}

#[test]
fn a_ratio_that_follows_the_machines_load_within_a_run_is_not_blamed_on_the_build() {
    // A neighbour slows small operators fully, most products by half of that, and the output not at all.
    let loaded = |seed, checksum, least: f64| {
        let mut number = 0;
        traced(seed, checksum, 1.0, 1.0).steps(|step| {
            let load = least * if number / 30 % 2 == 0 { 1.0 } else { 1.3 };
            number += 1;
            slow(step, |node| match node.op.starts_with("MUL_MAT") {
                true if is_output(node) => 1.0,
                true => load.sqrt(),
                false => load,
            });
        })
    };
    let found = difference(&loaded(1, "a", 1.0), &loaded(2, "b", 1.4));
    let changes = found
        .phases
        .iter()
        .flat_map(|it| &it.by_kernel)
        .filter(|it| it.kernel.shape.is_some());
    let largest = changes
        .filter_map(|it| it.relative_change)
        .map(f64::abs)
        .reduce(f64::max);
    assert!(largest.unwrap() < 0.03, "{largest:?}");
}
