//! A folder to run in, and models to put there.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use serde_json::{Map, Value as Json, json};
use tempfile::TempDir;

use tokenroof_testkit::gguf::{Gguf, Value};
use tokenroof_testkit::models::architecture;

pub(crate) const PROGRAM: &str = env!("CARGO_BIN_EXE_tokenroof");

/// The working directory and the home of a run that inherits no setting.
pub(crate) struct Home {
    folder: TempDir,
    settings: Vec<(String, String)>,
}

#[derive(Debug)]
pub(crate) struct Run {
    pub(crate) status: Option<i32>,
    pub(crate) out: String,
    pub(crate) err: String,
}

impl Home {
    pub(crate) fn new() -> Self {
        Self {
            folder: TempDir::new().unwrap(),
            settings: Vec::new(),
        }
    }

    pub(crate) fn with_model(model: &Gguf) -> Self {
        Self::new().file("m.gguf", model.bytes())
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub(crate) fn file(self, name: &str, bytes: impl AsRef<[u8]>) -> Self {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), bytes).unwrap();
        self
    }

    pub(crate) fn set(mut self, name: &str, value: &str) -> Self {
        self.settings.push((name.to_owned(), value.to_owned()));
        self
    }

    pub(crate) fn command(&self, line: &str) -> Command {
        let mut command = Command::new(PROGRAM);
        command
            .current_dir(&self.folder)
            .args(line.split(' '))
            .env_clear();
        // No test may reach the real hub.
        command
            .env("HOME", self.folder.path())
            .env("USERPROFILE", self.folder.path())
            .env("HF_ENDPOINT", "unset");
        command.envs(self.settings.iter().cloned());
        command
    }

    pub(crate) fn run(&self, line: &str) -> Run {
        Run::of(&mut self.command(line))
    }

    #[track_caller]
    pub(crate) fn inspect(&self, line: &str) -> Json {
        self.run(&format!("inspect --bandwidth 1GB/s --format json {line}"))
            .succeeds()
            .json()
    }
}

impl Run {
    pub(crate) fn of(command: &mut Command) -> Self {
        let output = command.output().unwrap();
        Self {
            status: output.status.code(),
            out: String::from_utf8(output.stdout).unwrap(),
            err: String::from_utf8(output.stderr).unwrap(),
        }
    }

    #[track_caller]
    pub(crate) fn succeeds(self) -> Self {
        assert_eq!(self.status, Some(0), "{self:#?}");
        self
    }

    /// Exits with 1, having said all the `words` and printed no data.
    #[track_caller]
    pub(crate) fn fails(self, words: &[&str]) -> Self {
        assert_eq!((self.status, &*self.out), (Some(1), ""), "{self:#?}");
        assert_says(&self.err, words);
        self
    }

    pub(crate) fn json(&self) -> Json {
        serde_json::from_str(&self.out).unwrap()
    }
}

/// Runs of spaces count as one.
#[track_caller]
pub(crate) fn assert_says(text: &str, words: &[&str]) {
    let squeezed = text
        .split(' ')
        .filter(|word| !word.is_empty())
        .collect::<Vec<_>>()
        .join(" ");
    for word in words {
        assert!(
            portable(&squeezed).contains(&portable(word)),
            "no {word:?} in:\n{text}"
        );
    }
}

/// The files of a split model. The first has `tokens` strings, and each has `data` bytes of weights.
pub(crate) fn split(count: u64, tokens: usize, data: u64) -> Vec<(String, Vec<u8>)> {
    let shard = |number| {
        let mut shard = Gguf::new();
        if number == 1 {
            let vocabulary = (0..tokens).map(|token| Value::text(&format!("token {token}")));
            shard = architecture("llama", "").key(
                "tokenizer.ggml.tokens",
                Value::Array(8, vocabulary.collect()),
            );
        }
        let shard = shard
            .shard(number, count, count)
            .f32(&format!("blk.{number}.ffn_up.weight"), &[data / 4]);
        (format!("m-{number:05}-of-{count:05}.gguf"), shard.bytes())
    };
    (1..=count).map(shard).collect()
}

/// A safetensors file of tensors given as name, type, bytes of an element and shape.
pub(crate) fn safetensors(tensors: &[(&str, &str, u64, &[u64])]) -> Vec<u8> {
    let (mut header, mut end) = (Map::new(), 0);
    for &(name, dtype, bytes, shape) in tensors {
        let start = end;
        end += bytes * shape.iter().product::<u64>();
        header.insert(
            name.to_owned(),
            json!({ "dtype": dtype, "shape": shape, "data_offsets": [start, end] }),
        );
    }
    framed(&Json::Object(header).to_string(), end as usize)
}

/// A safetensors file with this JSON and `data` bytes after it.
pub(crate) fn framed(json: &str, data: usize) -> Vec<u8> {
    [
        &(json.len() as u64).to_le_bytes(),
        json.as_bytes(),
        &vec![0; data],
    ]
    .concat()
}

/// Without Windows' own separator, and the quotes that it needs in a command.
pub(crate) fn portable(text: &str) -> String {
    match cfg!(windows) {
        true => text.replace(r"\\", "/").replace('\\', "/").replace('"', ""),
        false => text.to_owned(),
    }
}
