//! The page is written whole or not at all, and never over something else.

use std::fs;
use std::path::Path;

use assert_cmd::Command;
use tempfile::TempDir;

use crate::traces;

const OLDER: &str = r#"<!doctype html><meta name="generator" content="tokenroof 0.1.0">"#;

fn folder_with_a_trace() -> TempDir {
    let folder = TempDir::new().unwrap();
    traces::write(&folder.path().join("a.trace"), traces::small(), |_| {});
    folder
}

/// The exit status, stdout and stderr.
fn run(folder: &Path, line: &str) -> (i32, String, String) {
    let mut command = Command::new(env!("CARGO_BIN_EXE_tokenroof"));
    let output = command.current_dir(folder).args(line.split(' ')).output();
    let output = output.unwrap();
    let [out, log] = [output.stdout, output.stderr].map(|text| String::from_utf8(text).unwrap());
    (output.status.code().unwrap(), out, log)
}

#[test]
fn a_page_comes_beside_the_usual_output_and_replaces_an_older_one() {
    let folder = folder_with_a_trace();
    let page = folder.path().join("page");
    fs::write(&page, OLDER).unwrap();
    let with_page = run(folder.path(), "report a.trace --html page");
    assert_eq!(with_page, run(folder.path(), "report a.trace"));
    assert!(fs::read_to_string(page).unwrap().ends_with("</html>\n"));
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 2);
}

#[test]
fn a_forgotten_name_does_not_cost_the_first_input() {
    let folder = folder_with_a_trace();
    let before = fs::read(folder.path().join("a.trace")).unwrap();
    for command in ["report", "inspect", "compare", "plan", "diff b"] {
        let (status, _, log) = run(folder.path(), &format!("{command} --html a.trace c"));
        assert_eq!(status, 1, "{command}");
        assert!(log.contains("a.trace is a trace, not a page"), "{log}");
    }
    assert_eq!(fs::read(folder.path().join("a.trace")).unwrap(), before);
}

#[test]
fn a_failed_command_leaves_the_old_page() {
    let folder = folder_with_a_trace();
    let page = folder.path().join("page.html");
    fs::write(&page, OLDER).unwrap();
    let (status, ..) = run(folder.path(), "report a.trace none --html page.html");
    assert_eq!((status, fs::read(page).unwrap()), (1, OLDER.into()));
}

#[test]
fn bench_refuses_a_page_that_it_cannot_write_before_it_runs() {
    let folder = TempDir::new().unwrap();
    let (status, out, log) = run(folder.path(), "bench -o r.jsonl --html none/page.html");
    assert_eq!((status, &*out), (1, ""));
    assert!(log.contains("cannot write none/page.html"), "{log}");
    let (status, _, log) = run(folder.path(), "bench --list --html page.html");
    assert_eq!(status, 2, "{log}");
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 0);
}
