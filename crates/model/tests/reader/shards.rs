//! Split models.

use std::fs;
use std::path::PathBuf;

use serde_json::{Map, json};
use tempfile::TempDir;
use tokenroof_model::{ErrorKind, Model, Reader, WarningKind};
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

/// A folder of `files`, each a name and then its tensors, and an index of `TENSOR=FILE` pairs.
fn safetensors_folder(files: &[&str], index: &str) -> TempDir {
    let folder = TempDir::new().unwrap();
    let whole = |name: &str| format!("model{name}.safetensors");
    for file in files {
        let (name, tensors) = file.split_once(' ').unwrap();
        let entry = |(at, tensor): (usize, &str)| {
            let entry = json!({ "dtype": "U8", "shape": [1], "data_offsets": [at, at + 1] });
            (tensor.to_owned(), entry)
        };
        let header = Map::from_iter(tensors.split(' ').enumerate().map(entry));
        let (data, json) = (vec![0; header.len()], json!(header).to_string());
        let bytes = [&(json.len() as u64).to_le_bytes(), json.as_bytes(), &data].concat();
        fs::write(folder.path().join(whole(name)), bytes).unwrap();
    }
    let pairs = index.split(' ').map(|pair| pair.split_once('=').unwrap());
    let map = Map::from_iter(pairs.map(|(tensor, file)| (tensor.into(), whole(file).into())));
    let path = folder.path().join("model.safetensors.index.json");
    fs::write(path, json!({ "weight_map": map }).to_string()).unwrap();
    folder
}

const OF_THREE: &str = "a=-1-of-3 b=-2-of-3 c=-3-of-3";
const TWO_SHARDS: [&str; 2] = ["-1-of-2 a b", "-2-of-2 c"];

#[test]
fn a_whole_model_is_read_in_spite_of_a_stale_index() {
    for (files, index, words) in [
        (&TWO_SHARDS[..], OF_THREE, "names other files"),
        (&TWO_SHARDS, "a= b= c=", "names other files"),
        (&[" a b c"], OF_THREE, "names other files"),
        (&[" a b c"], "a= d=", "lists other tensors"),
        (&TWO_SHARDS, "a=-1-of-2 b=-2-of-2", "lists other tensors"),
        (&TWO_SHARDS, "x=-1-of-2 y=-2-of-2", "lists other tensors"),
    ] {
        let folder = safetensors_folder(files, index);
        let last = files[files.len() - 1].split(' ').next().unwrap();
        for name in [
            "",
            "model.safetensors.index.json",
            &format!("model{last}.safetensors"),
        ] {
            let model = Reader::new()
                .all_shards(true)
                .open(folder.path().join(name));
            let model = model.unwrap();
            assert_eq!(model.tensors().len(), 3, "{index}: {name}");
            assert_warns(&model, &[(WarningKind::StaleIndex, words)]);
        }
    }
}

#[test]
fn a_folder_that_lacks_shards_is_refused_whatever_else_it_has() {
    for (files, index, absent) in [
        (&["-1-of-2 a b"][..], OF_THREE, "2-of-2"),
        (&["-1-of-3 a", "-3-of-3 c"], OF_THREE, "2-of-3"),
        (
            &["-1-of-3 a", "-1-of-2 a b", "-2-of-2 c"],
            OF_THREE,
            "2-of-3",
        ),
        (&["_adapter a"], OF_THREE, "1-of-3"),
        (&[" a b"], "a= b= c=_draft", "_draft"),
    ] {
        let folder = safetensors_folder(files, index);
        let error = Reader::new().open(folder.path()).unwrap_err().to_string();
        let words = format!("{absent}.safetensors: this shard is missing");
        assert!(error.contains(&words), "{error}");
    }
}
