//! The files that a user names.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs::{self, Permissions};
use std::io::Write;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::process::Stdio;

use tokenroof_testkit::signal::kill;

use crate::support::{Home, Run, assert_says, safetensors};
use crate::{SMALL_CASE, home, shell, wait_until};

/// Each command that writes, with `OUT` for its output, and the file that is of its own kind.
const WRITERS: [(&str, &str); 15] = [
    ("trace -o OUT -- touch ran a.trace", "old.trace"),
    ("run --ram 1GB -o OUT -- touch ran a.trace", "old.trace"),
    ("export a.trace --format csv -o OUT", "old.csv"),
    ("export a.trace --format parquet -o OUT", "old.parquet"),
    ("export a.trace --format perfetto -o OUT", "old.pftrace"),
    ("bench --workload w.json -o OUT", "old.jsonl"),
    ("bench --workload w.json -o OUT --resume", "old.jsonl"),
    ("bench --model m.gguf -o OUT", "old.jsonl"),
    ("bench --workload w.json --html OUT", "old.html"),
    ("compare old.jsonl --html OUT", "old.html"),
    ("inspect m.gguf --html OUT", "old.html"),
    ("report a.trace --html OUT", "old.html"),
    ("plan a.trace --html OUT", "old.html"),
    ("plan --try --html OUT -- touch ran m.gguf", "old.html"),
    ("diff a.trace old.trace --html OUT", "old.html"),
];

fn files(home: &Home) -> BTreeMap<OsString, Vec<u8>> {
    let entries = fs::read_dir(home.path("")).unwrap().map(Result::unwrap);
    let files = entries.filter(|entry| entry.path().is_file());
    files
        .map(|entry| (entry.file_name(), fs::read(entry.path()).unwrap()))
        .collect()
}

fn mode(home: &Home, name: &str) -> u32 {
    home.path(name).metadata().unwrap().permissions().mode() & 0o777
}

#[test]
fn no_output_harms_an_input_a_model_or_a_file_of_another_kind() {
    let model = safetensors(&[("w", "F32", 4, &[1])]);
    let home = home(3)
        .file("m.safetensors", &model)
        .file("model.html", &model)
        .file(
            "w.json",
            r#"{"cos": [{"dtype": "float32", "batch_size": 2, "dim_size": 8}]}"#,
        )
        .file("w.csv", "task_name,dtype\ncos,float32\n")
        .file("index.html", "<!doctype html><p>My own page.")
        .file("data.parquet", "PAR1 of another program PAR1")
        .file("notes.trace", "\nSome notes.\n")
        .file("old.jsonl", include_str!("../fixtures/results-v1.jsonl"));
    fs::copy(home.path("a.trace"), home.path("old.trace")).unwrap();
    for name in ["old.csv", "old.parquet", "old.pftrace"] {
        // The second replaces the first.
        for _ in 0..2 {
            home.run(&format!("export a.trace -o {name}")).succeeds();
        }
    }
    home.run("report a.trace --html old.html").succeeds();
    let dump = home.run("dump m.gguf").out;
    let home = home.file("structure.csv", dump);
    symlink("a.trace", home.path("link")).unwrap();
    fs::hard_link(home.path("a.trace"), home.path("twin")).unwrap();
    let before = files(&home);
    for (line, own_kind) in WRITERS {
        for name in before.keys().filter(|&name| name != own_kind) {
            let (name, line) = (
                name.to_str().unwrap(),
                line.replace("OUT", name.to_str().unwrap()),
            );
            home.run(&line).fails(&[name, "would be lost"]);
            assert!(files(&home) == before, "{line}");
        }
    }
}

#[test]
fn two_outputs_of_one_command_cannot_share_a_name() {
    let home = home(1);
    home.run("bench cos -o out --html out")
        .fails(&["out is being written already"]);
    assert!(!home.path("out").exists());
}

#[test]
fn earlier_results_outlive_a_forgotten_resume() {
    let home = home(1);
    let bench = |operator| {
        home.run(&format!("bench {operator} {SMALL_CASE} -o r.jsonl"))
            .succeeds()
    };
    bench("cos");
    fs::set_permissions(home.path("r.jsonl"), Permissions::from_mode(0o600)).unwrap();
    assert_says(&bench("sin").err, &["kept as r.jsonl.1", "--resume"]);
    bench("exp");
    assert_says(
        &home.run("compare r.jsonl r.jsonl.1").out,
        &["r.jsonl.1 (us)"],
    );
    for (name, operator) in [
        ("r.jsonl.1", "cos"),
        ("r.jsonl.2", "sin"),
        ("r.jsonl", "exp"),
    ] {
        let results = home
            .run(&format!("compare {name} --format json"))
            .succeeds()
            .json();
        assert_eq!(results["cases"].as_array().unwrap().len(), 1);
        assert_eq!(results["cases"][0]["operator"], operator);
        assert_eq!(mode(&home, name), 0o600);
    }
}

#[test]
fn a_replaced_file_keeps_its_permissions_and_its_links() {
    let home = home(1).file("real", "");
    symlink("real", home.path("link")).unwrap();
    symlink("new", home.path("dangling")).unwrap();
    fs::set_permissions(home.path("real"), Permissions::from_mode(0o604)).unwrap();
    let script = "umask 027; $T export a.trace -o link && $T export a.trace -o dangling \
                  && echo first > log && $T export a.trace -o /dev/stdout >> log";
    Run::of(&mut shell(&home, script)).succeeds();
    assert_eq!([mode(&home, "real"), mode(&home, "new")], [0o604, 0o640]);
    let table = fs::read_to_string(home.path("real")).unwrap();
    assert!(table.starts_with("step,"));
    assert_eq!(
        fs::read_to_string(home.path("log")).unwrap(),
        format!("first\n{table}")
    );
}

#[test]
fn no_signal_and_no_full_disk_leaves_a_file() {
    let home = home(2000);
    let before = files(&home);
    for signal in [libc::SIGINT, libc::SIGTERM, libc::SIGKILL] {
        let mut export = shell(&home, "exec env --default-signal $T export - -o out.csv");
        let mut export = export.stdin(Stdio::piped()).spawn().unwrap();
        // Far more than a pipe holds, so rows have been written. The pipe stays open.
        let mut input = export.stdin.take().unwrap();
        input
            .write_all(&fs::read(home.path("a.trace")).unwrap())
            .unwrap();
        assert!(kill(signal, export.id(), false));
        assert_eq!(export.wait().unwrap().code(), None);
        assert!(files(&home) == before, "{signal}");
    }
    for line in [
        "export a.trace -o out.csv",
        "report a.trace --html out.html",
    ] {
        Run::of(&mut shell(&home, &format!("ulimit -f 8; $T {line}")))
            .fails(&["cannot write out."]);
        assert!(files(&home) == before, "{line}");
    }
}

#[test]
#[ignore = "needs llama.cpp; scripts/test runs it"]
fn a_trace_stays_private_and_has_one_writer_before_and_after_its_first_step() {
    let home = home(1);
    fs::set_permissions(home.path("a.trace"), Permissions::from_mode(0o600)).unwrap();
    for name in ["new.trace", "a.trace"] {
        let script = format!(
            "exec $T trace --no-speeds -o {name} -- sh -c 'touch began-{name}; read line; $LLAMA -p a -n 2; read line; true'"
        );
        let before = fs::read(home.path(name)).ok();
        let mut first = shell(&home, &script);
        let mut first = first
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        let second = || {
            home.run(&format!("trace -o {name} -- true"))
                .fails(&["being written already"])
        };
        wait_until(|| home.path(&format!("began-{name}")).exists());
        second();
        first.stdin.as_ref().unwrap().write_all(b"\n").unwrap();
        wait_until(|| fs::read(home.path(name)).ok() != before);
        second();
        assert!(first.wait().unwrap().success());
    }
    assert_eq!(mode(&home, "a.trace"), 0o600);
}
