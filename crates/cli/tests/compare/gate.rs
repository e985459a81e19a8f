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
fn each_verdict_has_its_sentence_and_status() {
    let mut noisy = cos(120.0);
    noisy["spread"]["median_low(us)"] = json!(100.5);
    let busy = || at_bandwidth(cos(210.0), 50.0);
    for (after, code, message) in [
        (cos(109.0), 0, "no regression in 1 result"),
        (cos(111.0), 1, "error: cos (after own) is 11% slower"),
        (cos(113.0), 1, "1 regression"),
        (noisy, 0, "but that is within the noise"),
        (with(cos(120.0), "spread", Value::Null), 1, "with no spread"),
        (busy(), 0, "device itself was 100% slower"),
        (
            with(busy(), "sku_name", json!("B")),
            1,
            "different hardware",
        ),
        (failed("A", "own", "cos"), 1, "now fails: out of memory"),
        (timed("A", "own", "sin", 5.0), 1, "is now missing"),
    ] {
        assert_verdict(&[cos(100.0)], &[after], code, message);
    }
    let never_passed = [failed("A", "own", "cos")];
    assert_verdict(&never_passed, &[cos(1.0)], 1, "no time to judge by");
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
