//! A folder to compare results in.

use std::fs;
use std::path::PathBuf;

use assert_cmd::{Command, cargo_bin_cmd};
use serde_json::Value;
use tempfile::TempDir;
pub(crate) use tokenroof_testkit::results::*;

pub(crate) struct Folder(TempDir);

pub(crate) struct Ran {
    pub(crate) code: i32,
    pub(crate) stdout: String,
    pub(crate) stderr: String,
}

impl Folder {
    pub(crate) fn with(files: &[(&str, &[Value])]) -> Self {
        let folder = Self(TempDir::new().unwrap());
        for (name, records) in files {
            folder.write(name, &lines(records));
        }
        folder
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub(crate) fn write(&self, name: &str, content: &str) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), content).unwrap();
    }

    pub(crate) fn compare(&self, arguments: &str) -> Ran {
        let mut command: Command = cargo_bin_cmd!("tokenroof");
        command
            .current_dir(&self.0)
            .arg("compare")
            .args(arguments.split(' '));
        let output = command.output().unwrap();
        Ran {
            code: output.status.code().unwrap(),
            stdout: String::from_utf8(output.stdout).unwrap(),
            stderr: String::from_utf8(output.stderr).unwrap(),
        }
    }

    pub(crate) fn stdout(&self, arguments: &str) -> String {
        let ran = self.compare(arguments);
        assert_eq!(ran.code, 0, "{}", ran.stderr);
        ran.stdout
    }

    pub(crate) fn json(&self, arguments: &str) -> Value {
        serde_json::from_str(&self.stdout(&format!("{arguments} --format json"))).unwrap()
    }
}

/// Runs of white space count as one space.
#[track_caller]
pub(crate) fn assert_has(text: &str, part: &str) {
    let squeezed = text.split_whitespace().collect::<Vec<_>>().join(" ");
    assert!(squeezed.contains(part), "no `{part}` in:\n{text}");
}

#[track_caller]
pub(crate) fn assert_near(found: &Value, expected: f64) {
    let number = found.as_f64().unwrap_or(f64::NAN);
    assert!(
        (number / expected - 1.0).abs() < 1e-9,
        "{found} is not {expected}"
    );
}
