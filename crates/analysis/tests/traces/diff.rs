//! Differences between traces that were changed in one known way.

use serde_json::{Value as Json, json};
use tokenroof_analysis::diff::{Profiler, USUAL_DRIFT, diff};
use tokenroof_testkit::replay::replay;
use tokenroof_testkit::varied::{Trace, slow};
use tokenroof_trace::{Cores, Event, Fact, Happening, Miss, Place, Role, Timing};

fn phases(a: &[&Trace], b: &[&Trace], drift: f64) -> Json {
    let profile = |trace: &&Trace| {
        let mut profiler = Profiler::default();
        let info = replay(&trace.bytes(), |step, info| profiler.add(step, info));
        profiler.snapshot("t", &info).unwrap()
    };
    let [a, b] = [a, b].map(|side| Vec::from_iter(side.iter().map(profile)));
    json!(diff(&a, &b, drift).unwrap().phases)
}

fn number(value: &Json) -> f64 {
    value.as_f64().unwrap()
}

#[track_caller]
fn assert_near(value: &Json, expected: f64, share: f64) {
    let close = (number(value) - expected).abs() <= share * expected.abs();
    assert!(close, "{value} is not within {share} of {expected}");
}

/// The phase that is named first, checked to add up in every table.
#[track_caller]
fn first_phase(a: &Trace, b: &Trace) -> Json {
    let phase = phases(&[a], &[b], USUAL_DRIFT)[0].take();
    for table in ["causes", "by_op", "by_component", "by_backend", "by_layer"] {
        let rows = phase[table].as_array().unwrap();
        for column in ["a_ms", "b_ms", "change_ms"] {
            let sum: f64 = rows.iter().map(|row| number(&row[column])).sum();
            assert!(
                rows.is_empty() || (sum - number(&phase[column])).abs() < 1e-6,
                "{table}"
            );
        }
    }
    phase
}

#[track_caller]
fn assert_cause(a: &Trace, b: &Trace, aspect: &str) -> Json {
    let reversed = first_phase(b, a);
    assert_eq!(
        reversed["causes"][0]["aspects"],
        json!([aspect]),
        "{reversed:#}"
    );
    let phase = first_phase(a, b);
    assert_eq!(phase["verdict"], "real", "{phase:#}");
    assert_eq!(phase["causes"][0]["aspects"], json!([aspect]), "{phase:#}");
    phase
}

#[test]
fn a_token_is_its_step_and_the_pause_before_it() {
    let a = Trace::new(1).steps(|step| step.overhead_ns = Some(20_000));
    let phase = first_phase(&a, &Trace::new(2));
    assert_near(&phase["a_ms"], a.seconds_a_token() * 1e3 + 0.05, 1e-9);
}

#[test]
fn drift_is_no_change_and_more_than_drift_has_no_invented_cause() {
    let a = Trace::new(1);
    let drifted = Trace::new(2).slowed(|_| 1.2);
    assert_eq!(first_phase(&a, &drifted)["verdict"], "noise");

    assert_eq!(
        phases(&[&a], &[&drifted], 0.05)[0]["verdict"],
        "unconfirmed"
    );

    let phase = first_phase(&a, &Trace::new(2).slowed(|_| 2.0));
    assert_eq!(
        (&phase["verdict"], &phase["causes"][0]["aspects"]),
        (&json!("unconfirmed"), &json!([]))
    );
}

#[test]
fn repeated_runs_confirm_a_change_that_one_pair_cannot() {
    let old = |seed, drift: f64| Trace::new(seed).slowed(move |_| drift);
    let new = |seed, drift: f64| old(seed, drift * 1.15).steps(|step| step.threads = Some(3));
    let (a, b) = (&old(1, 1.0), &new(2, 1.0));
    let verdict = |a: &[&Trace], b: &[&Trace]| phases(a, b, USUAL_DRIFT)[0]["verdict"].take();
    assert_eq!(verdict(&[a], &[b]), "unconfirmed");
    let (like_a, like_b, unlike_a) = (old(3, 1.02), new(4, 1.01), old(5, 1.3));
    assert_eq!(verdict(&[a, &like_a], &[b, &like_b]), "real");
    assert_eq!(verdict(&[a, &unlike_a], &[b, &like_b]), "noise");
}

#[test]
fn what_other_programs_may_have_done_is_not_blamed_on_a_setting() {
    let verdict = |others_ns| {
        let mut b = Trace::new(2)
            .slowed(|_| 1.8)
            .steps(|step| step.threads = Some(3));
        let what = Happening::Cores(Cores {
            span_ns: 1000,
            cpus: 2,
            running_ns: 1400,
            waiting_ns: 600,
            others_ns,
            stolen_ns: 0,
        });
        b.steps[50].events.push(Event { time_ns: 0, what });
        first_phase(&Trace::new(1), &b)["verdict"].take()
    };
    assert_eq!(verdict(0), "real");
    assert_eq!(verdict(600), "unconfirmed");
}

#[test]
fn one_long_stall_is_not_blamed_on_a_setting() {
    let mut b = Trace::new(2).steps(|step| step.threads = Some(3));
    slow(&mut b.steps[50], |_| 2000.0);
    assert_eq!(first_phase(&Trace::new(1), &b)["verdict"], "noise");
}

#[test]
fn threads_are_named_with_their_counts() {
    let b = Trace::new(2)
        .slowed(|_| 1.9)
        .steps(|step| step.threads = Some(1));
    let phase = assert_cause(&Trace::new(1), &b, "threads");
    assert_eq!(
        phase["changes"],
        json!([{"aspect": "threads", "a": "2", "b": "1"}])
    );
}

#[test]
fn a_weight_type_is_charged_only_for_its_own_operators() {
    let b = Trace::new(1)
        .slowed(|node| if node.routing.is_some() { 3.0 } else { 1.0 })
        .facts(|fact| {
            if let Fact::Model(model) = fact {
                let experts = model.tensors.iter_mut().filter(|it| it.experts.is_some());
                experts.for_each(|tensor| tensor.data_type = "Q2_K".into());
            }
        });
    let phase = assert_cause(&Trace::new(1), &b, "weight_type");
    assert_near(
        &phase["causes"][0]["change_ms"],
        number(&phase["change_ms"]),
        1e-9,
    );
    assert_eq!(phase["by_op"][0]["name"], "MUL_MAT_ID");
}

#[test]
fn attention_is_found_under_a_total_that_could_be_drift() {
    let b = (Trace::new(2).slowed(|node| {
        if node.op == "FLASH_ATTN_EXT" {
            6.0
        } else {
            1.0
        }
    }))
    .nodes(|node| node.op = node.op.replace("FLASH_ATTN_EXT", "MUL_MAT"));
    let phase = assert_cause(&Trace::new(1), &b, "flash_attention");
    assert_eq!(phase["real"], false);
}

#[test]
fn attentions_growth_along_the_context_is_no_noise() {
    let deepening = |seed, cost: f64| {
        Trace::new(seed).steps(|step| {
            let depth = f64::from(step.batch[0].position).powi(3) / 1e4;
            slow(step, |node| {
                if node.op == "FLASH_ATTN_EXT" {
                    cost * depth
                } else {
                    1.0
                }
            });
        })
    };
    let b = deepening(2, 1.5).nodes(|node| node.op = node.op.replace("FLASH_ATTN_EXT", "MUL_MAT"));
    assert_cause(&deepening(1, 1.0), &b, "flash_attention");
}

#[test]
fn one_component_that_slows_alone_is_no_drift() {
    let routes = |name: &str| name.contains("ffn_gate_inp");
    let b = Trace::new(2).slowed(|node| {
        if routes(&node.sources[0].name) {
            30.0
        } else {
            1.0
        }
    });
    let phase = first_phase(&Trace::new(1), &b);
    assert_eq!(
        (&phase["verdict"], &phase["real"]),
        (&json!("unconfirmed"), &json!(false))
    );
    assert_eq!(phase["by_component"][0]["name"], "MoE Router");
}

#[test]
fn the_wait_for_the_disk_is_taken_out_of_the_operators() {
    let a = Trace::new(1);
    let mut b = Trace::new(1);
    for step in &mut b.steps[1..4] {
        slow(
            step,
            |node| if node.routing.is_some() { 100.0 } else { 1.0 },
        );
        step.disk_bytes = Some(1 << 24);
        let routed = step
            .graph
            .nodes
            .iter()
            .filter(|node| node.routing.is_some());
        let misses = routed
            .flat_map(|node| node.weights())
            .map(|(_, weight)| Miss {
                model: 0,
                tensor: weight.tensor,
                expert: Some(0),
                file_offset: 0,
                bytes: 4096,
            });
        step.misses = Some(misses.collect());
    }
    let added_ms = (b.seconds_a_token() - a.seconds_a_token()) * 1e3;
    let phase = assert_cause(&a, &b, "disk");
    assert_near(&phase["causes"][0]["change_ms"], added_ms, 0.001);
    // Where residency cannot be seen, the bytes that were read must do.
    let phase = assert_cause(&a, &b.steps(|step| step.misses = None), "disk");
    assert_near(&phase["causes"][0]["change_ms"], added_ms, 0.001);
}

#[test]
fn a_cold_file_shows_in_the_start() {
    let warm = Trace::new(1).loaded_in(200_000_000, 0);
    let cold = Trace::new(2).loaded_in(700_000_000, 250_000_000);
    assert_eq!(assert_cause(&warm, &cold, "disk")["phase"], "load");
    let fast_disk = Trace::new(2).loaded_in(210_000_000, 250_000_000);
    assert_eq!(first_phase(&warm, &fast_disk)["verdict"], "noise");
    let start = |milliseconds: u64| Trace::new(2).loaded_in(milliseconds * 1_000_000, 0);
    assert_eq!(first_phase(&warm, &start(700))["verdict"], "noise");
    assert_eq!(first_phase(&start(1000), &start(2500))["verdict"], "noise");
    assert_eq!(
        first_phase(&start(1000), &start(5000))["verdict"],
        "unconfirmed"
    );
}

#[test]
fn time_outside_every_operator_is_found() {
    let mut b = Trace::new(2);
    b.pause_ns = 80_000_000;
    let phase = first_phase(&Trace::new(1), &b);
    assert_eq!(phase["causes"][0]["aspects"], json!(["between_steps"]));
    assert_eq!(phase["verdict"], "unconfirmed");
}

#[test]
fn repacking_claims_no_time_from_the_cpus_features_and_shares_it_with_a_build() {
    let built = |trace: Trace, build: &str, feature: &str| {
        trace.facts(|fact| {
            if let Fact::Process(process) = fact {
                process.build = Some(build.to_owned());
                process.cpu_features = Some(vec![feature.to_owned()]);
            }
        })
    };
    let repacked = Trace::new(1).nodes(|node| {
        for source in &mut node.sources {
            if let Role::Weight(weight) = &mut source.role {
                weight.place = Place::Copied;
            }
        }
    });
    let a = built(repacked, "1", "AVX2");
    let suspects = |build, feature| {
        let b = built(Trace::new(2).slowed(|_| 5.0), build, feature);
        first_phase(&a, &b)["causes"][0]["aspects"].take()
    };
    assert_eq!(suspects("1", "AVX2"), json!(["copying"]));
    assert_eq!(suspects("2", "AVX2"), json!(["copying", "build"]));
    assert_eq!(suspects("1", "SSE3"), json!(["cpu_features"]));
}

#[test]
fn a_move_to_a_gpu_is_one_cause_though_its_operators_have_no_times() {
    let b = Trace::new(2).nodes(|node| {
        node.backend = "Vulkan0".into();
        for source in &mut node.sources {
            if let Role::Weight(weight) = &mut source.role {
                weight.place = Place::Device;
            }
        }
    });
    let b = b.steps(|step| {
        step.timings.fill(Timing::NotMeasured);
        step.duration_ns /= 4;
    });
    let phase = assert_cause(&Trace::new(1), &b, "placement");
    assert_near(
        &phase["causes"][0]["change_ms"],
        number(&phase["change_ms"]),
        1e-9,
    );
}
