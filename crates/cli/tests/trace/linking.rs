//! Libraries that the probe does not expect.

use std::path::{Path, PathBuf};
use std::process::Command;

use crate::failures::unrecorded;
use crate::llama::{self, compile};
use crate::support::command;

const MOCK: &str = include_str!("mock_ggml.cpp");

fn library(folder: &Path, answer: u32) -> PathBuf {
    compile(
        MOCK,
        folder.join(format!("mock{answer}.so")),
        &format!("-shared -fPIC -DANSWER={answer} -lggml-base"),
    )
}

/// Opens the libraries in scopes of their own, and prints what `function` gives in each.
fn call_in_each(function: &str, libraries: &[PathBuf]) -> Command {
    let script = format!(
        "import ctypes, sys
libraries = [ctypes.CDLL(path) for path in sys.argv[1:]]
print([library.{function}() for library in libraries * 2], file=sys.stderr)"
    );
    let mut python = command(llama::tool("TOKENROOF_TEST_PYTHON"), "-c");
    python.arg(script).args(libraries);
    python
}

#[test]
#[ignore = "needs llama.cpp, Python and a C++ compiler; scripts/test runs it"]
fn calls_and_exceptions_pass_through_and_an_unknown_layout_switches_the_probe_off() {
    let folder = llama::folder();
    let libraries = [1, 2].map(|answer| library(folder.path(), answer));
    let stderr = |function| unrecorded(&call_in_each(function, &libraries)).1;
    for (function, answers) in [
        ("run_node", "[1, 2, 1, 2]"),
        ("run_throwing_part", "[-1, -2, -1, -2]"),
    ] {
        let message = stderr(function);
        assert!(message.contains(answers), "{message}");
    }
    let message = stderr("run_step");
    assert!(
        message.contains("[1, 2, 1, 2]") && message.contains("a layout that it does not know"),
        "{message}"
    );
}

#[test]
#[ignore = "needs llama.cpp and a C++ compiler; scripts/test runs it"]
fn a_program_with_ggml_linked_in_is_explained() {
    let folder = llama::folder();
    let program = compile(MOCK, folder.path().join("static"), "-DANSWER=0");
    let (code, message) = unrecorded(&command(&program, ""));
    assert!(
        code == Some(1) && message.contains("has ggml linked into it"),
        "{message}"
    );
    let mut wrapper = command("sh", "-c");
    let (_, message) = unrecorded(wrapper.arg("\"$0\" linger; echo ended >&2").arg(program));
    let (early, _) = message.split_once("ended").unwrap();
    assert!(
        early.contains("nothing is being recorded: this program has ggml linked"),
        "{message}"
    );
}
