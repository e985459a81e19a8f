//! What the analyses make of traces whose figures are known.

mod diff;
mod findings;
mod gpu;
mod kernels;
mod pace;
mod requests;
mod routing;
mod series;
mod serving;
mod snapshots;
mod summary;

use serde_json::{Value, json};
use tokenroof_analysis::summary::{Summarizer, Summary};
use tokenroof_testkit::replay::replay;
use tokenroof_testkit::tiny::Tiny;

fn summarize(trace: &Tiny, includes_warmup: bool) -> Summary {
    let mut summarizer = Summarizer::new(includes_warmup);
    let info = replay(&trace.bytes(), |step, info| summarizer.add(step, info));
    summarizer.snapshot(&info)
}

/// The summary, under the keys that users read.
fn figures(trace: &Tiny) -> Value {
    json!(summarize(trace, false))
}

/// The entry of a JSON list whose `key` is `value`.
fn entry<'a>(list: &'a Value, key: &str, value: &str) -> &'a Value {
    let found = (list.as_array().unwrap().iter()).find(|entry| entry[key] == value);
    found.unwrap_or_else(|| panic!("no {key} {value} in {list}"))
}

#[track_caller]
fn assert_near(found: &Value, expected: f64) {
    let is_near = |found: f64| (found - expected).abs() <= 1e-9 * expected.abs();
    assert!(
        found.as_f64().is_some_and(is_near),
        "{found} is not {expected}"
    );
}
