//! `--resume`.

use crate::{Folder, lines};

const SWEEP: &str = r#"{"cases": [{"dtype": "float32", "batch_size": [1, 2, 1], "dim_size": 8}]}"#;
const RESUME: &str = "bench --workload cos.json --max-time 0 --threads 1 -o run.jsonl --resume";

#[test]
fn a_resumed_sweep_neither_repeats_nor_loses_a_case() {
    let folder = Folder::with(&[("cos.json", SWEEP)]);
    folder.run(RESUME).ends(0, "");
    let whole = folder.read("run.jsonl");
    let (first, rest) = whole.split_once('\n').unwrap();

    folder.write("run.jsonl", format!("\u{feff}{first}\r\n{}", &rest[..40]));
    let ran = folder.run(RESUME).ends(0, "1 of 3 cases are done");
    assert_eq!(ran.out.matches(" pass\n").count(), 3);
    let resumed = folder.read("run.jsonl");
    let records = lines(resumed.trim_start_matches('\u{feff}'));
    let sizes = records.iter().map(|line| &line["arguments"]["batch_size"]);
    assert_eq!(Vec::from_iter(sizes), [1, 2, 1]);
    assert_eq!(records[0], lines(first)[0]);

    folder.run(RESUME).ends(0, "3 of 3 cases are done");
    (folder.run(&RESUME.replace("threads 1", "threads 2"))).ends(1, "it was measured on");
    assert_eq!(folder.read("run.jsonl"), resumed);
}

#[test]
fn a_file_of_something_else_is_left_alone() {
    let folder = Folder::with(&[("cos.json", SWEEP), ("run.jsonl", "My thesis\n")]);
    folder.run(RESUME).ends(1, "run.jsonl exists and is not");
    assert_eq!(folder.read("run.jsonl"), "My thesis\n");
    let mixed = include_str!("../fixtures/results-v1.jsonl").to_owned() + "My thesis\n";
    let folder = Folder::with(&[("cos.json", SWEEP), ("run.jsonl", &mixed)]);
    folder
        .run(RESUME)
        .ends(1, "cannot resume run.jsonl: line 3");
    assert_eq!(folder.read("run.jsonl"), mixed);
    folder.run("bench --resume").ends(2, "--output");
}

#[test]
fn a_case_that_failed_is_tried_again() {
    let folder = Folder::with(&[("cos.json", SWEEP)]);
    folder.run(RESUME).ends(0, "");
    let mut records = lines(&folder.read("run.jsonl"));
    records[1]["targets"].take();
    records[1]["error"] = "wrong output".into();
    folder.write("run.jsonl", tokenroof_testkit::results::lines(&records));
    folder.run(RESUME).ends(0, "2 of 3 cases are done");
    let resumed = lines(&folder.read("run.jsonl"));
    assert_eq!(resumed[3]["arguments"], records[1]["arguments"]);
    folder.run(RESUME).ends(0, "3 of 3 cases are done");
}
