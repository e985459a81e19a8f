//! `tokenroof report` and `tokenroof export`, run as a user runs them.

mod export;
mod fork;
mod fork_records;
mod fork_tables;
mod requests;
mod text;
mod tiny;

use std::collections::HashMap;
use std::fs;
use std::process::Command;

use serde_json::Value;
use tempfile::TempDir;

const PROGRAM: &str = env!("CARGO_BIN_EXE_tokenroof");

type Row = HashMap<String, String>;

#[derive(Debug)]
struct Done {
    status: Option<i32>,
    out: String,
    err: String,
}

/// A folder to run the program in, with the tiny model as m.gguf.
struct Folder(TempDir);

impl Folder {
    fn new() -> Self {
        Self(TempDir::new().unwrap()).with("m.gguf", tiny::gguf().bytes())
    }

    fn with(self, name: &str, content: impl AsRef<[u8]>) -> Self {
        fs::write(self.0.path().join(name), content).unwrap();
        self
    }

    fn execute(&self, command: &mut Command) -> Done {
        let output = command.current_dir(&self.0).output().unwrap();
        Done {
            status: output.status.code(),
            out: String::from_utf8(output.stdout).unwrap(),
            err: String::from_utf8(output.stderr).unwrap(),
        }
    }

    fn run(&self, arguments: &str) -> Done {
        self.execute(Command::new(PROGRAM).args(arguments.split(' ')))
    }

    fn output(&self, arguments: &str) -> String {
        let done = self.run(arguments);
        assert_eq!(done.status, Some(0), "{}", done.err);
        done.out
    }

    /// The message of a command that has to fail on its input.
    fn failure(&self, arguments: &str) -> String {
        let done = self.run(arguments);
        assert_eq!((done.status, &*done.out), (Some(1), ""), "{}", done.err);
        done.err
    }

    fn json(&self, arguments: &str) -> Value {
        serde_json::from_str(&self.output(&format!("report --format json {arguments}"))).unwrap()
    }

    fn rows(&self, arguments: &str) -> Vec<Row> {
        let text = self.output(arguments);
        let rows = csv::Reader::from_reader(text.as_bytes()).into_deserialize();
        rows.map(Result::unwrap).collect()
    }
}

/// Some columns of each row, joined by spaces.
fn columns(rows: &[Row], names: &str) -> Vec<String> {
    let cells = |row: &Row| Vec::from_iter(names.split(' ').map(|name| &*row[name])).join(" ");
    rows.iter().map(cells).collect()
}

/// The entry of a JSON list whose `key` is `value`.
fn entry<'a>(list: &'a Value, key: &str, value: &str) -> &'a Value {
    let found = (list.as_array().unwrap().iter()).find(|entry| entry[key] == value);
    found.unwrap_or_else(|| panic!("no {key} {value} in {list}"))
}

/// Whether `text` has `phrase`, wherever its lines were broken.
fn says(text: &str, phrase: &str) -> bool {
    Vec::from_iter(text.split_whitespace())
        .join(" ")
        .contains(phrase)
}
