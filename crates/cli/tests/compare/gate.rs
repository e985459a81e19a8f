//! `--fail-slower`.

use std::process::Command;

use serde_json::{Value, json};

use crate::support::*;

fn cos(time_us: f64) -> Value {
    timed("A", "own", "cos", time_us)
}

#[track_caller]
fn assert_verdict(before: &[Value], after: &[Value], code: i32, message: &str) {
    let folder = Folder::with(&[("before", before), ("after", after)]);
    let ran = folder.compare("before after --fail-slower 10%");
    assert_has(&ran.stderr, message);
    assert_eq!(ran.code, code, "{}", ran.stderr);
    assert_has(&ran.stdout, "(us)");
}

#[test]
fn only_a_case_over_the_limit_fails() {
    assert_verdict(&[cos(100.0)], &[cos(109.0)], 0, "no regression in 1 result");
    assert_verdict(&[cos(100.0)], &[cos(50.0)], 0, "no regression");
    assert_verdict(
        &[cos(100.0)],
        &[cos(111.0)],
        1,
        "error: cos (after own) is 11% slower",
    );
}

#[test]
fn noise_excuses_a_case_with_a_warning() {
    let mut noisy = cos(120.0);
    noisy["spread"]["median_low(us)"] = json!(100.5);
    assert_verdict(&[cos(100.0)], &[noisy], 0, "but that is within the noise");
}

#[test]
fn an_unsettled_median_must_clear_the_limit_with_its_whole_interval() {
    let unsettled = |time_us| {
        let mut record = cos(time_us);
        record["spread"]["stable"] = json!(false);
        record
    };
    assert_verdict(&[cos(100.0)], &[unsettled(111.0)], 0, "within the noise");
    assert_verdict(&[cos(100.0)], &[unsettled(113.0)], 1, "1 regression");
}

#[test]
fn no_spread_excuses_nothing() {
    let mut edited = cos(100.0);
    edited["targets"]["latency(us)"] = json!(120.0);
    for slower in [with(cos(120.0), "spread", Value::Null), edited] {
        assert_verdict(&[cos(100.0)], &[slower], 1, "with no spread");
    }
}

#[test]
fn a_slower_device_excuses_only_its_share() {
    let on_busy_device = |time_us| at_bandwidth(cos(time_us), 50.0);
    assert_verdict(
        &[cos(100.0)],
        &[on_busy_device(210.0)],
        0,
        "device itself was 100% slower",
    );
    assert_verdict(&[cos(100.0)], &[on_busy_device(230.0)], 1, "1 regression");

    let machine = json!({"os": "", "arch": "", "cpu": "", "threads": 1, "versions": {}});
    let other_threads = with(on_busy_device(210.0), "machine", machine);
    assert_verdict(&[cos(100.0)], &[other_threads], 1, "1 regression");
    let with_torch = |record, version| {
        let machine =
            json!({"os": "", "arch": "", "cpu": "", "threads": 1, "versions": {"torch": version}});
        with(record, "machine", machine)
    };
    let upgraded = with_torch(on_busy_device(210.0), "2");
    assert_verdict(
        &[with_torch(cos(100.0), "1")],
        &[upgraded],
        1,
        "1 regression",
    );
    let product = |time_us: f64| {
        let mut record = cos(time_us);
        record["targets"]["calc_flops"] = json!(1e8);
        record["roofline"]["limits"]["matrix_peak(TOP/s)"] = json!(100.0 / time_us);
        record
    };
    assert_verdict(&[product(100.0)], &[product(200.0)], 1, "1 regression");
    let other_device = with(on_busy_device(210.0), "sku_name", json!("B"));
    assert_verdict(&[cos(100.0)], &[other_device], 1, "different hardware");
}

#[test]
fn a_lost_case_provider_or_device_fails() {
    let sin = timed("A", "own", "sin", 5.0);
    let now_failing = [cos(1.0), failed("A", "own", "sin")];
    assert_verdict(
        &[cos(1.0), sin.clone()],
        &now_failing,
        1,
        "now fails: out of memory",
    );
    for lost in [
        sin,
        timed("A", "eager", "cos", 5.0),
        timed("B", "own", "cos", 5.0),
    ] {
        assert_verdict(&[cos(1.0), lost], &[cos(1.0)], 1, "is now missing");
    }
}

#[test]
fn a_case_that_never_passed_is_no_regression_but_something_must_be_judged() {
    let run = [failed("A", "own", "sin"), cos(1.0)];
    assert_verdict(&run, &run, 0, "no regression in 1 result");
    assert_verdict(&run[..1], &run, 1, "no time to judge by");
}

#[test]
fn a_closed_pipe_does_not_hide_a_regression() {
    let folder = Folder::with(&[("before", &[cos(1.0)]), ("after", &[cos(2.0)])]);
    for (limit, code) in [("10%", 1), ("200%", 0)] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let mut command = Command::new(env!("CARGO_BIN_EXE_tokenroof"));
        command.args(["compare", "--fail-slower", limit]);
        command.args([folder.path("before"), folder.path("after")]);
        assert_eq!(
            command.stdout(writer).output().unwrap().status.code(),
            Some(code)
        );
    }
}
