//! What no command may do under its defaults: lose a file, leak a secret or pass a limit.
#![cfg(target_os = "linux")]

mod limits;
#[path = "../llama/mod.rs"]
mod llama;
mod outputs;
mod sharing;
mod signals;
#[path = "../inspect/support.rs"]
#[allow(dead_code, reason = "these tests use a part")]
mod support;

use std::process::{Command, Stdio};
use std::thread;
use std::time::{Duration, Instant};

use support::{Home, PROGRAM};
use tokenroof_testkit::models::mixture;
use tokenroof_testkit::synthetic::Synthetic;

const SMALL_CASE: &str = "--set batch_size=2 --set dim_size=8 --max-time 0";
const GENERATE: &str = "-t 1 -c 256 --temp 0 -no-cnv --ignore-eos";

/// With `m.gguf` and `a.trace`.
fn home(generated_tokens: u32) -> Home {
    let trace = Synthetic {
        layers: 2,
        generated_tokens,
        ..Synthetic::default()
    };
    let mut bytes = Vec::new();
    trace.write(&mut bytes).unwrap();
    Home::with_model(&mixture())
        .file("a.trace", bytes)
        .set("PATH", "/usr/bin:/bin")
}

/// A Bash script, in which `$T` is tokenroof and `$LLAMA` generates with the tiny model.
fn shell(home: &Home, script: &str) -> Command {
    let mut bash = Command::new("bash");
    bash.args(["-c", script])
        .current_dir(home.path(""))
        .stdin(Stdio::null());
    bash.env("T", PROGRAM)
        .env("XDG_CACHE_HOME", env!("CARGO_TARGET_TMPDIR"));
    if script.contains("$LLAMA") {
        let [program, model] = [llama::program("llama-completion"), llama::tiny_model()];
        bash.env(
            "LLAMA",
            format!("{} -m {} {GENERATE}", program.display(), model.display()),
        );
    }
    bash
}

/// The limit is only there so that a broken test ends.
fn wait_until(mut holds: impl FnMut() -> bool) {
    let start = Instant::now();
    while !holds() {
        assert!(start.elapsed() < Duration::from_secs(120));
        thread::sleep(Duration::from_millis(5));
    }
}
