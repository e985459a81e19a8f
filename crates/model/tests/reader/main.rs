//! Tests of the reader, through its public API.

mod damaged;
mod experts;
mod labels;
mod properties;
mod shards;
mod sizes;
mod sources;

use tokenroof_model::{Error, Model, WarningKind};

fn try_read(bytes: &[u8]) -> Result<Model, Error> {
    Model::from_reader("test.gguf", bytes, Some(bytes.len() as u64))
}

fn read(file: &tokenroof_testkit::gguf::Gguf) -> Model {
    try_read(&file.bytes()).unwrap()
}

fn sizes(model: &Model) -> Vec<u64> {
    model.tensors().iter().map(|tensor| tensor.size).collect()
}

/// Asserts that the warnings are just these, each with the given words.
#[track_caller]
fn assert_warns(model: &Model, expected: &[(WarningKind, &str)]) {
    let found = model.warnings();
    assert_eq!(found.len(), expected.len(), "{found:#?}");
    for (warning, (kind, words)) in found.iter().zip(expected) {
        assert!(
            warning.kind() == *kind && warning.to_string().contains(words),
            "{warning:#?}"
        );
    }
}
