//! Full disks, wrong calls and commands that leave nothing to record.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Command;

use crate::llama;
use crate::support::{
    TOKENROOF, TRACE, Trace, after_script, command, completion, record_unchanged, succeed, text,
    tracing, until_whole,
};

pub(crate) const OLDER: &[u8] = include_bytes!("../../../trace/tests/fixtures/format-1.trace");
const TOKENS: usize = 400;

/// A limit on a file's size stands for a full disk: writes past it fail.
fn check_full_disk(limited: impl Fn(&Path, &Command) -> Command, warning: &str) -> Trace {
    let mut inner = completion(&llama::tiny_model(), TOKENS);
    let (whole, expected) = record_unchanged(&mut inner);
    assert_eq!(whole.counted().count(), TOKENS);
    let ((folder, output), printed) = until_whole(|| {
        let folder = llama::folder();
        let output = succeed(&mut limited(folder.path(), &inner));
        let printed = text(&output.stdout);
        ((folder, output), printed)
    });
    assert_eq!(printed, expected);
    assert!(
        text(&output.stderr).contains(warning),
        "{}",
        text(&output.stderr)
    );
    let trace = Trace::read(folder.path());
    assert!(trace.counted().count() < TOKENS);
    trace.assert_joined();
    trace
}

#[test]
#[ignore = "needs llama.cpp; scripts/test runs it"]
fn the_probe_switches_off_when_its_disk_is_full() {
    let limited =
        |folder: &Path, inner: &Command| tracing(folder, "", &after_script("ulimit -f 100", inner));
    let trace = check_full_disk(limited, "warning: the probe switched off");
    assert!(trace.info.notices[0].contains("set TMPDIR"));
}

#[test]
#[ignore = "needs llama.cpp; scripts/test runs it"]
fn the_command_runs_on_when_the_trace_s_disk_is_full() {
    let limited = |folder: &Path, inner: &Command| {
        // The limit is lifted for the probe, and a short run first fills a frame that fits.
        let script = "ulimit -S -f unlimited; \"$@\" -n 2 >/dev/null; until [ -e run.trace ]; do sleep 0.1; done";
        after_script(
            "ulimit -S -f 80",
            &tracing(folder, "", &after_script(script, inner)),
        )
    };
    let trace = check_full_disk(limited, "run.trace holds only the first steps");
    assert_eq!(trace.info.end, None);
}

/// Traces a command that records nothing, and gives the status and the message.
pub(crate) fn unrecorded(inner: &Command) -> (Option<i32>, String) {
    let folder = llama::folder();
    fs::write(folder.path().join(TRACE), OLDER).unwrap();
    let output = tracing(folder.path(), "", inner).output().unwrap();
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 1);
    assert_eq!(fs::read(folder.path().join(TRACE)).unwrap(), OLDER);
    (output.status.code(), text(&output.stderr))
}

#[test]
fn a_command_that_never_reaches_ggml_gets_advice_and_replaces_no_trace() {
    let mocks = llama::folder();
    let mock = |name: &str, arguments| {
        let path = mocks.path().join(name);
        fs::write(&path, "").unwrap();
        let mut shell = command("sh", "");
        shell.arg(path).args(str::split_whitespace(arguments));
        shell
    };
    let mut failing = command("sh", "-c");
    failing.arg("exit 3");
    for (inner, status, advice) in [
        (command("true", ""), 1, "never called a shared ggml"),
        (
            mock("ollama", "run tiny"),
            1,
            "tokenroof trace -o run.trace -- ollama serve",
        ),
        (mock("docker", "run image"), 1, "--entrypoint /tokenroof"),
        (mock("sudo", "llama-cli"), 1, "sudo tokenroof trace"),
        (failing, 3, "failed before it reached ggml"),
        (command("no-such-llama", ""), 1, "cannot run no-such-llama"),
    ] {
        let (code, message) = unrecorded(&inner);
        assert!(
            code == Some(status) && message.contains(advice),
            "{inner:?}: {code:?} {message}"
        );
    }
}

#[test]
#[ignore = "needs llama.cpp; scripts/test runs it"]
fn a_model_that_does_not_load_is_left_to_llama_cpp_to_explain() {
    let folder = llama::folder();
    let model = folder.path().join("cut.gguf");
    fs::write(&model, &fs::read(llama::tiny_model()).unwrap()[..100_000]).unwrap();
    let (code, message) = unrecorded(&completion(&model, 1));
    assert!(
        code != Some(0) && message.contains("ended before it ran a model"),
        "{message}"
    );
}

#[test]
fn an_output_that_cannot_serve_is_refused_before_the_command_starts() {
    let folder = llama::folder();
    fs::write(folder.path().join("m.gguf"), "GGUF and the rest").unwrap();
    for (output, status, cause) in [
        ("missing/run.trace", 1, "cannot write missing/run.trace"),
        (".", 1, "cannot write ."),
        ("/dev/full", 1, "No space left"),
        ("m.gguf", 1, "is a model"),
        ("-", 2, "needs stdout"),
    ] {
        let mut trace = command(TOKENROOF, &format!("trace -o {output} -- echo started"));
        let output = trace.current_dir(&folder).output().unwrap();
        assert_eq!(
            (output.status.code(), text(&output.stdout)),
            (Some(status), String::new())
        );
        assert!(
            text(&output.stderr).contains(cause),
            "{}",
            text(&output.stderr)
        );
    }
}

#[test]
fn a_cache_folder_that_others_may_write_is_not_used_and_other_preloads_are_kept() {
    let folder = llama::folder();
    let cache = folder.path().join("tokenroof");
    let preload = || {
        let mut trace = tracing(folder.path(), "", &command("printenv", "LD_PRELOAD"));
        text(
            &trace
                .env("XDG_CACHE_HOME", folder.path())
                .env("LD_PRELOAD", "libm.so.6")
                .output()
                .unwrap()
                .stdout,
        )
    };
    assert!(preload().starts_with(&format!("libm.so.6:{}/probe-", cache.display())));
    fs::set_permissions(&cache, fs::Permissions::from_mode(0o777)).unwrap();
    assert!(preload().starts_with("libm.so.6:/proc/"));
}

#[test]
fn a_client_of_ollama_is_told_so_while_it_runs_unless_its_server_is_traced_too() {
    // A shell under Ollama's name runs the script that is named as its subcommand.
    let script = |lines: &str| {
        let setup =
            "cd \"$0\"; echo 'sleep 5; :' | tee serve >run; ln -s \"$(command -v bash)\" ollama";
        let (folder, mut shell) = (llama::folder(), command("sh", "-c"));
        unrecorded(
            shell
                .arg(format!("{setup}; {lines}; wait"))
                .arg(folder.path()),
        )
        .1
    };
    assert!(script("./ollama run").contains("nothing is being recorded: `ollama run`"));
    assert!(!script("./ollama serve & ./ollama run").contains("nothing is being recorded"));
}
