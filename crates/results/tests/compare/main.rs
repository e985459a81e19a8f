//! Comparing made-up results.

mod builds;
mod cases;
mod gate;
mod pairing;
mod ranks;

use std::path::Path;

use serde_json::Value;
use tokenroof_results::compare::{Comparison, Options, compare};
use tokenroof_results::read::{self, ResultSet};
use tokenroof_testkit::results::lines;

fn parsed(name: &str, text: &str) -> ResultSet {
    read::parse(Path::new(name), text.as_bytes()).unwrap()
}

fn run(name: &str, records: &[Value]) -> ResultSet {
    parsed(name, &lines(records))
}

fn compared(runs: impl Into<Vec<ResultSet>>) -> Comparison {
    compare(runs.into(), &Options::default()).unwrap()
}

#[track_caller]
fn assert_near(found: impl Into<Option<f64>>, expected: f64) {
    let found = found.into().unwrap();
    assert!(
        (found / expected - 1.0).abs() < 1e-9,
        "{found} is not {expected}"
    );
}
