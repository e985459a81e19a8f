use tokenroof_llama::allocation::Unanswered;
use tokenroof_testkit::synthetic::Synthetic;

use super::*;
use crate::diff::{self, Profiler, Verdict};
use crate::plan::{self, Collector, Subject};
use crate::summary::Summarizer;

const PAUSE_NS: u64 = 20_000_000_000;

/// A one-token prompt and 100 generated tokens.
fn trace(change: impl FnOnce(&mut [Step])) -> (Vec<Step>, Info) {
    let synthetic = Synthetic {
        layers: 8,
        ..Synthetic::default()
    };
    let mut info = Info::default();
    synthetic
        .facts()
        .into_iter()
        .for_each(|fact| info.add(fact));
    let mut steps: Vec<_> = synthetic.steps().collect();
    change(&mut steps);
    (steps, info)
}

/// Puts off the first of `steps`, and so all the others.
fn delay(steps: &mut [Step], time_ns: u64) {
    steps.iter_mut().for_each(|step| step.time_ns += time_ns);
}

/// Stalls the last operator of the first of `steps`.
fn stall(steps: &mut [Step], time_ns: u64) {
    if let Some(Timing::Measured { duration_ns, .. }) = steps[0].timings.last_mut() {
        *duration_ns += time_ns;
    }
    steps[0].duration_ns += time_ns;
    delay(&mut steps[1..], time_ns);
}

impl Counter for Vec<Sifted> {
    fn count(&mut self, sifted: &Sifted, _: &Info) {
        self.push(sifted.clone());
    }
}

fn outliers(change: impl FnOnce(&mut [Step])) -> Vec<usize> {
    let ((steps, info), mut sieve) = (trace(change), Sieve::<Vec<Sifted>>::default());
    steps.iter().for_each(|step| sieve.add(step, &info));
    let sifted = sieve.settled(&info).counter;
    assert!(sifted.iter().map(|it| &it.step).eq(&steps));
    (0..steps.len())
        .filter(|&at| sifted[at].is_outlier)
        .collect()
}

#[test]
fn a_pause_is_found_wherever_it_falls() {
    for at in [0, 1, 50, 100] {
        assert_eq!(outliers(|steps| stall(&mut steps[at..], PAUSE_NS)), [at]);
    }
    assert_eq!(outliers(|steps| delay(&mut steps[7..], 300_000_000)), [7]);
    let thrice = |steps: &mut [Step]| (40..43).for_each(|at| stall(&mut steps[at..], PAUSE_NS));
    assert_eq!(outliers(thrice), [40, 41, 42]);
    let on_a_gpu = |steps: &mut [Step]| {
        stall(steps, PAUSE_NS);
        steps[0].timings.fill(Timing::NotMeasured);
        steps[0].stop = Some(Stop::During);
    };
    assert_eq!(outliers(on_a_gpu), [0]);
}

#[test]
fn what_belongs_to_the_run_is_kept() {
    let changes: [fn(&mut [Step]); 5] = [
        |_| {},
        |steps| (60..=100).for_each(|at| stall(&mut steps[at..], PAUSE_NS)),
        |steps| {
            (1..100)
                .step_by(5)
                .for_each(|at| stall(&mut steps[at..], PAUSE_NS))
        },
        |steps| {
            stall(&mut steps[1..], PAUSE_NS);
            steps[1].disk_bytes = Some(2_000_000_000);
        },
        // A server that was stopped while it waited for a request.
        |steps| {
            delay(&mut steps[50..], PAUSE_NS);
            (steps[50].phase, steps[50].stop) = (Phase::Prompt, Some(Stop::Before));
        },
    ];
    for change in changes {
        assert_eq!(outliers(change), [0; 0]);
    }
}

#[test]
fn a_pause_changes_no_rate_finding_plan_or_difference() {
    let analyse = |change: fn(&mut [Step])| {
        let (steps, info) = trace(change);
        let (mut summarizer, mut profiler) = (Summarizer::default(), Profiler::default());
        let mut recorder = Collector::new(100_000);
        for step in &steps {
            summarizer.add(step, &info);
            profiler.add(step, &info);
            recorder.add(step, &info);
        }
        let subject = Subject::of_traces(&[recorder.snapshot("t", &info).unwrap()]);
        let plan = plan::plan(
            &subject.unwrap(),
            &plan::Options::default(),
            &mut |_| Err(Unanswered::NotAsked),
            || None,
        )
        .unwrap();
        (
            summarizer.snapshot(&info),
            plan,
            profiler.snapshot("t", &info).unwrap(),
        )
    };
    let figures = |summary: &crate::summary::Summary, plan: &plan::Plan| {
        let phase = summary.models[0].main_phase().unwrap();
        [
            phase.tokens_per_second.unwrap(),
            phase.by_component[0].share_of_time.unwrap(),
            phase.between_steps_ns.unwrap() as f64,
            plan.outcome.prediction.tokens_per_second.unwrap().expected,
        ]
    };
    let (summary, plan, calm) = analyse(|_| {});
    let expected = figures(&summary, &plan);
    let pauses: [fn(&mut [Step]); 2] = [
        |steps| stall(&mut steps[50..], PAUSE_NS),
        |steps| delay(&mut steps[50..], PAUSE_NS / 20),
    ];
    for pause in pauses {
        let (summary, plan, paused) = analyse(pause);
        assert_eq!(summary.left_out.steps, 1);
        for (found, expected) in figures(&summary, &plan).into_iter().zip(expected) {
            assert!((found / expected - 1.0).abs() < 0.02, "{found} {expected}");
        }
        let difference = diff::diff(std::slice::from_ref(&calm), &[paused], 0.01).unwrap();
        assert_eq!(difference.phases[0].verdict, Verdict::Noise);
        assert!(difference.phases[0].times.change_ms.abs() < 0.01);
        assert_eq!(difference.left_out[1], summary.left_out);
    }
    let (summary, ..) = analyse(|steps| stall(steps, PAUSE_NS));
    assert!(summary.left_out.start && summary.models[0].first_token_ns.is_none());
}
