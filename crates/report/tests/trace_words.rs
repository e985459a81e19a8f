//! What the views of traces say.

use tokenroof_analysis::diff::{Profiler, USUAL_DRIFT, diff};
use tokenroof_analysis::summary::Summarizer;
use tokenroof_report::run_diff;
use tokenroof_report::trace::{Traced, text};
use tokenroof_testkit::replay::replay;
use tokenroof_testkit::tiny::{Tiny, change_nodes, change_weights, table};
use tokenroof_testkit::varied::Trace;
use tokenroof_trace::{Context, Miss, Phase, Place, Timing};

fn report(traces: &[&Tiny]) -> String {
    let summarize = |(trace, name): (&&Tiny, char)| {
        let mut summarizer = Summarizer::new(false);
        let info = replay(&trace.bytes(), |step, info| summarizer.add(step, info));
        Traced {
            path: format!("{name}.trace"),
            summary: summarizer.snapshot(&info),
        }
    };
    text(
        &Vec::from_iter(traces.iter().zip('a'..).map(summarize)),
        false,
    )
}

/// Wherever the lines were broken.
#[track_caller]
fn assert_says(text: &str, phrase: &str) {
    let unbroken = Vec::from_iter(text.split_whitespace()).join(" ");
    assert!(unbroken.contains(phrase), "{text}");
}

#[track_caller]
fn assert_reports(phrase: &str, change: impl Fn(&mut Tiny)) {
    let mut trace = Tiny::usual();
    change(&mut trace);
    assert_says(&report(&[&trace]), phrase);
}

#[test]
fn findings_give_their_figures() {
    assert_reports("would allow 1232134 tokens", |_| {});
    assert_reports(
        "1. This build of llama.cpp leaves the CPU's AVX2 and FMA unused",
        |trace| {
            trace.machine.cpu_features = vec!["AVX2".into(), "FMA".into()];
            trace.process.cpu_features = Some(vec!["SSE3".into()]);
        },
    );
    assert_reports("16.2 kB a step at 87%", |it| {
        it.memory_bytes_per_second = 15e9
    });
    assert_reports("reads at 260%", |it| it.memory_bytes_per_second = 5e9);
    assert_reports("takes 40% of the time. The model is larger", |trace| {
        trace.steps[3].disk_bytes = Some(2000);
        trace.machine.memory_limit_bytes = Some(10_000);
    });
    assert_reports("2 threads share 1 CPU", |it| {
        it.machine.logical_cpus = Some(1)
    });
    assert_reports("prompt processing, each step uploads 16.0 kB", |trace| {
        change_weights(&mut trace.steps[1], |weight| weight.place = Place::Uploaded);
    });
    assert_reports("1. 50% of the time", |trace| trace.steps[3].time_ns += 2450);
}

#[test]
fn what_was_not_measured_is_called_so() {
    assert_reports("Disk not measured", |_| {});
    assert_reports("MUL_MAT not measured - 12.8 kB - -", |trace| {
        for step in &mut trace.steps {
            change_nodes(step, |node, timing| {
                (node.backend, *timing) = ("Vulkan0".into(), Timing::NotMeasured);
            });
        }
    });
}

#[test]
fn thread_counts_drafts_and_the_disk_get_their_lines() {
    assert_reports(
        "generate 0 0 77 1 1 400000 generate 0 3 77 2 2 800000",
        |trace| {
            let step = trace.step(Phase::Generate, &[(0, 0, [0, 1])]);
            (step.threads, step.duration_ns) = (Some(1), 2250);
        },
    );
    assert_reports("Draft m.gguf", |trace| {
        trace.models.push(table());
        trace.contexts = [(0, false), (1, true)]
            .map(|(model, is_draft)| Context {
                model,
                is_draft: Some(is_draft),
                ..Context::default()
            })
            .into();
        trace.steps[3].context = 1;
        change_weights(&mut trace.steps[3], |weight| weight.model = 1);
    });
    let disk = "Disk 4.10 kB in generation (2.05 kB a token, 1 major fault); 9.00 kB of the \
        model resident; most missed: blk.0.ffn_up_exps.weight (100%)";
    assert_reports(disk, |trace| {
        let step = &mut trace.steps[3];
        (step.disk_bytes, step.major_faults) = (Some(4096), Some(1));
        step.resident_bytes = Some(9000);
        step.misses = Some(vec![Miss {
            model: 0,
            tensor: 2,
            expert: Some(2),
            file_offset: 14_000,
            bytes: 256,
        }]);
    });
}

#[test]
fn hot_experts_are_compared_only_within_a_model() {
    let [a, b] = [[[0, 1], [0, 2]], [[3, 0], [3, 1]]].map(|[first, second]| {
        let mut trace = Tiny::default();
        trace.step(Phase::Generate, &[(0, 0, first), (1, 0, second)]);
        trace
    });
    let mut other = Tiny::usual();
    for tensor in &mut other.models[0].tensors {
        tensor.experts = tensor.experts.map(|_| 8);
    }
    assert_says(
        &report(&[&a, &b, &other]),
        "2: b.trace 0.0% (0.0%) 50% other model",
    );
    assert_says(&report(&[&a, &other]), "Experts not compared");
}

fn difference(a: Trace, b: Trace) -> String {
    let [a, b] = [a, b].map(|trace| {
        let mut profiler = Profiler::default();
        let info = replay(&trace.bytes(), |step, info| profiler.add(step, info));
        [profiler.snapshot("t", &info).unwrap()]
    });
    run_diff::text(&diff(&a, &b, USUAL_DRIFT).unwrap(), false)
}

#[test]
fn a_verdict_names_its_cause() {
    let slower = Trace::new(2).slowed(|_| 1.9);
    let said = difference(Trace::new(1), slower.steps(|step| step.threads = Some(1)));
    assert_says(&said, "slower in generation");
    assert_says(&said, "The cause is threads (A: 2; B: 1)");

    let routing =
        Trace::new(2).slowed(|node| match node.sources[0].name.contains("ffn_gate_inp") {
            true => 30.0,
            false => 1.0,
        });
    assert_says(&difference(Trace::new(1), routing), "MoE Router went from");

    let warm = Trace::new(1).loaded_in(200_000_000, 0);
    let said = difference(warm, Trace::new(2).loaded_in(210_000_000, 250_000_000));
    assert_says(&said, "No real change");
    assert_says(&said, "They do differ in reading from disk");

    let mut pausing = Trace::new(2);
    pausing.pause_ns = 80_000_000;
    let said = difference(Trace::new(1), pausing);
    assert_says(&said, "Unconfirmed");
    assert_says(&said, "Repeat both");
}
