//! A server's figures and findings, each with its cause planted.

use serde_json::{Value, json};
use tokenroof_analysis::diff::{Profiler, USUAL_DRIFT, diff};
use tokenroof_analysis::findings;
use tokenroof_analysis::live::Monitor;
use tokenroof_analysis::summary::Summarizer;
use tokenroof_testkit::replay::replay;
use tokenroof_testkit::served::{Drafting, MS, Order, Server, order};
use tokenroof_testkit::tiny::Tiny;
use tokenroof_trace::{Cores, Event, Happening, Load, Step, Stop, Window};

use crate::{assert_near, entry, figures, summarize};

const PLANTED: [&str; 8] = [
    "long_prompt",
    "losing_draft",
    "prompt_cache_misses",
    "too_few_slots",
    "too_many_threads",
    "contention",
    "stolen_time",
    "oversized_context",
];

fn all(trace: &Tiny) -> Vec<Value> {
    findings::of(&summarize(trace, false))
        .iter()
        .map(|it| json!(it))
        .collect()
}

#[track_caller]
fn assert_healthy(trace: &Tiny) {
    let found = all(trace);
    assert!(
        !found
            .iter()
            .any(|it| PLANTED.iter().any(|kind| it["kind"] == *kind)),
        "{found:?}"
    );
}

#[track_caller]
fn first(trace: &Tiny, kind: &str) -> Value {
    let found = all(trace).remove(0);
    assert_eq!(found["kind"], kind);
    found
}

fn chats() -> Server {
    Server::new(
        3,
        [
            order(1, 20, 60),
            order(100, 30, 60),
            order(200, 10, 40),
            order(5000, 20, 20),
        ],
    )
}

fn frozen() -> Server {
    Server::new(
        3,
        [order(1, 20, 100), order(2, 20, 100), order(300, 1500, 5)],
    )
}

fn drafting(accepted: u32, step_ms: u64) -> Tiny {
    let drafting = Some(Drafting {
        length: 4,
        accepted,
        step_ms,
    });
    Server {
        drafting,
        ..Server::new(1, [order(1, 20, 62)])
    }
    .trace()
}

fn difference(a: &Tiny, b: &Tiny) -> Value {
    let [a, b] = [a, b].map(|trace| {
        let mut profiler = Profiler::default();
        let info = replay(&trace.bytes(), |step, info| profiler.add(step, info));
        [profiler.snapshot("t", &info).unwrap()]
    });
    json!(diff(&a, &b, USUAL_DRIFT).unwrap())
}

#[test]
fn a_healthy_server_gets_none_of_these_findings() {
    assert_healthy(&chats().trace());
    assert_healthy(
        &Server {
            has_events: false,
            ..chats()
        }
        .trace(),
    );
    assert_healthy(&drafting(4, 1));
    // One client, whose next request follows the last at once.
    assert_healthy(&Server::new(1, [order(1, 10, 1), order(22, 10, 1), order(43, 10, 1)]).trace());
}

#[test]
fn a_long_prompt_freezes_replies_for_its_whole_call_and_the_advised_batch_ends_that() {
    for has_events in [true, false] {
        let trace = Server {
            has_events,
            ..frozen()
        }
        .trace();
        let found = first(&trace, "long_prompt");
        assert_eq!(found["stall_ns"], 1532 * MS + MS / 10);
        assert_eq!(
            [&found["replies"], &found["prompt_tokens"], &found["batch"]],
            [2, 1500, 128]
        );
    }
    let cured = Server {
        batch: 128,
        ..frozen()
    }
    .trace();
    assert_healthy(&cured);
    let felt = &difference(&frozen().trace(), &cured)["requests"]["figures"][0];
    assert_eq!(
        [&felt["figure"], &felt["verdict"]],
        ["longest_gap_ns", "real"]
    );
    assert_near(&felt["b"], 138.1e6);
}

#[test]
fn a_stall_is_put_down_to_what_filled_it() {
    let cause = |change: fn(&mut Step)| {
        let mut trace = Server {
            has_events: false,
            ..Server::new(1, [order(1, 9, 30)])
        }
        .trace();
        trace.steps[20..]
            .iter_mut()
            .for_each(|step| step.time_ns += 900 * MS);
        change(&mut trace.steps[20]);
        figures(&trace)["models"][0]["serving"]["stalls"][0]["cause"].take()
    };
    assert_eq!(cause(|_| {}), "between_steps");
    assert_eq!(cause(|step| step.stop = Some(Stop::Before)), "pause");
    assert_eq!(
        cause(|step| (step.overhead_ns, step.disk_bytes) = (Some(800 * MS), Some(1 << 30))),
        "disk"
    );
}

#[test]
fn tokens_a_second_are_those_delivered_over_all_the_time() {
    // Twenty rounds deliver three tokens each, and a last has no room for a draft.
    let drafted = 19.0 * 4.0 + 3.0;
    for step_ms in [0, 5] {
        let report = figures(&drafting(2, step_ms));
        let main = &report["models"][0];
        let generation = entry(&main["phases"], "phase", "generate");
        assert_eq!(
            [
                &generation["tokens"],
                &main["speculation"]["accepted_tokens"]
            ],
            [61, 40]
        );
        let time_ms = 21.0 * 11.1 + drafted * (1.0 + step_ms as f64);
        assert_near(&generation["tokens_per_second"], 61e3 / time_ms);
        assert_near(&main["speculation"]["speed_up"], 61.0 * 11.1 / time_ms);
        assert_eq!(
            report["models"][1]["is_draft"],
            json!((step_ms > 0).then_some(true))
        );
    }
}

#[test]
fn a_draft_that_loses_comes_first_and_is_the_cause_in_a_difference() {
    let losing = drafting(2, 9);
    assert!(first(&losing, "losing_draft")["speed_up"].as_f64() < Some(0.7));
    let phase = &difference(&Server::new(1, [order(1, 20, 62)]).trace(), &losing)["phases"][0];
    assert_eq!(phase["causes"][0]["aspects"], json!(["speculation"]));
    assert_eq!(phase["by_op"][0]["kind"], "drafting");
}

#[test]
fn too_few_slots_are_as_many_as_would_have_served_all_at_once() {
    let orders = [1, 2, 3, 4].map(|at| order(at, 20, 40));
    assert_eq!(
        first(&Server::new(1, orders).trace(), "too_few_slots")["more_slots"],
        4
    );
    assert_healthy(&Server::new(4, orders).trace());
    let serving = summarize(&Server::new(1, orders).trace(), false)
        .models
        .remove(0)
        .serving
        .unwrap();
    let [queue, felt] = [serving.queue_ns, serving.felt_first_token_ns].map(|it| it.unwrap().most);
    assert_eq!(felt, queue + 30 * MS);
    let orders = [20, 30, 40, 50, 60].map(|reply| order(1, 20, reply));
    first(
        &Server {
            has_events: false,
            ..Server::new(2, orders)
        }
        .trace(),
        "too_few_slots",
    );
}

#[test]
fn prompts_that_are_computed_again_are_a_miss_unless_their_slot_is_new() {
    let orders = |gap_ms: u64| {
        [0, 1, 2].map(|turn| Order {
            is_repeated: turn > 0,
            ..order(turn * gap_ms, 100, 5)
        })
    };
    assert_eq!(
        first(&Server::new(3, orders(1000)).trace(), "prompt_cache_misses")["tokens"],
        200
    );
    assert_healthy(&Server::new(3, orders(0)).trace());
}

fn with_cores(cores: Cores) -> Tiny {
    let mut trace = chats().trace();
    let what = Happening::Cores(Cores {
        span_ns: 1000,
        ..cores
    });
    trace.steps[0].events.insert(0, Event { time_ns: 0, what });
    trace
}

#[test]
fn waiting_for_a_cpu_is_put_down_to_whoever_had_it() {
    let quiet = Cores {
        cpus: 2,
        running_ns: 1960,
        waiting_ns: 40,
        others_ns: 40,
        ..Cores::default()
    };
    assert_healthy(&with_cores(quiet));
    let busy = with_cores(Cores {
        running_ns: 1300,
        waiting_ns: 700,
        others_ns: 700,
        ..quiet
    });
    assert_eq!(first(&busy, "contention")["fewer_threads"], 1);
    assert!(all(&busy).iter().all(|it| it["kind"] != "below_limit"));
    assert_eq!(
        first(&with_cores(Cores { cpus: 1, ..quiet }), "too_many_threads")["logical_cpus"],
        1
    );
    assert_near(
        &first(
            &with_cores(Cores {
                stolen_ns: 2000,
                ..quiet
            }),
            "stolen_time",
        )["share_of_time"],
        0.5,
    );
}

#[test]
fn a_core_that_another_program_has_is_not_called_idle() {
    let idle_cores = |others_ns| {
        let mut trace = with_cores(Cores {
            cpus: 2,
            running_ns: 1000,
            others_ns,
            ..Cores::default()
        });
        trace.machine.physical_cores = Some(2);
        trace
            .steps
            .iter_mut()
            .for_each(|step| step.threads = Some(1));
        first(&trace, "below_limit")["idle_cores"].take()
    };
    assert_eq!([idle_cores(50), idle_cores(1000)], [json!(1), Value::Null]);
}

#[test]
fn a_context_far_larger_than_its_use_is_named_and_so_is_the_time_to_make_it() {
    let sized = |length: u32| {
        let mut trace = chats().trace();
        let context = &mut trace.contexts[0];
        (context.length, context.made_ns) = (Some(length), Some(u64::from(length) * MS / 10));
        context
            .kv_buffers
            .insert("CPU".into(), u64::from(length) * 100_000);
        trace.loads.push(Load::default());
        trace
    };
    assert_eq!(first(&sized(65_536), "oversized_context")["enough"], 3072);
    assert_healthy(&sized(16_384));
    let start = &difference(&sized(3072), &sized(65_536))["phases"][0];
    assert_eq!(
        [&start["phase"], &start["causes"][0]["aspects"][0]],
        ["load", "context"]
    );
}

#[test]
fn speed_is_given_for_each_depth() {
    let deep = Order {
        cached: 3000,
        ..order(1000, 10, 9)
    };
    let report = figures(&Server::new(1, [order(1, 10, 5), deep]).trace());
    let rows = report["models"][0]["by_depth"].as_array().unwrap().iter();
    let rows = rows
        .filter(|it| it["phase"] == "generate")
        .map(|it| json!([it["from"], it["to"], it["tokens"]]));
    assert_eq!(
        Vec::from_iter(rows),
        [json!([0, 256, 4]), json!([2048, 4096, 8])]
    );
}

#[test]
fn a_window_has_whole_the_requests_that_begin_in_it() {
    let window = Window {
        from_ns: 150 * MS,
        to_ns: Some(300 * MS),
    };
    let mut summarizer = Summarizer::new(false).within(window);
    let info = replay(&chats().trace().bytes(), |step, info| {
        summarizer.add(step, info)
    });
    let model = summarizer.snapshot(&info).models.remove(0);
    let serving = model.serving.unwrap();
    assert_eq!(
        (
            serving.requests,
            serving.generated_tokens,
            model.first_token_ns
        ),
        (1, 40, None)
    );
    assert!(model.phases.iter().map(|phase| phase.time_ns).sum::<u64>() < 170 * MS);
}

#[test]
fn a_live_view_has_the_slots_at_work_until_the_steps_stop() {
    let mut trace = Server::new(2, [order(1, 10, 3), order(1, 10, 900)]).trace();
    trace.steps.truncate(600);
    let mut monitor = Monitor::default();
    let info = replay(&trace.bytes(), |step, info| monitor.add(step, info));
    let live = monitor.snapshot(&info, Some(0));
    assert_eq!(
        Vec::from_iter(live.slots.iter().map(|it| it.is_active)),
        [false, true]
    );
    assert!((live.tokens_per_second - 1000.0 / 11.1).abs() < 0.1);
    let later = monitor.snapshot(&info, Some(60_000 * MS));
    assert!(later.tokens_per_second == 0.0 && !later.slots[1].is_active);
}
