//! Files that are wrong, cut off, absurd or merely odd.

use std::io::{self, Read};

use tokenroof_model::{ErrorKind, Model, WarningKind};
use tokenroof_testkit::gguf::{F32, Gguf, Value};

use crate::{assert_warns, read, sizes, try_read};

#[track_caller]
fn assert_refused(bytes: &[u8], kind: ErrorKind, words: &str) {
    let error = try_read(bytes).unwrap_err();
    let message = error.to_string();
    assert_eq!(error.kind(), kind, "{message}");
    assert!(
        message.starts_with("test.gguf: ") && message.contains(words),
        "{message}"
    );
}

#[test]
fn a_wrong_file_is_named_for_what_it_is() {
    let cases: [(&[u8], &str); 14] = [
        (b"", "empty"),
        (b"TOKROOF\0\x01\0\0\0", "a trace, not a model"),
        (
            b"version https://git-lfs.github.com/spec/v1\noid sha256:00\n",
            "git lfs pull",
        ),
        (
            b"\xef\xbb\xbfversion https://git-lfs.github.com/spec/v1\r\n",
            "git lfs pull",
        ),
        (b"<!DOCTYPE html>", "web page"),
        (b"\xef\xbb\xbf\r\n  <HTML>", "web page"),
        (b"lmgg\x01\0\0\0", "older GGML"),
        (b"fmgg\x01\0\0\0", "older GGMF"),
        (b"tjgg\x03\0\0\0", "older GGJT"),
        (b"PK\x03\x04", "PyTorch"),
        (b"\x1f\x8b\x08", "decompress"),
        (&[0; 300], "zeros"),
        (b"Entry not found", "Entry not found"),
        (b"<\x9a\x01\x02\x03", "join the pieces"),
    ];
    for (bytes, words) in cases {
        assert_refused(bytes, ErrorKind::NotAModel, words);
    }
}

#[test]
fn old_versions_warn_and_unknown_ones_fail() {
    let of_version = |version| {
        Gguf {
            version,
            ..Gguf::new()
        }
        .f32("a", &[3])
    };
    assert_warns(
        &read(&of_version(1)),
        &[(WarningKind::OldVersion, "version 1")],
    );
    assert_warns(
        &read(&of_version(2)),
        &[(WarningKind::OldVersion, "version 2")],
    );
    assert_warns(&read(&of_version(3)), &[]);
    assert_refused(&of_version(0).bytes(), ErrorKind::Unsupported, "version 0");
    assert_refused(&of_version(4).bytes(), ErrorKind::Unsupported, "version 4");
}

#[test]
fn a_big_endian_file_may_have_its_magic_reversed() {
    let mut bytes = Gguf {
        big_endian: true,
        ..Gguf::new()
    }
    .f32("a", &[3])
    .bytes();
    bytes[..4].reverse();
    assert_eq!(sizes(&try_read(&bytes).unwrap()), [12]);
}

#[test]
fn absurd_counts_are_refused_even_on_an_endless_stream() {
    let header = Gguf::new()
        .key("k", Value::Array(8, vec![Value::text("x")]))
        .f32("t", &[1])
        .header();
    let counts = [
        (8, "tensors"),
        (16, "keys"),
        (24, "name"),
        (41, "strings"),
        (49, "bytes"),
        (58, "name"),
    ];
    for (position, words) in counts {
        for count in [1 << 40, u64::MAX] {
            let mut bytes = header.clone();
            bytes[position..][..8].copy_from_slice(&count.to_le_bytes());
            assert_refused(&bytes, ErrorKind::Corrupt, words);
            let endless = bytes.chain(io::repeat(0));
            assert_eq!(
                Model::from_reader("pipe", endless, None)
                    .unwrap_err()
                    .kind(),
                ErrorKind::Corrupt
            );
        }
    }
}

#[test]
fn nonsense_in_the_header_is_named() {
    let nested = (0..40).fold(Value::Array(0, vec![]), |inner, _| {
        Value::Array(9, vec![inner])
    });
    let aligned_by = |value| Gguf::new().key("general.alignment", value);
    let cases = [
        (
            Gguf::new().key("k", Value::Number(13, 4, 0)),
            "value type 13",
        ),
        (Gguf::new().key("k", nested), "nested"),
        (Gguf::new().f32("t", &[1; 17]), "17 dimensions"),
        (
            Gguf::new().tensor("t", F32, &[1 << 31, 1 << 31], 0),
            "overflows",
        ),
        (aligned_by(Value::u32(0)), "positive integer"),
        (
            aligned_by(Value::Number(5, 4, 0xffff_ffe0)),
            "positive integer",
        ),
        (aligned_by(Value::text("32")), "positive integer"),
        (Gguf::new().aligned(16).aligned(64), "both 16 and 64"),
    ];
    for (file, words) in cases {
        assert_refused(&file.header(), ErrorKind::Corrupt, words);
    }
}

#[test]
fn a_reserved_but_unfinished_download_is_not_read_as_tensors() {
    let mut bytes = Gguf::new().f32("a", &[8]).f32("b", &[8]).bytes();
    bytes[57..].fill(0);
    assert_refused(&bytes, ErrorKind::Truncated, "zeros");
}

#[test]
fn missing_data_gets_its_rows_and_the_shortfall() {
    let bytes = Gguf::new().f32("a", &[64]).f32("b", &[64]).bytes();
    let model = try_read(&bytes[..bytes.len() - 300]).unwrap();
    assert_eq!(sizes(&model), [256, 256]);
    assert_warns(&model, &[(WarningKind::MissingData, "need 300 more")]);
}

#[test]
fn repeats_warn_once_and_the_first_value_counts() {
    let file = Gguf::new()
        .key("general.architecture", Value::text("first"))
        .key("general.architecture", Value::text("second"))
        .f32("a", &[1])
        .f32("a", &[2])
        .f32("a", &[3]);
    let model = read(&file);
    assert_eq!(
        (model.architecture(), sizes(&model)),
        (Some("first"), vec![4, 8, 12])
    );
    assert_warns(
        &model,
        &[
            (WarningKind::RepeatedKey, "general.architecture"),
            (WarningKind::RepeatedTensor, "1 more"),
        ],
    );
}

#[test]
fn keys_of_a_surprising_type_or_size_do_not_stop_the_listing() {
    let file = Gguf::new()
        .key("general.architecture", Value::Array(4, vec![Value::u32(1)]))
        .key("general.name", Value::Text(vec![0xff; 200_000]))
        .key("split.count", Value::text("two"))
        .f32("a", &[1]);
    let model = read(&file);
    assert_eq!(
        (model.architecture(), model.name(), sizes(&model)),
        (None, None, vec![4])
    );
}

#[test]
fn names_are_kept_whole() {
    let long = "权重.".repeat(9000);
    let model = read(
        &Gguf::new()
            .f32(&long, &[1])
            .tensor(*b"a\xffb", F32, &[1], 4),
    );
    assert_eq!(model.tensors()[0].name, long);
    assert_eq!(model.tensors()[1].name, "a\u{fffd}b");
    assert_warns(&model, &[(WarningKind::InvalidName, "UTF-8")]);
}

#[test]
fn reading_stops_within_a_buffer_of_the_header() {
    let header = Gguf::new().f32("a", &[1 << 20, 1 << 18]).header();
    let mut weights = io::repeat(1).take(1 << 40);
    let model = Model::from_reader("big", header.chain(&mut weights), None).unwrap();
    assert_eq!(sizes(&model), [1 << 40]);
    assert!((1 << 40) - weights.limit() <= 64 << 10);
}

#[test]
fn a_directory_suggests_a_model_in_it() {
    let directory = tempfile::tempdir().unwrap();
    std::fs::write(directory.path().join("M.GGUF"), "").unwrap();
    let message = Model::open(directory.path()).unwrap_err().to_string();
    assert!(
        message.contains("is a directory") && message.ends_with("M.GGUF"),
        "{message}"
    );
}
