//! Runs commands traced and untraced, and reads what was recorded.

use std::ffi::OsStr;
use std::path::Path;
use std::process::{Command, Output, Stdio};
use std::thread;
use std::time::{Duration, Instant};

use tokenroof_trace::{Info, Phase, Place, Reader, Role, Source, Step};

use crate::llama;

pub(crate) const TOKENROOF: &str = env!("CARGO_BIN_EXE_tokenroof");
/// The name of a test's trace in its folder.
pub(crate) const TRACE: &str = "run.trace";
pub(crate) const PROMPT: &str = "Once upon a time";

pub(crate) fn command(program: impl AsRef<OsStr>, arguments: &str) -> Command {
    let mut command = Command::new(program);
    command
        .args(arguments.split_whitespace())
        .stdin(Stdio::null());
    command
}

/// Generates `tokens` tokens after [`PROMPT`], in one step fewer.
pub(crate) fn completion(model: &Path, tokens: usize) -> Command {
    // Older builds have it under the other name.
    let programs = ["llama-completion", "llama-cli"].map(llama::program);
    let program = programs.iter().find(|program| program.exists()).unwrap();
    let mut command = command(program, "-t 1 -c 512 --temp 0 -no-cnv --ignore-eos");
    command
        .arg("-m")
        .arg(model)
        .args(["-n", &tokens.to_string(), "-p", PROMPT]);
    command
}

/// `outer`, with `inner` as its last arguments.
pub(crate) fn wrap(mut outer: Command, inner: &Command) -> Command {
    outer.arg(inner.get_program()).args(inner.get_args());
    outer.envs(
        inner
            .get_envs()
            .filter_map(|(name, value)| Some((name, value?))),
    );
    if let Some(folder) = inner.get_current_dir() {
        outer.current_dir(folder);
    }
    outer
}

/// A shell that runs `script` and then becomes `inner`.
pub(crate) fn after_script(script: &str, inner: &Command) -> Command {
    let mut shell = command("sh", "-c");
    shell.arg(format!("{script}; exec \"$@\"")).arg("sh");
    wrap(shell, inner)
}

/// `inner` under `tokenroof trace`, which writes [`TRACE`] in `folder`.
pub(crate) fn tracing(folder: &Path, options: &str, inner: &Command) -> Command {
    let mut trace = command(
        TOKENROOF,
        &format!("trace --no-speeds -o {TRACE} {options} --"),
    );
    trace
        .current_dir(folder)
        .env("XDG_CACHE_HOME", env!("CARGO_TARGET_TMPDIR"));
    wrap(trace, inner)
}

pub(crate) fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}

pub(crate) fn succeed(command: &mut Command) -> Output {
    let output = command.output().unwrap();
    assert!(
        output.status.success(),
        "{command:?}: {}\n{}",
        output.status,
        text(&output.stderr)
    );
    output
}

/// Traces a command that must succeed, and gives what it printed.
pub(crate) fn record(options: &str, command: &Command) -> (Trace, String) {
    let folder = llama::folder();
    let output = succeed(&mut tracing(folder.path(), options, command));
    (Trace::read(folder.path()), text(&output.stdout))
}

/// Repeats a run of [`completion`] until its text is whole. Traced or not, it may exit before its
/// logging thread has printed the end.
pub(crate) fn until_whole<T>(mut run: impl FnMut() -> (T, String)) -> (T, String) {
    wait_for("a whole text", || {
        Some(run()).filter(|(_, text)| text.ends_with("\n\n"))
    })
}

/// Traces a [`completion`], and checks that its text is the same untraced.
pub(crate) fn record_unchanged(command: &mut Command) -> (Trace, String) {
    let (trace, traced) = until_whole(|| record("", command));
    let ((), untraced) = until_whole(|| ((), text(&succeed(command).stdout)));
    assert_eq!(traced, untraced);
    (trace, traced)
}

/// The limit is only there so that a broken test ends.
pub(crate) fn wait_for<T>(what: &str, mut check: impl FnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        if let Some(found) = check() {
            return found;
        }
        assert!(
            start.elapsed() < Duration::from_secs(300),
            "gave up waiting for {what}"
        );
        thread::sleep(Duration::from_millis(50));
    }
}

pub(crate) struct Trace {
    pub(crate) info: Info,
    pub(crate) steps: Vec<Step>,
}

impl Trace {
    pub(crate) fn read(folder: &Path) -> Self {
        let mut reader = Reader::open(&folder.join(TRACE)).unwrap();
        let steps = std::iter::from_fn(|| reader.next_step().unwrap()).collect();
        let info = reader.info().clone();
        Self { info, steps }
    }

    pub(crate) fn in_phase(&self, phase: Phase) -> Vec<&Step> {
        self.steps
            .iter()
            .filter(|step| step.phase == phase)
            .collect()
    }

    /// All steps but loads and warm-ups.
    pub(crate) fn counted(&self) -> impl Iterator<Item = &Step> + Clone {
        (self.steps.iter()).filter(|step| !matches!(step.phase, Phase::Load | Phase::Warmup))
    }

    /// Every step with an output reads each tensor of its own model, and no other weight.
    pub(crate) fn assert_joined(&self) {
        let steps: Vec<_> = self.steps.iter().filter(|step| step.outputs > 0).collect();
        assert!(!steps.is_empty());
        for step in steps {
            let model = self.info.contexts[step.context as usize].model;
            let tensors = &self.info.models[model as usize].tensors;
            let mut read = vec![false; tensors.len()];
            for source in step.graph.nodes.iter().flat_map(|node| &node.sources) {
                match source.role {
                    Role::Weight(weight) => {
                        assert_eq!(weight.model, model);
                        assert_ne!(weight.place, Place::Unknown);
                        assert_eq!(
                            source.data_type.to_uppercase(),
                            tensors[weight.tensor as usize].data_type.to_uppercase()
                        );
                        read[weight.tensor as usize] = true;
                    }
                    role => assert!(
                        role != Role::UnknownWeight && !source.name.contains(".weight"),
                        "{source:?}"
                    ),
                }
            }
            let unread = read.iter().position(|read| !read);
            assert_eq!(unread.map(|tensor| &tensors[tensor].name), None);
        }
    }

    /// As `callback.cpp` prints it: a line for each router of each step.
    pub(crate) fn routing_lines(&self) -> String {
        let routings = self.counted().flat_map(|step| &step.routing);
        let line = |routing: &tokenroof_trace::Routing| {
            assert!(routing.complete);
            let ids: String = routing.experts.iter().map(|id| format!(" {id}")).collect();
            format!("ffn_moe_topk-{}{ids}\n", routing.layer.unwrap())
        };
        routings.map(line).collect()
    }
}
