//! A real llama.cpp and tiny models for it, for any test binary: `#[path = "../llama/mod.rs"]`.
#![allow(dead_code, reason = "each test binary uses a part")]

use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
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

/// The verbose log up to where the program has made `contexts` contexts, at which it is ended.
pub(crate) fn log_of_loading(command: &mut Command, contexts: usize) -> Vec<String> {
    log_until(command, "graph splits", contexts)
}

/// A program that exits does not wait for its logging thread, so a log that is cut short is made again.
pub(crate) fn log_until(command: &mut Command, mark: &str, times: usize) -> Vec<String> {
    command.args(["--fit", "off", "-v"]);
    command.stdin(Stdio::null()).stdout(Stdio::null());
    let mut lines = Vec::new();
    for _ in 0..50 {
        lines.clear();
        let mut child = command.stderr(Stdio::piped()).spawn().unwrap();
        let mut log = BufReader::new(child.stderr.take().unwrap()).split(b'\n');
        let mut seen = 0;
        while let Some(line) = (seen < times).then(|| log.next()).flatten() {
            let line = String::from_utf8_lossy(&line.unwrap()).into_owned();
            seen += usize::from(line.contains(mark));
            lines.push(line);
        }
        child.kill().and_then(|()| child.wait()).unwrap();
        if seen == times {
            return lines;
        }
    }
    panic!("{command:?} never logged {mark:?}:\n{}", lines.join("\n"));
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

/// Builds `source` against llama.cpp's headers and libraries.
pub(crate) fn compile(source: &str, output: PathBuf, options: &str) -> PathBuf {
    let (programs, file) = (program(""), output.with_extension("cpp"));
    fs::write(&file, source).unwrap();
    let mut compiler = Command::new("c++");
    compiler.args([
        "-w",
        "-Wl,--allow-shlib-undefined,--disable-new-dtags,--no-as-needed",
    ]);
    compiler
        .arg(file)
        .arg("-I")
        .arg(programs.join("../include"))
        .arg("-o")
        .arg(&output);
    for libraries in [programs.join("../lib"), programs] {
        compiler
            .arg("-L")
            .arg(&libraries)
            .args(["-Xlinker", "-rpath", "-Xlinker"])
            .arg(libraries);
    }
    let built = compiler.args(options.split_whitespace()).output().unwrap();
    assert!(
        built.status.success(),
        "{}",
        String::from_utf8_lossy(&built.stderr)
    );
    output
}

/// Mesa takes minutes to compile the matrix product's shader, which more than 8 tokens or plain
/// attention would need.
pub(crate) fn on_vulkan(command: &mut Command) {
    command.env("VK_ICD_FILENAMES", tool("TOKENROOF_TEST_VULKAN"));
    command.env("GALLIVM_PERF", "nopt");
    command.env("MESA_SHADER_CACHE_DIR", env!("CARGO_TARGET_TMPDIR"));
    command
        .env("GGML_VK_VISIBLE_DEVICES", "0")
        .env("GGML_OP_OFFLOAD_MIN_BATCH", "2");
}
