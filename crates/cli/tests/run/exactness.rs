//! Every logit is llama.cpp's own, bit for bit, or the run fails.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use tokenroof_trace::{Place, Step, Weight};

use crate::{MIXTURE, Model, Ran, llama};

/// `logits.cpp` on one model.
struct Logits {
    model: Model,
    program: PathBuf,
    prompt_tokens: &'static str,
    uses_gpu: bool,
}

impl Logits {
    fn new(model: Model) -> Self {
        let program = model.folder.path().join("logits");
        let libraries = "-lllama -lggml -lggml-base";
        Self {
            program: llama::compile(include_str!("logits.cpp"), program, libraries),
            model,
            prompt_tokens: "70",
            uses_gpu: false,
        }
    }

    /// Gives the logits, whether the command succeeded, and its messages.
    fn of(&self, mut command: Command, halfway: &str) -> (Vec<u8>, bool, String) {
        let output = self.model.folder.path().join("output");
        command.arg(&self.model.path).arg(llama::program(""));
        let gpu_layers = if self.uses_gpu { "99" } else { "0" };
        command
            .arg(&output)
            .args([self.prompt_tokens, gpu_layers, halfway]);
        if self.uses_gpu {
            llama::on_vulkan(&mut command);
        }
        let ended = command.current_dir(&self.model.folder).output().unwrap();
        let stderr = String::from_utf8_lossy(&ended.stderr).into_owned();
        (fs::read(output).unwrap(), ended.status.success(), stderr)
    }

    fn plain(&self) -> Vec<u8> {
        let (logits, succeeded, stderr) = self.of(Command::new(&self.program), "true");
        assert!(succeeded && !logits.is_empty(), "{stderr}");
        logits
    }

    fn launcher(&self, percent: u64, obstacle: Option<&str>) -> Command {
        let mut tokenroof = self.model.launcher(self.model.bytes * percent / 100, &[]);
        if let Some(obstacle) = obstacle {
            let library = self.model.folder.path().join("obstacle.so");
            let library = llama::compile(
                include_str!("obstacle.cpp"),
                library,
                &format!("-shared -fPIC -D{obstacle}"),
            );
            let script = r#"LD_PRELOAD="$0 $LD_PRELOAD" exec "$@""#;
            tokenroof.args(["sh", "-c", script]).arg(library);
        }
        tokenroof.arg(&self.program);
        tokenroof
    }

    fn run(&self, percent: u64, obstacle: Option<&str>, halfway: &str) -> Ran {
        let (logits, succeeded, stderr) = self.of(self.launcher(percent, obstacle), halfway);
        assert!(succeeded, "{stderr}");
        self.model.ran(logits, stderr)
    }
}

#[test]
#[ignore = "needs llama.cpp and a C++ compiler; scripts/test runs it"]
fn every_type_gives_the_same_logits_even_where_a_prompt_s_layer_does_not_fit() {
    let mut logits = Logits::new(Model::new(&[
        "--width",
        "256",
        "--layers",
        "2",
        "--experts",
        "16",
    ]));
    let halves = logits.model.path.clone();
    for data_type in ["F16", "Q4_K_S", "Q6_K", "Q8_0", "MXFP4_MOE"] {
        let path = halves.with_file_name(data_type);
        let mut quantize = Command::new(llama::program("llama-quantize"));
        quantize.args([&halves, &path]).arg(data_type);
        assert!(quantize.output().unwrap().status.success());
        (logits.model.bytes, logits.model.path) = (path.metadata().unwrap().len(), path);
        let plain = logits.plain();
        for percent in [25, 70] {
            let ran = logits.run(percent, None, "true");
            assert!(ran.state == plain, "{data_type} at {percent} %");
            ran.assert_streamed();
        }
    }
}

#[test]
#[ignore = "needs llama.cpp, Vulkan and a C++ compiler; scripts/test runs it"]
fn experts_that_a_gpu_is_sent_come_out_of_the_arena() {
    let mut logits = Logits::new(Model::new(&["--layers", "4", "--experts", "16"]));
    (logits.prompt_tokens, logits.uses_gpu) = ("4", true);
    let mut untraced = Command::new(env!("CARGO_BIN_EXE_tokenroof"));
    untraced
        .args(["run", "--no-speeds", "--ram", "5MB", "--"])
        .arg(&logits.program);
    let (own, _, stderr) = logits.of(untraced, "true");
    assert!(
        own == logits.plain() && stderr.contains("a budget of 5.00 MB"),
        "{stderr}"
    );
    let ran = logits.run(40, None, "true");
    ran.assert_streamed();
    let prompt = ran.steps.iter().find(|step| step.tokens == 4).unwrap();
    let is_uploaded = |it: Weight| it.place == Place::Uploaded;
    assert!(prompt.graph.weights().any(is_uploaded));
    assert!(prompt.paged().unwrap().missed_bytes > logits.model.bytes / 8);
}

#[test]
#[ignore = "needs llama.cpp and a C++ compiler; scripts/test runs it"]
fn without_direct_reads_or_the_node_hook_it_says_so_and_reads_only_what_is_missing() {
    let logits = Logits::new(Model::new(&MIXTURE));
    let plain = logits.plain();
    for (obstacle, said) in [
        ("NO_DIRECT_READS", "cannot be read past the page cache"),
        ("HIDES_NODES", "does not let the probe see its operators"),
    ] {
        let ran = logits.run(40, Some(obstacle), "true");
        assert!(
            ran.state == plain && ran.stderr.contains(said),
            "{}",
            ran.stderr
        );
        ran.assert_resident_within(0.9, 1.05);
        let last = ran.steps.last().unwrap();
        let missed = last.paged().unwrap().missed_bytes;
        assert!((missed..missed * 11 / 10).contains(&last.disk_bytes.unwrap()));
    }
}

#[test]
#[ignore = "needs llama.cpp and a C++ compiler; scripts/test runs it"]
fn a_failed_read_or_a_changed_model_stops_the_step_and_a_replaced_one_does_not() {
    let logits = Logits::new(Model::new(&MIXTURE));
    let (plain, original) = (logits.plain(), fs::read(&logits.model.path).unwrap());
    let overwrite = "dd if=/dev/zero of=model.gguf bs=1M seek=9 count=9 conv=notrunc";
    for (obstacle, halfway, said) in [
        (Some("SHORT_READS"), "true", "error: cannot read "),
        (None, overwrite, "model.gguf was changed while"),
        (
            None,
            "truncate -s 4096 model.gguf",
            "model.gguf was changed while",
        ),
    ] {
        let (some, succeeded, stderr) = logits.of(logits.launcher(40, obstacle), halfway);
        assert!(!succeeded && stderr.contains(said), "{stderr}");
        assert!(some.len() < plain.len() && plain.starts_with(&some));
        fs::write(&logits.model.path, &original).unwrap();
    }
    let ran = logits.run(40, None, "echo other >new && mv new model.gguf");
    assert!(ran.state == plain);
}

#[test]
#[ignore = "needs llama.cpp and a C++ compiler; scripts/test runs it"]
fn memory_is_given_back_between_steps_when_a_limit_comes_near() {
    let logits = Logits::new(Model::new(&MIXTURE));
    // It leaves less than the reserve, and waits until the arena has shrunk.
    let squeeze = r#"data() { awk '/^VmData/ { print $2 }' /proc/$PPID/status; }
        before=$(data); prlimit --pid $PPID --data=$((before * 1024)):
        for _ in $(seq 600); do [ $(data) -lt $((before - 2000)) ] && exit; sleep 0.1; done; exit 1"#;
    let ran = logits.run(80, None, squeeze);
    assert!(ran.state == logits.plain());
    let budgets: Vec<_> = ran.steps.iter().filter_map(Step::paged).collect();
    assert!(budgets[budgets.len() - 1].budget + 2_000_000 < budgets[0].budget);
}
