//! Each finding appears when it holds, and only then.

use tokenroof_trace::{Phase, Place, Timing};

use crate::entry;
use crate::tiny::{Tiny, change_nodes, change_weights};

fn found(trace: &Tiny, kind: &str) -> Option<String> {
    let report = trace.report();
    let mut findings = report["findings"].as_array().unwrap().iter();
    let finding = findings.find(|finding| finding["kind"] == kind)?;
    Some(finding["text"].as_str().unwrap().to_owned())
}

#[track_caller]
fn assert_appears(kind: &str, phrase: &str, change: impl Fn(&mut Tiny)) {
    let mut trace = Tiny::usual();
    assert_eq!(found(&trace, kind), None);
    change(&mut trace);
    let text = found(&trace, kind).unwrap_or_default();
    assert!(text.contains(phrase), "{text}");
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
    let text = trace.report()["findings"][0]["text"].to_string();
    assert!(
        text.contains("leaves the CPU's AVX2 and FMA unused"),
        "{text}"
    );
    for step in &mut trace.steps {
        change_nodes(step, |node, timing| {
            (node.backend, *timing) = ("CUDA0".into(), Timing::NotMeasured)
        });
    }
    assert_eq!(found(&trace, "unused_cpu_features"), None);
}

#[test]
fn bandwidth_is_judged_against_the_measured_limit() {
    let trace = Tiny::usual();
    assert!(
        found(&trace, "below_limit")
            .unwrap()
            .contains("would allow 1232134 tokens")
    );
    assert_appears("memory_bound", "16.2 kB a step at 87%", |trace| {
        trace.memory_bytes_per_second = 15e9
    });
    assert_appears("cache_fed", "260%", |trace| {
        trace.memory_bytes_per_second = 5e9
    });
    assert_eq!(
        found(
            &Tiny {
                ends: false,
                ..trace
            },
            "below_limit"
        ),
        None
    );
}

#[test]
fn disk_threads_uploads_and_pauses_are_noticed() {
    assert_appears(
        "disk_reads",
        "takes 40% of the time. The model is larger",
        |trace| {
            trace.steps[3].disk_bytes = Some(2000);
            trace.machine.memory_limit_bytes = Some(10_000);
        },
    );
    assert_appears("too_many_threads", "2 threads share 1 CPU", |trace| {
        trace.machine.logical_cpus = Some(1)
    });
    assert_appears(
        "uploads",
        "prompt processing, each step uploads 16.0 kB",
        |trace| {
            change_weights(&mut trace.steps[1], |weight| weight.place = Place::Uploaded);
        },
    );
    assert_appears("between_steps", "50% of the time", |trace| {
        trace.steps[3].time_ns += 2450
    });
}

#[test]
fn skew_is_claimed_only_from_enough_real_tokens() {
    let mut trace = Tiny::new();
    for position in 0..40 {
        assert!(position != 39 || found(&trace, "hot_experts").is_none());
        trace.step(Phase::Generate, &[(0, position, [0, 1 + position % 3])]);
    }
    assert_eq!(
        entry(&trace.report()["findings"], "kind", "hot_experts")["hot_share"],
        0.5
    );
    trace.process.command = words("/bin/llama-bench -m m.gguf");
    assert_eq!(found(&trace, "hot_experts"), None);
}
