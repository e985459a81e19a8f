//! Builds that ran together.

use serde_json::json;
use tokenroof_results::builds::{LEAST_CHANGE, changes};
use tokenroof_testkit::results::{failed, timed, with};

/// The ratios that count as changes, for one case's builds, providers and times.
fn ratios(results: &[(&str, &str, Option<f64>)]) -> Vec<Option<f64>> {
    let records = results.iter().map(|&(build, provider, time_us)| {
        let record = time_us.map_or(failed("A", provider, "cos"), |it| {
            timed("A", provider, "cos", it)
        });
        let machine =
            json!({"os": "", "arch": "", "cpu": "", "threads": 1, "versions": {"build": build}});
        serde_json::from_value(with(record, "machine", machine)).unwrap()
    });
    Vec::from_iter(
        changes(&[records.collect()], LEAST_CHANGE)
            .iter()
            .map(|it| it.ratio),
    )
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
