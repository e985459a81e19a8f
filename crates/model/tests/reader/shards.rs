//! Split models.

use std::fs;
use std::path::PathBuf;

use tempfile::TempDir;
use tokenroof_model::{ErrorKind, Model, WarningKind};
use tokenroof_testkit::gguf::{Gguf, Value};

use crate::assert_warns;

struct Set(TempDir);

impl Set {
    /// Three shards: the first has no tensors, and the second its own alignment.
    fn new() -> Self {
        let set = Self(TempDir::new().unwrap());
        set.put(
            1,
            &Gguf::new()
                .key("general.architecture", Value::text("llama"))
                .shard(1, 3, 3),
        );
        set.put(
            2,
            &Gguf::new()
                .aligned(512)
                .shard(2, 3, 3)
                .f32("a", &[1])
                .f32("b", &[1]),
        );
        set.put(3, &Gguf::new().shard(3, 3, 3).f32("c", &[8]));
        set
    }

    fn path(&self, number: u32) -> PathBuf {
        self.0.path().join(format!("m-{number:05}-of-00003.GGUF"))
    }

    fn put(&self, number: u32, file: &Gguf) {
        fs::write(self.path(number), file.bytes()).unwrap();
    }
}

#[track_caller]
fn assert_refused(path: PathBuf, words: &str) {
    let error = Model::open_all_shards(path).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Shards);
    assert!(error.to_string().contains(words), "{error}");
}

#[test]
fn any_shard_opens_the_set_with_offsets_into_each_file() {
    let set = Set::new();
    for number in 1..=3 {
        let model = Model::open_all_shards(set.path(number)).unwrap();
        let places: Vec<_> = model
            .tensors()
            .iter()
            .map(|tensor| (tensor.file, tensor.offset))
            .collect();
        assert_eq!(places, [(1, 512), (1, 1024), (2, 160)]);
        assert_eq!(
            (model.architecture(), model.files().len()),
            (Some("llama"), 3)
        );
        assert_warns(&model, &[]);
    }
}

#[test]
fn a_missing_or_renamed_shard_is_named() {
    let set = Set::new();
    let renamed = set.0.path().join("model.gguf");
    fs::rename(set.path(2), &renamed).unwrap();
    assert_refused(set.path(1), "m-00002-of-00003.GGUF: this shard is missing");
    assert_refused(renamed.clone(), "NAME-00002-of-00003.gguf");
    assert_eq!(Model::open(renamed).unwrap().tensors().len(), 2);
}

#[test]
fn a_shard_of_another_set_is_refused() {
    let cases = [
        (Gguf::new().f32("c", &[1]), "says a whole model"),
        (
            Gguf::new().shard(2, 3, 3).f32("c", &[1]),
            "says shard 2 of 3",
        ),
        (
            Gguf::new().shard(3, 4, 3).f32("c", &[1]),
            "says shard 3 of 4",
        ),
        (
            Gguf::new().shard(3, 3, 9).f32("c", &[1]),
            "set of 9 tensors",
        ),
        (Gguf::new().shard(3, 3, 3).f32("b", &[1]), "b is also in"),
        (
            Gguf::new().shard(3, 3, 3),
            "should have 3 tensors but has 2",
        ),
    ];
    for (stranger, words) in cases {
        let set = Set::new();
        set.put(3, &stranger);
        assert_refused(set.path(1), words);
    }
}

#[test]
fn a_shard_with_missing_data_is_listed_and_named() {
    let set = Set::new();
    let bytes = fs::read(set.path(3)).unwrap();
    fs::write(set.path(3), &bytes[..bytes.len() - 1]).unwrap();
    let model = Model::open_all_shards(set.path(1)).unwrap();
    assert_warns(&model, &[(WarningKind::MissingData, "m-00003-of-00003")]);
}

#[test]
fn a_merged_file_is_a_whole_model() {
    let set = Set::new();
    set.put(1, &Gguf::new().shard(1, 0, 1).f32("a", &[1]));
    let model = Model::open_all_shards(set.path(1)).unwrap();
    assert_eq!((model.files().len(), model.files()[0].shard), (1, None));
}
