//! `bench` as a library call.

use tokenroof_api::bench::{Options, Progress, bench};

#[test]
fn a_stopped_run_keeps_its_finished_cases_and_runs_no_more() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("run.jsonl");
    let options = Options {
        operators: vec!["cos".to_owned()],
        settings: vec!["batch_size=1,2,3".parse().unwrap()],
        targets: vec!["cpu".parse().unwrap()],
        output: Some(file.clone()),
        ..Options::default()
    };
    let (mut planned, mut measured) = (0, Vec::new());
    let outcome = bench(&options, &mut |progress| match progress {
        Progress::Starting { cases, .. } => planned = cases,
        Progress::Measured(record) => measured.push(record.line()),
        // In the middle of the second case.
        Progress::Busy(..) if !measured.is_empty() => options.stop.request(),
        _ => {}
    });
    let message = outcome.err().unwrap().to_string();
    assert!(
        message.starts_with("stopped on request") && message.contains("--resume"),
        "{message}"
    );
    assert_eq!((planned, measured.len()), (3, 1));
    assert_eq!(std::fs::read_to_string(file).unwrap(), measured[0]);
}
