//! What happens around a traced command: a pause, a model that is replaced, a wrapper's folder.

use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Stdio;
use std::time::Duration;
use std::{fs, thread};

use serde_json::Value;
use tokenroof_testkit::signal::kill;
use tokenroof_trace::{Phase, Reader, Source};

use crate::llama::{self, compile};
use crate::support::{
    TOKENROOF, TRACE, Trace, after_script, command, completion, succeed, text, tracing, wait_for,
    wrap,
};

fn ask(folder: &Path, line: &str) -> String {
    text(&succeed(command(TOKENROOF, line).current_dir(folder)).stdout)
}

#[test]
#[ignore = "needs llama.cpp; scripts/test runs it"]
fn a_stop_of_the_command_or_of_its_whole_group_is_recorded_and_said_once() {
    for whole_group in [false, true] {
        let folder = llama::folder();
        let mut endless = completion(&llama::tiny_model(), 1);
        endless.args(["-n", "-1", "--context-shift"]);
        let mut trace = tracing(folder.path(), "", &endless);
        let trace = trace
            .process_group(0)
            .stdout(Stdio::null())
            .stderr(Stdio::null());
        let mut trace = trace.spawn().unwrap();
        let read = || {
            let mut reader = Reader::open(&folder.path().join(TRACE)).ok()?;
            let steps: Vec<_> = std::iter::from_fn(|| reader.next_step().unwrap()).collect();
            Some((steps, reader.info().processes.first()?.pid))
        };
        let (_, pid) = wait_for("a token", || {
            read().filter(|it| it.0.iter().any(|step| step.phase == Phase::Generate))
        });
        let whom = if whole_group { trace.id() } else { pid };
        let send = |signal| assert!(kill(signal, whom, whole_group));
        send("STOP");
        thread::sleep(Duration::from_secs(3));
        send("CONT");
        wait_for("the stop", || read()?.0.iter().find_map(|step| step.stop));
        send("TERM");
        trace.wait().unwrap();
        let report: Value =
            serde_json::from_str(&ask(folder.path(), "report run.trace --format json")).unwrap();
        let left_out = &report["traces"][0]["left_out"];
        assert!(
            left_out["time_ns"].as_u64() > Some(2_900_000_000),
            "{left_out}"
        );
        for line in ["report run.trace", "plan run.trace --ram 50%"] {
            assert_eq!(
                ask(folder.path(), line).matches("paused").count(),
                1,
                "{line}"
            );
        }
    }
}

#[test]
#[ignore = "needs llama.cpp; scripts/test runs it"]
fn a_model_that_is_replaced_or_removed_at_once_keeps_its_own_table() {
    let folder = llama::folder();
    fs::copy(llama::tiny_model(), folder.path().join("m.gguf")).unwrap();
    llama::write_model(&folder.path().join("other.gguf"), &["--layers", "1"]);
    let mut script = command("sh", "-c");
    script.args([r#""$@"; cp other.gguf m.gguf; "$@"; rm m.gguf"#, "sh"]);
    succeed(&mut tracing(
        folder.path(),
        "",
        &wrap(script, &completion("m.gguf".as_ref(), 2)),
    ));
    let trace = Trace::read(folder.path());
    let layers =
        |model: &tokenroof_trace::ModelTable| model.tensors.iter().filter_map(|it| it.layer).max();
    assert_eq!(
        Vec::from_iter(trace.info.models.iter().map(layers)),
        [Some(2), Some(0)]
    );
    trace.assert_joined();
}

#[test]
#[ignore = "needs llama.cpp; scripts/test runs it"]
fn a_plan_s_command_finds_the_model_from_any_folder() {
    let folder = llama::folder();
    fs::create_dir(folder.path().join("inner")).unwrap();
    fs::copy(llama::tiny_model(), folder.path().join("inner/m.gguf")).unwrap();
    let plain = "-t 1 -c 256 -n 3 -no-cnv --ignore-eos -p a";
    let unnamed = command(llama::program("llama-completion"), plain);
    for inner in [
        after_script("export LLAMA_ARG_MODEL=inner/m.gguf", &unnamed),
        after_script("cd inner", &completion("m.gguf".as_ref(), 3)),
        completion("inner/m.gguf".as_ref(), 3),
    ] {
        succeed(&mut tracing(folder.path(), "", &inner));
        let plan: Value =
            serde_json::from_str(&ask(folder.path(), "plan run.trace --format json")).unwrap();
        let words: Vec<String> = serde_json::from_value(plan["advice"]["command"].clone()).unwrap();
        succeed(command(&words[0], "").args(&words[1..]).current_dir("/"));
    }
}

/// The builds that the tests install have no instructions to repack for, so this asks as
/// llama.cpp's loader does.
#[test]
#[ignore = "needs llama.cpp; scripts/test runs it"]
fn repacking_is_withheld_only_from_a_model_that_outgrows_its_budget() {
    let folder = llama::folder();
    let loader = compile(
        include_str!("loader.cpp"),
        folder.path().join("loader"),
        "-lggml -lggml-base",
    );
    for (budget, answer) in [("1MB", "plain"), ("1GB", "repacked")] {
        let mut run = command(TOKENROOF, &format!("run --ram {budget} --"));
        let output = succeed(run.arg(&loader).arg(llama::tiny_model()));
        assert_eq!(text(&output.stdout), answer);
    }
}
