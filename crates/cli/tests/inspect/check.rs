//! `inspect --check`.

use std::io;

use tokenroof_testkit::gguf::{Gguf, Value};
use tokenroof_testkit::models::{mixture, spaced};

use crate::support::{Home, Run, assert_says, framed, split};

/// The kind of each problem, and its tensor if it has one.
#[track_caller]
fn problems(home: &Home, source: &str) -> Vec<String> {
    let checked = home.run(&format!(
        "inspect --check --bandwidth 1 --format json {source}"
    ));
    let found = checked.json()["problems"].take();
    let spell = |problem: &serde_json::Value| {
        let words = ["kind", "tensor_name"].map(|key| problem[key].as_str().unwrap_or_default());
        words.join(" ").trim().to_owned()
    };
    let found: Vec<_> = found.as_array().unwrap().iter().map(spell).collect();
    let as_text = home.run(&format!("inspect --check {source}"));
    let status = Some(i32::from(!found.is_empty()));
    assert_eq!((checked.status, as_text.status), (status, status));
    assert_eq!(
        as_text.out.lines().count(),
        found.len() + 1,
        "{}",
        as_text.out
    );
    found
}

fn home(distances: &[u64]) -> Home {
    Home::new().file("m.gguf", spaced(distances))
}

#[test]
fn the_status_and_the_lines_follow_the_problems() {
    assert!(problems(&home(&[64, 64]), "m.gguf").is_empty());
    assert_eq!(
        problems(&home(&[68, 96]), "m.gguf"),
        ["gap", "misaligned b"]
    );
}

#[test]
fn repeated_names_and_keys_are_duplicates() {
    let model = Gguf::new()
        .key("k", Value::u32(1))
        .key("k", Value::u32(1))
        .f32("t", &[8])
        .f32("t", &[8]);
    assert_eq!(
        problems(&Home::with_model(&model), "m.gguf"),
        ["duplicate", "duplicate t"]
    );
}

#[test]
fn every_missing_shard_is_named_beside_the_faults_of_the_others() {
    let files = split(4, 1, 64);
    let cut = &files[2].1[..files[2].1.len() - 1];
    let home = Home::new()
        .file(&files[1].0, &files[1].1)
        .file(&files[2].0, cut);
    let expected = [
        "missing_shard",
        "missing_shard",
        "truncated blk.3.ffn_up.weight",
    ];
    assert_eq!(problems(&home, "."), expected);
    assert_says(
        &home.run("inspect . --check").out,
        &[&files[0].0, &files[3].0],
    );
    home.run("inspect .").fails(&["lacks 2 of its 4 files"]);
}

#[test]
fn a_header_cut_short_is_a_finding_too() {
    let home = Home::new().file("m.gguf", &mixture().bytes()[..100]);
    assert_eq!(problems(&home, "m.gguf"), ["truncated"]);
}

#[test]
fn safetensors_is_checked_alike() {
    let entry = |name, start, end| {
        format!(r#""{name}":{{"dtype":"F32","shape":[2],"data_offsets":[{start},{end}]}}"#)
    };
    let entries = [
        entry("a", 4, 12),
        entry("b", 8, 16),
        entry("a", 16, 24),
        entry("c", 24, 40),
    ];
    let home = Home::new().file("m", framed(&format!("{{{}}}", entries.join(",")), 39));
    assert_eq!(
        problems(&home, "m"),
        [
            "truncated c",
            "overlap b",
            "gap a",
            "duplicate a",
            "wrong_size"
        ]
    );
}

#[test]
fn a_pipe_is_read_to_its_end() {
    let bytes = mixture().bytes();
    let home = Home::new();
    for (bytes, status) in [(&bytes[..], 0), (&bytes[..bytes.len() - 1], 1)] {
        let mut command = assert_cmd::Command::from_std(home.command("inspect --check -"));
        command.write_stdin(bytes).assert().code(status);
    }
}

#[test]
fn a_closed_pipe_keeps_the_verdict() {
    let (reader, writer) = io::pipe().unwrap();
    drop(reader);
    let closed = Run::of(
        home(&[32, 64])
            .command("inspect --check m.gguf")
            .stdout(writer),
    );
    assert_eq!((closed.status, &*closed.err), (Some(1), ""));
}
