//! A real llama.cpp and tiny models for it, for any test binary: `#[path = "../llama/mod.rs"]`.
#![allow(dead_code, reason = "each test binary uses a part")]

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Mutex;
use std::{env, fs};

use tempfile::TempDir;

/// The layers, experts and experts a token of [`tiny_model`].
pub(crate) const LAYERS: usize = 3;
pub(crate) const EXPERTS: u32 = 8;
pub(crate) const EXPERTS_A_TOKEN: usize = 2;

/// What a variable of `scripts/test` names.
pub(crate) fn tool(variable: &str) -> PathBuf {
    let path = env::var_os(variable)
        .unwrap_or_else(|| panic!("{variable} is not set; scripts/test sets it"));
    path.into()
}

/// One of llama.cpp's programs, such as `llama-completion`.
pub(crate) fn program(name: &str) -> PathBuf {
    tool("TOKENROOF_TEST_LLAMA").join(name)
}

/// A folder on a real disk, where pages can be evicted. `/tmp` may be held in memory.
pub(crate) fn folder() -> TempDir {
    TempDir::new_in(env!("CARGO_TARGET_TMPDIR")).unwrap()
}

/// Writes a model with random weights; `tiny_model.py` lists the options.
pub(crate) fn write_model(path: &Path, options: &[&str]) {
    let mut python = Command::new(tool("TOKENROOF_TEST_PYTHON"));
    let output = python
        .arg("-c")
        .arg(include_str!("tiny_model.py"))
        .arg(path)
        .args(options)
        .output()
        .unwrap();
    assert!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );
}

/// A mixture of experts of 5 MB, which tests share and must neither change nor evict.
pub(crate) fn tiny_model() -> PathBuf {
    static WRITTEN: Mutex<bool> = Mutex::new(false);
    let name = concat!("tiny-", env!("CARGO_CRATE_NAME"), ".gguf");
    let path = Path::new(env!("CARGO_TARGET_TMPDIR")).join(name);
    let mut written = WRITTEN.lock().unwrap();
    if !*written {
        let folder = folder();
        write_model(&folder.path().join(name), &[]);
        fs::rename(folder.path().join(name), &path).unwrap();
        *written = true;
    }
    path
}
