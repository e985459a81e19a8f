//! A job's result files as one device.

use std::fs;

use serde_json::json;
use tempfile::TempDir;
use tokenroof_results::compare::Comparison;
use tokenroof_results::read::read_all;
use tokenroof_testkit::results::{job_files, on_rank, with};

use crate::{assert_near, compared};

fn jobs(names: &[&str]) -> TempDir {
    let folder = TempDir::new().unwrap();
    for (name, content) in names.iter().flat_map(|name| job_files(name)) {
        fs::write(folder.path().join(name), content).unwrap();
    }
    folder
}

fn of_files(folder: &TempDir, names: &str) -> Comparison {
    let paths = Vec::from_iter(names.split(' ').map(|name| folder.path().join(name)));
    compared(read_all(&paths).unwrap())
}

#[test]
fn the_slowest_rank_counts_and_an_outlier_is_flagged() {
    let folder = jobs(&["a"]);
    let each = "a.rank3.jsonl a.rank0.jsonl a.rank1.jsonl a.rank2.jsonl";
    for files in ["a.jsonl", ".", each] {
        let comparison = of_files(&folder, files);
        let [device] = &comparison.devices[..] else {
            panic!("{files}: {:?}", comparison.devices);
        };
        let slowest = device
            .all_outcomes()
            .map(|it| (it.median_us(), it.slowest_rank()));
        assert_eq!(
            Vec::from_iter(slowest),
            [(Some(103.0), Some(3)), (Some(40.0), Some(2))]
        );
        let fleet = device.fleet().unwrap();
        let outliers = fleet.ranks.iter().flat_map(|standing| {
            let cases = standing.outlier_in.iter();
            cases.map(|&(outcome, ratio)| (standing.rank.number, outcome.case, ratio))
        });
        assert_eq!(Vec::from_iter(outliers), [(2, 1, 2.0)]);
        let (slowest, ratio) = fleet.slowest().unwrap();
        assert_eq!(slowest.rank.host, "node2");
        assert_near(ratio, f64::sqrt(2.0 * 102.0 / 101.0));
    }
}

#[test]
fn two_jobs_stay_two_runs() {
    let folder = jobs(&["a", "b"]);
    for files in ["a.jsonl b.jsonl", "a.rank0.jsonl b.rank1.jsonl"] {
        let comparison = of_files(&folder, files);
        assert_eq!((comparison.devices.len(), comparison.cases.len()), (2, 2));
    }
}

#[test]
fn a_missing_or_failed_rank_is_not_passed_over() {
    let folder = jobs(&["a"]);
    let failure = with(on_rank(1, "cos", 1.0), "error", json!("out of memory"));
    fs::write(folder.path().join("a.rank0.jsonl"), "").unwrap();
    fs::write(folder.path().join("a.rank1.jsonl"), failure.to_string()).unwrap();
    let device = &of_files(&folder, "a.jsonl").devices[0];
    let cos = &device.outcomes[&0][0];
    assert_eq!((cos.timing, cos.slowest_rank()), (None, Some(1)));
    let fleet = device.fleet().unwrap();
    assert_eq!(
        (Vec::from_iter(fleet.missing()), fleet.incomplete),
        (vec![0], 1)
    );
}
