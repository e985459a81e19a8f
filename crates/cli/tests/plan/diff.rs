use tokenroof_testkit::models::mixture;
use tokenroof_trace::Phase;

use crate::support::assert_says;
use crate::traces::{Trace, home, json};

#[test]
fn drift_and_repeated_runs_are_taken_from_the_flags() {
    let old = |seed, drift: f64| Trace::new(seed).slowed(move |_| drift);
    let new = |seed, drift: f64| old(seed, drift * 1.15).steps(|step| step.threads = Some(3));
    let home = home([
        &old(1, 1.0),
        &new(2, 1.0),
        &old(3, 1.02),
        &new(4, 1.01),
        &old(2, 1.2),
    ]);
    assert_says(
        &home.run("diff a e").succeeds().out,
        &["No real change", "25% is allowed"],
    );
    let verdict = |line| json(&home, line)["phases"][0]["verdict"].take();
    assert_eq!(verdict("diff a e --drift 5%"), "unconfirmed");
    assert_eq!(verdict("diff a b --also-a c --also-b d"), "real");
    assert_eq!(home.run("diff a b --also-a a --also-b d").status, Some(2));
}

#[test]
fn what_cannot_be_compared_is_refused() {
    let only = |phase| Trace::new(1).steps(move |step| step.phase = phase);
    let home = home([
        &only(Phase::Prompt),
        &only(Phase::Generate),
        &only(Phase::Warmup),
    ]);
    let home = home.file("m.gguf", mixture().bytes()).file("junk", "junk");
    home.run("diff a b")
        .fails(&["a and b have no phase in common"]);
    home.run("diff a c").fails(&["c: the trace has no prompt"]);
    home.run("diff a junk")
        .fails(&["junk: this is not a trace"]);
    home.run("diff absent a").fails(&["absent:"]);
    for line in [
        "diff a m.gguf",
        "diff m.gguf m.gguf --all",
        "diff a a --drift 5",
    ] {
        assert_eq!(home.run(line).status, Some(2), "{line}");
    }
}
