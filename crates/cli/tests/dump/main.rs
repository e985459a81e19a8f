//! `llama-gguf-dump` and `tokenroof dump`, run as a user runs them.

mod gguf_py;
#[cfg(unix)]
mod shell;

use std::fs;
use std::path::Path;
use std::process::Command;

use serde_json::json;
use tempfile::TempDir;
use tokenroof_testkit::gguf::{Gguf, Q8_0, Value};

const PROGRAM: &str = env!("CARGO_BIN_EXE_llama-gguf-dump");

#[derive(Debug, PartialEq)]
struct Run {
    status: Option<i32>,
    out: String,
    err: String,
}

fn run(command: &mut Command) -> Run {
    let output = command.output().unwrap();
    Run {
        status: output.status.code(),
        out: String::from_utf8(output.stdout).unwrap(),
        err: String::from_utf8(output.stderr).unwrap(),
    }
}

fn dump(directory: impl AsRef<Path>, args: &[&str]) -> Run {
    run(Command::new(PROGRAM).current_dir(&directory).args(args))
}

/// A directory that holds `file` as m.gguf.
fn saved(file: &Gguf) -> TempDir {
    let directory = TempDir::new().unwrap();
    fs::write(directory.path().join("m.gguf"), file.bytes()).unwrap();
    directory
}

/// The rows below the header.
fn rows(text: &str) -> Vec<csv::StringRecord> {
    csv::Reader::from_reader(text.as_bytes())
        .records()
        .map(Result::unwrap)
        .collect()
}

fn small_model() -> Gguf {
    Gguf::new()
        .key("general.architecture", Value::text("llama"))
        .tensor("token_embd.weight", Q8_0, &[64, 10], 680)
        .f32("blk.0.attn_norm.weight", &[64])
        .tensor("blk.0.ffn_up_exps.weight", Q8_0, &[64, 3, 2], 408)
}

#[test]
fn both_binaries_print_the_ten_columns_and_a_summary() {
    let directory = saved(&small_model());
    let listed = dump(&directory, &["m.gguf"]);
    assert_eq!(listed.status, Some(0));
    assert_eq!(
        listed.out,
        "tensor_name,file_offset,size_bytes,layer_id,component_type,n_dims,dim0,dim1,dim2,dim3\n\
         token_embd.weight,256,680,-1,Token Embeddings,2,64,10,0,0\n\
         blk.0.attn_norm.weight,960,256,0,Attention Norm,1,64,0,0,0\n\
         blk.0.ffn_up_exps.weight,1216,408,0,MoE Experts Up,3,64,3,2,0\n"
    );
    assert_eq!(
        listed.err,
        "file: m.gguf (GGUF version 3, 1 key, alignment 32, data from byte 256)\n\
         architecture: llama\n\
         tensors: 3, 1344 bytes (1.34 kB)\n"
    );
    let mut tokenroof = Command::new(env!("CARGO_BIN_EXE_tokenroof"));
    assert_eq!(
        run(tokenroof.current_dir(&directory).args(["dump", "m.gguf"])),
        listed
    );
}

#[test]
fn experts_replace_their_tensor_and_wide_appends_columns() {
    let listed = dump(saved(&small_model()), &["--experts", "--wide", "m.gguf"]);
    let lines: Vec<_> = listed.out.lines().collect();
    assert!(lines[0].ends_with(",dim3,type,shard,expert,file"));
    assert_eq!(
        lines[2..],
        [
            "blk.0.attn_norm.weight,960,256,0,Attention Norm,1,64,0,0,0,F32,1,-1,m.gguf",
            "blk.0.ffn_up_exps.weight,1216,204,0,MoE Expert 0,2,64,3,0,0,Q8_0,1,0,m.gguf",
            "blk.0.ffn_up_exps.weight,1420,204,0,MoE Expert 1,2,64,3,0,0,Q8_0,1,1,m.gguf",
        ]
    );
}

#[test]
fn what_the_rows_cannot_show_is_warned_of() {
    let file = Gguf::new().f32("video", &[2, 2, 1, 3, 5]).tensor(
        "blk.0.ffn_up_exps.weight",
        139,
        &[256, 1, 4],
        576,
    );
    let listed = dump(saved(&file), &["--experts", "m.gguf"]);
    assert_eq!(listed.status, Some(0));
    assert!(listed.out.contains(",240,-1,Other,5,2,2,1,3\n"));
    assert!(listed.out.ends_with(",576,0,MoE Experts Up,3,256,1,4,0\n"));
    let warnings: Vec<_> = listed
        .err
        .lines()
        .filter(|line| line.starts_with("warning: m.gguf: "))
        .collect();
    assert_eq!(warnings.len(), 3, "{}", listed.err);
    for (warning, words) in warnings
        .iter()
        .zip(["type id 139", "four dimensions", "listed whole"])
    {
        assert!(warning.contains(words), "{warning}");
    }
}

#[test]
fn json_has_every_dimension_and_the_warnings() {
    let file = Gguf {
        version: 2,
        ..Gguf::new()
    }
    .f32("=video", &[2, 2, 1, 3, 5]);
    let listed = dump(saved(&file), &["--format", "json", "m.gguf"]);
    let mut found: serde_json::Value = serde_json::from_str(&listed.out).unwrap();
    assert!(
        found["warnings"].take()[0]
            .as_str()
            .unwrap()
            .contains("version 2")
    );
    let expected = json!({
        "format_version": 1, "architecture": null, "name": null, "warnings": null,
        "files": [{
            "path": "m.gguf", "shard": 1, "shard_count": 1, "size_bytes": 352, "data_offset": 96,
            "format": "gguf", "version": 2, "byte_order": "little", "alignment": 32,
        }],
        "tensors": [{
            "tensor_name": "=video", "file_offset": 96, "size_bytes": 240, "layer_id": -1,
            "component_type": "Other", "n_dims": 5, "dims": [2, 2, 1, 3, 5], "type": "F32",
            "shard": 1, "expert": -1, "file": "m.gguf", "size_source": "type",
        }],
    });
    assert_eq!(found, expected);
}

#[test]
fn names_stay_text() {
    let names = [
        "a,b",
        "say \"hi\"",
        "two\nlines",
        "a\rb",
        "权重\u{9b}2J\u{202e}",
        "=1+1",
    ];
    let file = Gguf::new().key("general.name", Value::text("\x1b[2J"));
    let directory = saved(&names.iter().fold(file, |file, name| file.f32(name, &[1])));

    let listed = dump(&directory, &["m.gguf"]);
    let cells: Vec<_> = rows(&listed.out)
        .iter()
        .map(|row| row[0].to_owned())
        .collect();
    assert_eq!(cells[..5], names[..5]);
    assert_eq!(cells[5], "'=1+1");
    assert!(listed.err.contains("name: \\u{1b}[2J\n"));

    let text = dump(&directory, &["--format=json", "m.gguf"]).out;
    assert!(!text.contains(['\x1b', '\u{9b}', '\u{202e}']));
    let found: serde_json::Value = serde_json::from_str(&text).unwrap();
    for (index, name) in names.iter().enumerate() {
        assert_eq!(found["tensors"][index]["tensor_name"], *name);
    }
}

#[test]
fn a_shard_says_that_it_is_one_and_all_shards_lists_the_set() {
    let directory = TempDir::new().unwrap();
    let names = ["m-00001-of-00002.gguf", "m-00002-of-00002.gguf"];
    for (number, name) in (1..).zip(names) {
        let shard = Gguf::new()
            .shard(number, 2, 2)
            .f32(&format!("t{number}"), &[1]);
        fs::write(directory.path().join(name), shard.bytes()).unwrap();
    }
    let one = dump(&directory, &[names[1]]);
    assert_eq!(rows(&one.out).len(), 1);
    assert!(one.err.contains("this is shard 2 of 2") && one.err.contains("--all-shards"));

    let all = dump(&directory, &["--all-shards", names[1]]);
    let listed = rows(&all.out);
    let homes: Vec<_> = listed
        .iter()
        .map(|row| [&row[0], &row[11], &row[13]])
        .collect();
    assert_eq!(homes, [["t1", "1", names[0]], ["t2", "2", names[1]]]);
    assert!(!all.err.contains("warning"));
}

#[test]
fn bad_input_exits_with_1_and_a_wrong_call_with_2() {
    let directory = TempDir::new().unwrap();
    fs::write(
        directory.path().join("cut.gguf"),
        &small_model().bytes()[..200],
    )
    .unwrap();
    let cases: [(&[&str], i32, &str); 5] = [
        (&["cut.gguf"], 1, "error: cut.gguf: the file is truncated"),
        (&["absent.gguf"], 1, "error: absent.gguf: no such file"),
        (&["."], 1, "cut.gguf: the file is truncated"),
        (&["--format", "xml", "cut.gguf"], 2, "csv, json"),
        (&[], 2, "Examples:"),
    ];
    for (args, status, words) in cases {
        let failed = dump(&directory, args);
        assert_eq!((failed.status, &*failed.out), (Some(status), ""));
        assert!(failed.err.contains(words), "{}", failed.err);
    }
}
