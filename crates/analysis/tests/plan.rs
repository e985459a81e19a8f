//! The figures of a plan, for made-up traces.

use tokenroof_analysis::plan::{self, Caveat, Collector, Gpu, Options, Plan, Subject, Verdict};
use tokenroof_llama::allocation::Unanswered;
use tokenroof_testkit::replay::replay;
use tokenroof_testkit::varied::{Trace, WEIGHT_BYTES, slow};
use tokenroof_trace::Fact;

const KV_BYTES: u64 = 32 << 20;
const TOO_LITTLE: u64 = 130_000_000;
const PLENTY: u64 = 1_000_000_000;

fn planned(traces: &[&Trace], ram: u64, vram: Option<u64>) -> Plan {
    let collected = traces.iter().map(|trace| {
        // A placement does not depend on routing.
        let mut collector = Collector::new(vram.map_or(1_000_000, |_| 1000));
        let info = replay(&trace.bytes(), |step, info| collector.add(step, info));
        collector.snapshot("t", &info).unwrap()
    });
    let options = Options {
        ram: Some(ram),
        gpus: vram.map(|memory_bytes| {
            vec![Gpu {
                memory_bytes,
                ..Gpu::default()
            }]
        }),
        ..Options::default()
    };
    let subject = Subject::of_traces(&Vec::from_iter(collected)).unwrap();
    plan(&subject, &options)
}

fn plan(subject: &Subject, options: &Options) -> Plan {
    plan::plan(subject, options, &mut |_| Err(Unanswered::NotAsked), || {
        None
    })
    .unwrap()
}

fn text(value: impl serde::Serialize) -> String {
    serde_json::to_string(&value).unwrap()
}

#[test]
fn with_room_for_everything_the_prediction_is_the_traced_speed() {
    let trace = Trace::new(1);
    let plan = planned(&[&trace], WEIGHT_BYTES, None);
    assert_eq!(plan.outcome.host.weight_bytes, WEIGHT_BYTES);
    assert!(matches!(plan.outcome.advice.verdict, Verdict::Fits { .. }));
    let speed = plan.outcome.prediction.tokens_per_second.unwrap();
    assert!((speed.expected * trace.seconds_a_token() - 1.0).abs() < 1e-9);
    assert!(speed.low < speed.expected && speed.expected < speed.high);
}

#[test]
fn misses_fall_with_memory_and_nothing_beats_beladys_rule() {
    let plan = planned(&[&Trace::new(1), &Trace::new(2)], TOO_LITTLE, None);
    assert_eq!((plan.traces, plan.generated_tokens), (2, 240));
    let misses = |policy| {
        let curve = plan.at_budget.iter().find(|it| it.policy.name() == policy);
        curve.unwrap().points[0].total_misses
    };
    for policy in ["plain_lru", "lru", "lfu", "lrfu", "hot_set"] {
        assert!(misses("belady") < misses(policy), "{policy}");
    }
    // The made-up routing has steady favourites and no memory.
    assert!(misses("lfu") < misses("lru"));
    for curve in &plan.curves {
        let ratios = Vec::from_iter(curve.points.iter().map(|point| point.miss_ratio));
        assert!(ratios[10..].is_sorted_by(|a, b| a >= b), "{curve:?}");
        assert!(ratios[0] > 0.9 && ratios[19] == 0.0, "{curve:?}");
    }
}

#[test]
fn a_repeated_text_is_not_scored_against_itself() {
    let trace = Trace::new(1);
    let twice = planned(&[&trace, &trace], TOO_LITTLE, None);
    assert_eq!(
        text(&twice.at_budget),
        text(planned(&[&trace], TOO_LITTLE, None).at_budget)
    );
    assert!(
        twice
            .caveats
            .contains(&Caveat::Repeated { trace: "t".into() })
    );
}

#[test]
fn steps_that_waited_for_the_disk_do_not_count_as_compute() {
    let (warm, mut cold) = (Trace::new(1), Trace::new(1));
    for step in &mut cold.steps[..30] {
        slow(step, |_| 50.0);
        step.disk_bytes = Some(1 << 20);
    }
    let seconds = planned(&[&cold], PLENTY, None)
        .outcome
        .prediction
        .cpu_seconds;
    assert!((seconds.unwrap().expected / warm.seconds_a_token() - 1.0).abs() <= 0.01);
}

#[test]
fn more_gpu_memory_holds_more_and_is_never_overfilled() {
    let trace = Trace::new(1).program(&["llama-server"], "-ngl --n-cpu-moe -ot --fit -c");
    let trace = trace.facts(|fact| {
        if let Fact::Context(context) = fact {
            context.kv_buffers.insert("CPU".into(), KV_BYTES);
        }
    });
    let mut last = 0;
    for vram in (0..400_000_000).step_by(25_000_000) {
        let plan = planned(&[&trace], PLENTY, Some(vram));
        let (host, gpu) = (plan.outcome.host, plan.outcome.gpu.unwrap());
        assert_eq!(host.weight_bytes + gpu.weight_bytes, WEIGHT_BYTES);
        assert_eq!(host.kv_bytes + gpu.kv_bytes, KV_BYTES);
        assert!((last..=vram).contains(&gpu.total_bytes), "{plan:#?}");
        last = gpu.total_bytes;
    }
    assert!(last > WEIGHT_BYTES + KV_BYTES);
}

#[test]
fn rewording_the_labels_changes_no_figure() {
    let reworded = Trace::new(1).facts(|fact| {
        if let Fact::Model(model) = fact {
            for tensor in &mut model.tensors {
                tensor.component = tensor.component.to_lowercase();
            }
        }
    });
    let plan = |trace: &Trace| text(planned(&[trace], TOO_LITTLE, Some(TOO_LITTLE)));
    assert_eq!(plan(&reworded), plan(&Trace::new(1)));
}

#[test]
fn a_snapshot_leaves_the_collector_as_it_was() {
    let trace = Trace::new(1);
    let (mut collector, mut snapshots) = (Collector::new(1_000_000), 0);
    let info = replay(&trace.bytes(), |step, info| {
        collector.add(step, info);
        snapshots += usize::from(collector.snapshot("t", info).is_ok());
    });
    assert_eq!(snapshots, 120);
    let subject = Subject::of_traces(&[collector.snapshot("t", &info).unwrap()]);
    let options = Options {
        ram: Some(TOO_LITTLE),
        ..Options::default()
    };
    let watched = plan(&subject.unwrap(), &options);
    assert_eq!(text(watched), text(planned(&[&trace], TOO_LITTLE, None)));
}
