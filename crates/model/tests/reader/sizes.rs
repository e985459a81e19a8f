//! Sizes that the type gives, and sizes that only the offsets give.

use tokenroof_model::WarningKind::{InexactSize, MissingData, SizeMismatch};
use tokenroof_model::{Model, SizeSource};
use tokenroof_testkit::gguf::{Gguf, Q8_0};

use crate::{assert_warns, read, sizes, try_read};

const MXFP4: u32 = 39;
const FORK: u32 = 144;

#[test]
fn types_that_gguf_py_lacks_or_gets_wrong_have_the_sizes_of_ggml() {
    let file = Gguf::new()
        .tensor("a", 9, &[64, 3], 216)
        .tensor("b", 42, &[128, 3], 108)
        .tensor("c", 43, &[5, 3], 15);
    let model = read(&file);
    let types: Vec<_> = model
        .tensors()
        .iter()
        .map(|tensor| tensor.data_type.to_string())
        .collect();
    assert_eq!(types, ["Q8_1", "Q2_0", "F8_E4M3"]);
    assert_eq!(sizes(&model), [216, 108, 15]);
    assert_warns(&model, &[]);
}

#[test]
fn scalars_empty_tensors_and_five_dimensions_are_exact() {
    let file = Gguf::new()
        .f32("scalar", &[])
        .tensor("empty", FORK, &[7, 0], 0)
        .f32("video", &[2, 2, 1, 3, 5]);
    let model = read(&file);
    assert_eq!(sizes(&model), [4, 0, 240]);
    assert_warns(&model, &[]);
}

#[test]
fn an_unknown_type_is_sized_by_the_next_offset_or_the_end() {
    let file = Gguf::new()
        .tensor("a", FORK, &[256], 140)
        .f32("empty", &[0])
        .f32("b", &[3])
        .tensor("c", 31, &[32], 18);
    let model = read(&Gguf {
        pad_end: false,
        ..file
    });
    assert_eq!(sizes(&model), [160, 0, 12, 18]);
    assert_eq!(model.tensors()[0].size_source, SizeSource::Offsets);
    assert_warns(
        &model,
        &[(InexactSize, "type id 31"), (InexactSize, "type id 144")],
    );
}

#[test]
fn the_next_offset_need_not_be_the_next_entry() {
    let mut bytes = Gguf::new()
        .tensor("a", FORK, &[9], 64)
        .f32("b", &[8])
        .bytes();
    // Puts b before a.
    (bytes[49], bytes[82]) = (32, 0);
    let model = try_read(&bytes).unwrap();
    assert_eq!(sizes(&model), [64, 32]);
    assert_eq!(model.tensors()[0].offset, model.tensors()[1].offset + 32);
    assert_warns(&model, &[(InexactSize, "type id 144")]);
}

#[test]
fn an_unknown_type_with_no_end_in_sight_has_no_size() {
    let bytes = Gguf::new()
        .f32("a", &[64])
        .tensor("b", FORK, &[256], 128)
        .bytes();
    let piped = Model::from_reader("pipe", &bytes[..], None).unwrap();
    let cut = try_read(&bytes[..bytes.len() - 128]).unwrap();
    for model in [&piped, &cut] {
        assert_eq!(sizes(model), [256, 0]);
        assert_eq!(model.tensors()[1].size_source, SizeSource::Unknown);
    }
    assert_warns(&piped, &[(InexactSize, "144"), (InexactSize, "given as 0")]);
    assert_eq!(cut.warnings()[2].kind(), MissingData);
}

#[test]
fn a_like_tensor_shows_that_the_last_one_was_cut_short() {
    let bytes = Gguf::new()
        .tensor("a", FORK, &[256], 128)
        .tensor("b", FORK, &[256], 128)
        .bytes();
    let model = try_read(&bytes[..bytes.len() - 100]).unwrap();
    assert_eq!(sizes(&model), [128, 128]);
    assert_warns(
        &model,
        &[(InexactSize, "144"), (MissingData, "need 100 more")],
    );
}

#[test]
fn rows_that_are_not_whole_blocks_are_not_sized_from_the_type() {
    let model = read(
        &Gguf::new()
            .tensor("a", Q8_0, &[48, 32], 1632)
            .f32("b", &[1]),
    );
    assert_eq!(sizes(&model), [1632, 4]);
    assert_warns(&model, &[(InexactSize, "not whole blocks")]);
}

#[test]
fn an_id_that_bitnet_reuses_is_not_taken_for_ggmls_type() {
    let model = read(
        &Gguf::new()
            .tensor("a", MXFP4, &[256, 4], 256)
            .f32("b", &[1]),
    );
    assert_eq!(sizes(&model), [256, 4]);
    assert_eq!(model.tensors()[0].data_type.to_string(), "unknown(39)");
    assert_warns(&model, &[(InexactSize, "does not fit ggml's MXFP4")]);
}

#[test]
fn one_gap_does_not_discredit_a_type_that_fits_elsewhere() {
    let file = Gguf::new()
        .tensor("a", MXFP4, &[256, 4], 544)
        .tensor("b", MXFP4, &[256, 4], 576)
        .f32("c", &[1]);
    let model = read(&file);
    assert_eq!(sizes(&model), [544, 544, 4]);
    assert_warns(&model, &[(SizeMismatch, "gap")]);
}

#[test]
fn overlaps_and_trailing_bytes_are_reported() {
    let model = read(
        &Gguf::new()
            .tensor("a", Q8_0, &[64], 32)
            .tensor("b", Q8_0, &[32], 128),
    );
    assert_eq!(sizes(&model), [68, 34]);
    assert_warns(
        &model,
        &[
            (SizeMismatch, "overlap"),
            (SizeMismatch, "92 bytes after the last"),
        ],
    );
}
