//! What doubtful files, bad files and bad options get.

use std::fs::File;

use crate::support::*;

#[test]
fn a_flagged_case_is_flagged_in_every_format() {
    let folder = Folder::with(&[]);
    folder.write("table", MISLABELLED_TABLE);
    for format in ["text", "markdown", "csv", "json"] {
        let ran = folder.compare(&format!("table --format {format}"));
        assert_has(&ran.stdout, "its parameters are those of head_rms_norm");
        assert_has(&ran.stderr, "warning: a case of store_kv_cache is flagged");
    }
}

#[test]
fn doubts_about_a_comparison_are_warnings() {
    let folder = Folder::with(&[
        ("a", &[timed("A", "own", "cos", 5.0)]),
        ("b", &[timed("B", "eager", "sin", 20.0)]),
    ]);
    let said = folder.compare("a b --provider eager").stderr;
    assert_has(&said, "warning: A beats its roofline in cos:");
    assert_has(&said, "warning: A is left out");
    assert_has(&said, "give their folder");
}

#[test]
fn a_repeated_case_and_a_torn_line_are_warnings() {
    let folder = Folder::with(&[]);
    let [first, second] = [20.0, 30.0].map(|time_us| timed("A", "own", "cos", time_us));
    folder.write("a", &format!("{first}\n{second}\n{{\"sku_na"));
    let ran = folder.compare("a");
    assert_eq!(ran.code, 0);
    assert_has(&ran.stdout, "cos 30.00");
    assert_has(&ran.stderr, "warning: a: line 3 is cut off");
    assert_has(&ran.stderr, "the last result of each is used");
}

#[test]
fn a_torn_line_is_told_of_before_the_error_that_it_causes() {
    let folder = Folder::with(&[]);
    let first = timed("A", "own", "cos", 20.0);
    folder.write("a", &format!("{first}\n{{\"provider\":\"eager\","));
    let ran = folder.compare("a --provider eager");
    assert_eq!(ran.code, 2);
    assert_has(&ran.stderr, "warning: a: line 2 is cut off");
    assert_has(&ran.stderr, "error: no file has the provider `eager`");
}

#[test]
fn bad_files_exit_with_1_and_wrong_calls_with_2() {
    let crowd: Vec<_> = (0..65)
        .map(|n| timed(&n.to_string(), "own", "cos", 1.0))
        .collect();
    let folder = Folder::with(&[
        ("a", &[timed("A", "own", "cos", 1.0)]),
        ("empty", &[]),
        ("crowd", &crowd),
    ]);
    File::create(folder.path("huge"))
        .unwrap()
        .set_len(65 << 20)
        .unwrap();
    folder.write("long", &"{}\n".repeat(100_001));
    for (arguments, code, message) in [
        ("long", 1, "more than 100000 results"),
        ("a absent", 1, "error: absent: "),
        ("a empty", 1, "error: empty: holds no results"),
        ("huge", 1, "error: huge: is over the limit of 67.1 MB"),
        ("crowd", 1, "more than 64 devices"),
        ("a --fail-slower 10%", 2, "needs two runs"),
        ("a a --fail-slower 0.1", 2, "such as 10%"),
        ("a --provider eager", 2, "choose from: own, best"),
        (
            "a a --names X",
            2,
            "one name for each device, in this order: a 1, a 2",
        ),
        ("a a --names X,x", 2, "two devices are named"),
        (
            "a --baseline Z",
            2,
            "`Z` does not name exactly one of: A, own",
        ),
        ("a --peak Z=1GB/s", 2, "`Z` does not name"),
        ("a --peak A=900", 2, "write it with units"),
    ] {
        let ran = folder.compare(arguments);
        assert_has(&ran.stderr, message);
        assert_eq!((ran.code, ran.stdout.as_str()), (code, ""), "{arguments}");
    }
}
