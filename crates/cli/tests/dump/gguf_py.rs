//! Agreement with gguf-py, the format's own Python library, on files that it writes.

use std::process::Command;
use std::{env, fs};

use tempfile::TempDir;

use crate::{dump, rows, run};

/// Runs one job of gguf_py.py in a fresh directory, and returns that and what the job printed.
fn gguf_py(job: &str) -> (TempDir, String) {
    let python = env::var_os("TOKENROOF_TEST_PYTHON").unwrap_or("python3".into());
    let directory = TempDir::new().unwrap();
    let done = run(Command::new(python).current_dir(&directory).args([
        "-c",
        include_str!("gguf_py.py"),
        job,
    ]));
    assert_eq!(done.status, Some(0), "{}", done.err);
    (directory, done.out)
}

#[test]
#[ignore = "needs gguf-py; scripts/test runs it"]
fn offsets_sizes_and_types_agree_for_every_type_byte_order_and_split() {
    let (directory, expected) = gguf_py("types");
    let mut found = String::new();
    for name in [
        "plain.gguf",
        "big-endian.gguf",
        "aligned.gguf",
        "split-00002-of-00004.gguf",
    ] {
        let listed = dump(&directory, &["--all-shards", name]);
        assert!(
            listed.status == Some(0) && !listed.err.contains("warning"),
            "{}",
            listed.err
        );
        for row in rows(&listed.out) {
            found += &[13, 0, 1, 2, 10, 6, 7].map(|column| &row[column]).join(" ");
            found += "\n";
        }
    }
    assert!(found.lines().count() > 4 * 30);
    assert_eq!(found, expected);
}

#[test]
#[ignore = "needs gguf-py; scripts/test runs it"]
fn the_bytes_of_a_slice_are_those_of_its_expert() {
    let (directory, _) = gguf_py("experts");
    let bytes = fs::read(directory.path().join("experts.gguf")).unwrap();
    let listed = rows(&dump(&directory, &["--experts", "--wide", "experts.gguf"]).out);
    assert_eq!(listed.len(), 3 * 5);
    for row in listed {
        let [offset, size, expert] = [1, 2, 12].map(|column| row[column].parse::<usize>().unwrap());
        let weights = (expert as f32 + 1.0).to_le_bytes().repeat(size / 4);
        assert!(size > 0 && bytes[offset..][..size] == weights, "{row:?}");
    }
}

#[test]
#[ignore = "needs gguf-py; scripts/test runs it"]
fn every_name_that_gguf_py_knows_has_a_label_and_its_layer() {
    let (directory, _) = gguf_py("names");
    let listed = rows(&dump(&directory, &["names.gguf"]).out);
    assert!(listed.len() > 300);
    for row in listed {
        let in_layer = format!(".{}", &row[0]).contains(".blk.7.");
        assert_ne!(&row[4], "Other", "{row:?}");
        assert_eq!(&row[3], if in_layer { "7" } else { "-1" }, "{row:?}");
    }
}
