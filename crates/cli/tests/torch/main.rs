//! The PyTorch back end and `tokenroof devices`, against real PyTorch and pretend accelerators.
#![cfg(unix)]

mod accelerators;
#[cfg(target_os = "linux")]
mod cleanup;
mod forms;
mod missing;
mod providers;

use std::path::PathBuf;
use std::process::Command;
use std::{env, fs};

use serde_json::Value;
use tempfile::TempDir;

const PROGRAM: &str = env!("CARGO_BIN_EXE_tokenroof");
const MOCK_PYTHON: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/torch/mock/python");

fn python() -> PathBuf {
    env::var_os("TOKENROOF_TEST_PYTHON")
        .unwrap_or("python3".into())
        .into()
}

/// `tokenroof bench` on tiny tensors, in a folder of its own.
struct Bench {
    command: Command,
    folder: TempDir,
}

impl Bench {
    fn new(words: &str) -> Self {
        Self::with_python(python(), words)
    }

    fn with_python(python: impl Into<PathBuf>, words: &str) -> Self {
        let (mut command, folder) = (Command::new(PROGRAM), TempDir::new().unwrap());
        command
            .current_dir(&folder)
            .args("bench --format json --max-time 0 --set batch_size=3".split(' '))
            .args(words.split(' '))
            .arg("--python")
            .arg(python.into());
        if !words.contains("--threads") {
            // OpenMP's threads crawl when other tests take their cores.
            command.args(["--threads", "1"]);
        }
        Self { command, folder }
    }

    fn env(mut self, name: &str, value: &str) -> Self {
        self.command.env(name, value);
        self
    }

    fn file(mut self, name: &str, text: &str) -> Self {
        let name = format!("{name}.py");
        fs::write(self.folder.path().join(&name), text).unwrap();
        self.command.args(["--provider", &name]);
        self
    }

    /// Adds a provider of `cos` whose timed call is `body`.
    fn cos(self, name: &str, body: &str) -> Self {
        let body = body.replace('\n', "\n    ");
        let imports = "import os, subprocess, threading, time, torch";
        self.file(
            name,
            &format!(
                "{imports}\nseen = []\ndef run(t):\n    {body}\ndef cos(case):\n    return run\n"
            ),
        )
    }

    fn run(&mut self) -> Outcome {
        Outcome::of(&mut self.command)
    }
}

const RIGHT: &str = "torch.cos(t['src'], out=t['dst'])";

struct Outcome {
    status: Option<i32>,
    out: String,
    err: String,
}

impl Outcome {
    fn of(command: &mut Command) -> Self {
        let output = command.output().unwrap();
        Self {
            status: output.status.code(),
            out: String::from_utf8(output.stdout).unwrap(),
            err: String::from_utf8(output.stderr).unwrap(),
        }
    }

    fn lines(&self) -> Vec<Value> {
        self.out
            .lines()
            .map(|line| serde_json::from_str(line).unwrap())
            .collect()
    }

    #[track_caller]
    fn record(&self, operator: &str, provider: &str) -> Value {
        let found = self
            .lines()
            .into_iter()
            .find(|line| line["op_name"] == operator && line["provider"] == provider);
        found.unwrap_or_else(|| panic!("no {operator} by {provider}: {}", self.err))
    }

    #[track_caller]
    fn timed(&self, operator: &str, provider: &str) -> Value {
        let record = self.record(operator, provider);
        assert!(
            record["check"]["status"] == "pass" && record["targets"]["latency(us)"].is_number(),
            "{record}"
        );
        record
    }

    /// The provider's `cos` has no time, and an error with all of `words` that was also printed.
    #[track_caller]
    fn failed(&self, provider: &str, words: &[&str]) {
        let record = self.record("cos", provider);
        let error = record["error"].as_str().unwrap_or_default();
        assert!(
            record.get("targets").is_none() && words.iter().all(|word| error.contains(word)),
            "{record}"
        );
        assert!(
            self.status == Some(1) && self.err.contains(error),
            "{}",
            self.err
        );
    }

    #[track_caller]
    fn refused(&self, status: i32, words: &[&str]) {
        assert!(
            words.iter().all(|word| self.err.contains(word)),
            "{}",
            self.err
        );
        assert_eq!((self.status, self.out.as_str()), (Some(status), ""));
    }
}
