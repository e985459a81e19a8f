//! Builds that ran together.

use serde_json::json;
use tokenroof_results::builds::{LEAST_CHANGE, changes};
use tokenroof_results::record::Record;
use tokenroof_testkit::results::{failed, timed, with};

fn record(build: &str, provider: &str, time_us: Option<f64>) -> Record {
    let record = time_us.map_or(failed("A", provider, "cos"), |it| {
        timed("A", provider, "cos", it)
    });
    let machine =
        json!({"os": "", "arch": "", "cpu": "", "threads": 1, "versions": {"build": build}});
    serde_json::from_value(with(record, "machine", machine)).unwrap()
}

fn ratios_of(records: Vec<Record>) -> Vec<Option<f64>> {
    changes(&[records], LEAST_CHANGE)
        .iter()
        .map(|it| it.ratio)
        .collect()
}

/// The ratios that count as changes, for one case's builds, providers and times.
fn ratios(results: &[(&str, &str, Option<f64>)]) -> Vec<Option<f64>> {
    ratios_of(results.iter().map(|it| record(it.0, it.1, it.2)).collect())
}

#[test]
fn a_steady_ratio_shows_through_spells_that_are_larger_than_it() {
    let build = |name, by_turn_us: [f64; 8]| {
        let mut record = record(name, name, Some(100.0));
        record.spread.as_mut().unwrap().by_turn_us = by_turn_us.into();
        record
    };
    let spells = [64.0, 128.0, 64.0, 256.0, 128.0, 64.0, 256.0, 128.0];
    let against = |later| ratios_of(vec![build("old", spells), build("new", later)]);
    assert_eq!(against(spells.map(|it| 1.25 * it)), [Some(1.25)]);
    assert_eq!(against([200.0; 8]), []);
}

#[test]
fn a_later_build_is_held_against_the_same_layout_of_the_first() {
    let old = [
        ("old", "old", Some(100.0)),
        ("old", "old repacked", Some(50.0)),
    ];
    let against = |plain, repacked| {
        ratios(&[
            old[0],
            old[1],
            ("new", "new", plain),
            ("new", "new repacked", repacked),
        ])
    };
    assert_eq!(against(Some(105.0), Some(48.0)), []);
    assert_eq!(against(Some(100.0), Some(60.0)), [Some(1.2)]);
    assert_eq!(against(None, Some(25.0)), [None, Some(0.5)]);
    assert_eq!(
        ratios(&[old[0], old[1], ("new", "new", Some(100.0))]),
        [None]
    );
}
