//! Each finding appears when it holds, and only then.

use serde_json::{Value, json};
use tokenroof_analysis::findings;
use tokenroof_testkit::tiny::{Tiny, change_nodes, change_weights};
use tokenroof_trace::{Phase, Place, Timing};

use crate::{assert_near, summarize};

fn all(trace: &Tiny) -> Vec<Value> {
    let found = findings::of(&summarize(trace, false));
    found.iter().map(|finding| json!(finding)).collect()
}

fn found(trace: &Tiny, kind: &str) -> Option<Value> {
    all(trace).into_iter().find(|it| it["kind"] == kind)
}

#[track_caller]
fn appears(kind: &str, change: impl Fn(&mut Tiny)) -> Value {
    let mut trace = Tiny::usual();
    assert_eq!(found(&trace, kind), None);
    change(&mut trace);
    found(&trace, kind).unwrap()
}

fn words(text: &str) -> Vec<String> {
    text.split(' ').map(str::to_owned).collect()
}

#[test]
fn a_build_without_the_cpus_features_is_named_first_unless_a_gpu_does_the_work() {
    let mut trace = Tiny::usual();
    trace.machine.cpu_features = words("SSE3 AVX2 FMA BMI2");
    assert_eq!(found(&trace, "unused_cpu_features"), None);
    trace.process.cpu_features = Some(words("SSE3 AVX2 FMA"));
    assert_eq!(found(&trace, "unused_cpu_features"), None);
    trace.process.cpu_features = Some(words("SSE3"));
    assert_eq!(all(&trace)[0]["features"], json!(["AVX2", "FMA"]));
    for step in &mut trace.steps {
        change_nodes(step, |node, timing| {
            (node.backend, *timing) = ("CUDA0".into(), Timing::NotMeasured)
        });
    }
    assert_eq!(found(&trace, "unused_cpu_features"), None);
}

#[test]
fn bandwidth_is_judged_against_the_measured_limit() {
    let mut trace = Tiny::usual();
    let below = found(&trace, "below_limit").unwrap();
    assert_near(&below["most_tokens_per_second"], 20e9 / 16_232.0);
    let bound = appears("memory_bound", |it| it.memory_bytes_per_second = 15e9);
    assert_near(&bound["bytes_per_step"], 16_232.0);
    assert_near(&bound["share_of_limit"], 16_232.0 / 18_750.0);
    let fed = appears("cache_fed", |it| it.memory_bytes_per_second = 5e9);
    assert_near(&fed["share_of_limit"], 16_232.0 / 6250.0);
    trace.ends = false;
    assert_eq!(found(&trace, "below_limit"), None);
}

#[test]
fn a_mean_over_several_thread_counts_is_not_judged() {
    let mut trace = Tiny::usual();
    trace.steps[3].threads = Some(1);
    assert!(all(&trace).iter().all(|it| it["share_of_limit"].is_null()));
}

#[test]
fn disk_threads_uploads_and_pauses_are_noticed() {
    let disk = appears("disk_reads", |trace| {
        trace.steps[3].disk_bytes = Some(2000);
        trace.machine.memory_limit_bytes = Some(10_000);
    });
    assert_near(&disk["least_share_of_time"], 0.4);
    assert_eq!(disk["exceeds_memory"], true);
    let crowd = appears("too_many_threads", |it| it.machine.logical_cpus = Some(1));
    assert_eq!([&crowd["threads"], &crowd["logical_cpus"]], [2, 1]);
    let uploads = appears("uploads", |trace| {
        change_weights(&mut trace.steps[1], |weight| weight.place = Place::Uploaded);
    });
    assert_eq!(uploads["phase"], "prompt");
    assert_near(&uploads["bytes_per_step"], 16_000.0);
    let between = appears("between_steps", |trace| trace.steps[3].time_ns += 2450);
    assert_near(&between["share_of_time"], 0.5);
}

#[test]
fn a_blocks_matrices_count_as_one_whatever_their_labels() {
    let mut trace = Tiny::usual();
    let largest = |trace: &Tiny| found(trace, "largest_component").unwrap();
    assert_eq!(largest(&trace)["component"], "Output Projection");
    for step in &mut trace.steps {
        change_nodes(step, |node, _| {
            node.sources.retain(|_| node.op != "MUL_MAT")
        });
    }
    for tensor in &mut trace.models[0].tensors {
        tensor.component.clone_from(&tensor.name);
    }
    assert_eq!(largest(&trace)["component"], "MoE Experts");
    assert_near(&largest(&trace)["share_of_time"], 400.0 / 1250.0);
}

#[test]
fn skew_is_claimed_only_from_enough_real_tokens() {
    let mut trace = Tiny::default();
    for position in 0..40 {
        assert!(position != 39 || found(&trace, "hot_experts").is_none());
        trace.step(Phase::Generate, &[(0, position, [0, 1 + position % 3])]);
    }
    assert_eq!(found(&trace, "hot_experts").unwrap()["hot_share"], 0.5);
    trace.process.command = words("/bin/llama-bench -m m.gguf");
    assert_eq!(found(&trace, "hot_experts"), None);
}
