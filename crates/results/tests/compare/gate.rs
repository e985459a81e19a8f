//! Judging a later run against the first.

use serde_json::{Value, json};
use tokenroof_results::compare::Verdict::{
    DeviceSlower, Failed, Missing, Slower, SlowerWithoutSpread, WithinNoise,
};
use tokenroof_results::compare::{Comparison, Options, Verdict, Warning, compare};
use tokenroof_testkit::results::{at_bandwidth, failed, timed, with};

use crate::run;

fn cos(time_us: f64) -> Value {
    timed("A", "own", "cos", time_us)
}

fn judged(before: &[Value], after: &[Value]) -> Comparison {
    let options = Options {
        fail_slower: Some(0.1),
        ..Options::default()
    };
    compare(vec![run("before", before), run("after", after)], &options).unwrap()
}

#[track_caller]
fn assert_verdicts(before: &[Value], after: &[Value], expected: &[Verdict], passed: bool) {
    let gate = judged(before, after).gate.unwrap();
    let verdicts = Vec::from_iter(gate.findings.iter().map(|finding| finding.verdict));
    assert_eq!((&*verdicts, gate.passed()), (expected, passed));
}

#[test]
fn only_a_case_over_the_limit_fails() {
    assert_verdicts(&[cos(100.0)], &[cos(109.0)], &[], true);
    assert_verdicts(&[cos(100.0)], &[cos(50.0)], &[], true);
    assert_verdicts(&[cos(100.0)], &[cos(111.0)], &[Slower], false);
}

#[test]
fn noise_excuses_a_case() {
    let mut noisy = cos(120.0);
    noisy["spread"]["median_low(us)"] = json!(100.5);
    assert_verdicts(&[cos(100.0)], &[noisy], &[WithinNoise], true);
}

#[test]
fn an_unsettled_median_must_clear_the_limit_with_its_whole_interval() {
    let unsettled = |time_us| {
        let mut record = cos(time_us);
        record["spread"]["stable"] = json!(false);
        record
    };
    assert_verdicts(&[cos(100.0)], &[unsettled(111.0)], &[WithinNoise], true);
    assert_verdicts(&[cos(100.0)], &[unsettled(113.0)], &[Slower], false);
}

#[test]
fn no_spread_excuses_nothing() {
    let mut edited = cos(100.0);
    edited["targets"]["latency(us)"] = json!(120.0);
    for slower in [with(cos(120.0), "spread", Value::Null), edited] {
        assert_verdicts(&[cos(100.0)], &[slower], &[SlowerWithoutSpread], false);
    }
}

#[test]
fn a_slower_device_excuses_only_its_share() {
    let busy = |time_us| at_bandwidth(cos(time_us), 50.0);
    assert_verdicts(&[cos(100.0)], &[busy(210.0)], &[DeviceSlower(2.0)], true);

    let on = |record, versions| {
        let machine = json!({"os": "", "arch": "", "cpu": "", "threads": 1, "versions": versions});
        with(record, "machine", machine)
    };
    let torch = |record, version| on(record, json!({ "torch": version }));
    let product = |time_us: f64| {
        let mut record = cos(time_us);
        record["targets"]["calc_flops"] = json!(1e8);
        record["roofline"]["limits"]["matrix_peak(TOP/s)"] = json!(100.0 / time_us);
        record
    };
    let other_device = || with(busy(210.0), "sku_name", json!("B"));
    for (before, after) in [
        (cos(100.0), busy(230.0)),
        (cos(100.0), on(busy(210.0), json!({}))),
        (torch(cos(100.0), "1"), torch(busy(210.0), "2")),
        (product(100.0), product(200.0)),
        (cos(100.0), other_device()),
    ] {
        assert_verdicts(&[before], &[after], &[Slower], false);
    }
    let warnings = judged(&[cos(100.0)], &[other_device()]).warnings;
    assert_eq!(warnings, [Warning::OtherHardware(0, 1)]);
}

#[test]
fn a_lost_case_provider_or_device_fails() {
    let sin = timed("A", "own", "sin", 5.0);
    let now_failing = [cos(1.0), failed("A", "own", "sin")];
    assert_verdicts(&[cos(1.0), sin.clone()], &now_failing, &[Failed], false);
    for lost in [
        sin,
        timed("A", "eager", "cos", 5.0),
        timed("B", "own", "cos", 5.0),
    ] {
        assert_verdicts(&[cos(1.0), lost], &[cos(1.0)], &[Missing], false);
    }
}

#[test]
fn a_case_that_never_passed_is_no_regression_but_something_must_be_judged() {
    let run = [failed("A", "own", "sin"), cos(1.0)];
    assert_verdicts(&run, &run, &[], true);
    assert_eq!(judged(&run, &run).gate.unwrap().judged, 1);
    assert_verdicts(&run[..1], &run, &[], false);
}
