//! What is said when Python, PyTorch or a device is not there.

use std::process::Command;

use tempfile::TempDir;

use crate::{Bench, MOCK_PYTHON, Outcome, PROGRAM, python};

const COS: &str = "cos --backend torch:cpu";

fn without_python(words: &str) -> Outcome {
    let mut command = Command::new(PROGRAM);
    Outcome::of(
        command
            .args(words.split(' '))
            .env("PATH", "")
            .env_remove("VIRTUAL_ENV")
            .env_remove("CONDA_PREFIX"),
    )
}

#[test]
fn no_python_is_named_with_the_flag_that_cures_it() {
    without_python("bench --backend torch:cpu")
        .refused(1, &["torch:cpu: found no Python", "--python"]);
    Bench::with_python("/no/such/python", COS)
        .run()
        .refused(1, &["cannot run /no/such/python", "--python"]);
    Bench::with_python("false", COS)
        .run()
        .refused(1, &["false ended", "Python 3.10 or later"]);
}

#[test]
fn devices_lists_what_is_missing_and_still_succeeds() {
    let outcome = without_python("devices");
    let row = |name: &str| {
        outcome
            .out
            .lines()
            .find(|line| line.starts_with(&format!("{name} ")))
            .unwrap()
    };
    assert!(row("cpu").contains("found") && row("torch:mps").contains("missing  found no Python"));
    assert_eq!(outcome.status, Some(0));
}

#[test]
#[ignore = "needs Python; scripts/test runs it"]
fn the_active_environment_is_used_and_its_missing_packages_are_named() {
    let bare = TempDir::new().unwrap();
    let made = Command::new(python())
        .args(["-m", "venv", "--without-pip"])
        .arg(bare.path())
        .status();
    assert!(made.unwrap().success());
    let path = bare.path().to_str().unwrap();
    let mut active = Command::new(PROGRAM);
    active
        .args(["bench", "--backend", "torch:cpu"])
        .env("VIRTUAL_ENV", path);
    Outcome::of(&mut active).refused(1, &[path, "has no torch", "pip install torch"]);
    Bench::with_python(path, "cos --backend torch:hpu")
        .run()
        .refused(1, &[path, "has no habana_frameworks"]);
}

#[test]
#[ignore = "needs PyTorch; scripts/test runs it"]
fn a_hidden_gpu_is_reported_with_what_to_check() {
    let outcome = Bench::new("cos --backend torch:cuda")
        .env("CUDA_VISIBLE_DEVICES", "")
        .run();
    outcome.refused(1, &["torch:cuda: ", "CUDA"]);
}

#[test]
#[ignore = "needs PyTorch; scripts/test runs it"]
fn devices_numbers_several_of_a_kind() {
    let mut command = Command::new(PROGRAM);
    command
        .args(["devices", "--format", "json", "--python", MOCK_PYTHON])
        .env("CUDA_VISIBLE_DEVICES", "");
    let lines = Outcome::of(&mut command).lines();
    let line = |name: &str| lines.iter().find(|line| line["backend"] == name).unwrap();
    assert_eq!(line("torch:cpu")["device"], line("cpu")["device"]);
    assert_eq!(line("torch:hpu:1")["found"], true);
    assert!(line("torch:cuda")["found"] == false && line("torch:cuda")["error"].is_string());
}
