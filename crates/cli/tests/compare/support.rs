//! Made-up results, and a folder to compare them in.

use std::fs;
use std::path::PathBuf;

use assert_cmd::{Command, cargo_bin_cmd};
use serde_json::{Value, json};
use tempfile::TempDir;

/// A passed case within ±1 %. It moves a megabyte at 100 GB/s, so its roofline is 10 us.
pub(crate) fn timed(device: &str, provider: &str, operator: &str, time_us: f64) -> Value {
    let record = json!({
        "sku_name": device, "op_name": operator, "provider": provider,
        "arguments": {"arg_type": "default", "dtype": "bfloat16", "batch_size": 500, "dim_size": 500},
        "targets": {"latency(us)": time_us, "read_bytes(B)": 5e5, "write_bytes(B)": 5e5},
        "format_version": 1, "backend": "cpu",
        "check": {"status": "pass", "max_error": 0, "max_error_over_tolerance": 0},
        "spread": {
            "samples": 30, "min(us)": time_us * 0.9, "stable": true,
            "median_low(us)": time_us * 0.99, "median_high(us)": time_us * 1.01,
        },
    });
    at_bandwidth(record, 100.0)
}

pub(crate) fn at_bandwidth(mut record: Value, gb_per_s: f64) -> Value {
    let floor_us = 1e3 / gb_per_s;
    record["roofline"] = json!({
        "latency(us)": floor_us, "bound": "copy",
        "fraction": floor_us / record["targets"]["latency(us)"].as_f64().unwrap(),
        "limits": {"copy_bw(GB/s)": gb_per_s, "read_bw(GB/s)": gb_per_s},
    });
    record
}

pub(crate) fn with(mut record: Value, key: &str, value: Value) -> Value {
    record[key] = value;
    record
}

pub(crate) fn failed(device: &str, provider: &str, operator: &str) -> Value {
    let record = with(
        timed(device, provider, operator, 1.0),
        "targets",
        Value::Null,
    );
    with(record, "error", json!("out of memory"))
}

pub(crate) const TABLE: &str = "\
## cos op
| Params | dtype | batch_size | dim_size | Left (us) | Right (us) |
|-|-|-|-|-|-|
| Value | bfloat16 | 500 | 500 | 400.00 | 50.00 (61.504) |
";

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
            let lines: String = records.iter().map(|record| format!("{record}\n")).collect();
            folder.write(name, &lines);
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
