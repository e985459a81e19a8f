//! `tokenroof run` on a real llama.cpp, judged by what the kernel says was read and is resident.
#![cfg(target_os = "linux")]

mod exactness;
#[path = "../llama/mod.rs"]
mod llama;

use std::collections::BTreeSet;
use std::fs;
use std::path::PathBuf;
use std::process::Command;

use tempfile::TempDir;
use tokenroof_analysis::cache::{AccessLog, Items, Policy, Simulator, Strategy};
use tokenroof_trace::{Info, Phase, Reader, Source, Step};

const MIXTURE: [&str; 6] = ["--width", "256", "--layers", "6", "--experts", "16"];
const GENERATE: &str =
    "-p abc -n 24 -t 1 -c 256 --temp 1 --seed 1 --ignore-eos -no-cnv --prompt-cache-all";

struct Model {
    folder: TempDir,
    path: PathBuf,
    bytes: u64,
}

struct Ran {
    state: Vec<u8>,
    stderr: String,
    steps: Vec<Step>,
    info: Info,
}

impl Model {
    fn new(options: &[&str]) -> Self {
        let folder = llama::folder();
        llama::write_model(&folder.path().join("model.gguf"), options);
        let files: Vec<_> = folder
            .path()
            .read_dir()
            .unwrap()
            .map(|entry| entry.unwrap().path())
            .collect();
        Self {
            bytes: files
                .iter()
                .map(|file| file.metadata().unwrap().len())
                .sum(),
            path: files.into_iter().min().unwrap(),
            folder,
        }
    }

    /// Gives the tokens and the KV cache as llama.cpp saves them. Its last printed words can be lost
    /// on a busy machine, since it does not wait for its logging thread.
    fn generate(&self, command: &mut Command) -> (Vec<u8>, String) {
        let state = self.folder.path().join("state");
        command.arg("-m").arg(&self.path).args(GENERATE.split(' '));
        let output = command.arg("--prompt-cache").arg(&state).output().unwrap();
        let stderr = String::from_utf8_lossy(&output.stderr).into_owned();
        assert!(output.status.success(), "{stderr}");
        let saved = fs::read(&state).unwrap();
        fs::remove_file(state).unwrap();
        (saved, stderr)
    }

    fn plain_state(&self) -> Vec<u8> {
        self.generate(&mut Command::new(llama::program("llama-completion")))
            .0
    }

    /// The command is still to be added.
    fn launcher(&self, budget: u64, options: &[&str]) -> Command {
        let mut tokenroof = Command::new(env!("CARGO_BIN_EXE_tokenroof"));
        tokenroof
            .args(["run", "--no-speeds", "--ram", &budget.to_string(), "-o"])
            .arg(self.folder.path().join("run.trace"))
            .args(options)
            .arg("--");
        tokenroof
    }

    fn run(&self, budget: u64, options: &[&str], llama_options: &[&str]) -> Ran {
        let mut tokenroof = self.launcher(budget, options);
        tokenroof.arg(llama::program("llama-completion"));
        let (state, stderr) = self.generate(tokenroof.args(llama_options));
        self.ran(state, stderr)
    }

    fn ran(&self, state: Vec<u8>, stderr: String) -> Ran {
        let mut reader = Reader::open(&self.folder.path().join("run.trace")).unwrap();
        let steps = std::iter::from_fn(|| reader.next_step().unwrap()).collect();
        Ran {
            state,
            stderr,
            steps,
            info: reader.info().clone(),
        }
    }
}

impl Ran {
    /// The experts went through the arena, and not through page faults.
    fn assert_streamed(&self) {
        let last = self.steps.last().unwrap();
        assert!(last.paged().unwrap().waited_ns.is_some(), "{}", self.stderr);
        let faults = self.sum(Phase::Generate, |step| step.major_faults);
        assert!(faults * 4096 < self.disk_bytes(Phase::Generate) / 20);
    }

    fn sum(&self, phase: Phase, field: fn(&Step) -> Option<u64>) -> u64 {
        let steps = self.steps.iter().filter(|step| step.phase == phase);
        steps.map(|step| field(step).unwrap()).sum()
    }

    fn disk_bytes(&self, phase: Phase) -> u64 {
        self.sum(phase, |step| step.disk_bytes)
    }

    /// As a share of the budget, over the last half of the steps.
    fn assert_resident_within(&self, least: f64, most: f64) {
        let budget = self.info.run.ram_budget.unwrap() as f64;
        for step in &self.steps[self.steps.len() / 2..] {
            let share = step.resident_bytes.unwrap() as f64 / budget;
            assert!((least..=most).contains(&share), "{share}");
        }
    }

    fn simulated_disk_bytes(&self, policy: Policy) -> f64 {
        let items = Items::of(&self.info.models[0].tensors).unwrap();
        let mut run = AccessLog::default();
        for step in &self.steps {
            run.add(step, &self.info, &items);
        }
        let loads = Simulator::new(&items, &[run])
            .replay(Strategy::Online(policy), self.info.run.ram_budget.unwrap());
        loads[0]
            .iter()
            .filter(|step| step.generated_tokens > 0)
            .map(|step| step.bytes)
            .sum()
    }
}

#[test]
#[ignore = "needs llama.cpp; scripts/test runs it"]
fn every_policy_keeps_the_text_and_the_budget_and_reads_what_the_simulator_says() {
    let model = Model::new(&MIXTURE);
    let state = model.plain_state();
    for policy in Policy::ALL {
        let ran = model.run(model.bytes * 2 / 5, &["--policy", policy.name()], &[]);
        assert!(ran.state == state);
        assert!(!ran.stderr.contains("on top of the budget"));
        ran.assert_resident_within(0.9, 1.02);
        ran.assert_streamed();
        let missed = ran.sum(Phase::Generate, |step| Some(step.paged()?.missed_bytes));
        let share = missed as f64 / ran.simulated_disk_bytes(policy);
        assert!((0.97..1.1).contains(&share), "{policy:?}: {share}");
        let read = ran.disk_bytes(Phase::Generate);
        assert!((missed..missed * 3 / 2).contains(&read), "{missed} {read}");
    }
}

#[test]
#[ignore = "needs llama.cpp; scripts/test runs it"]
fn the_baseline_keeps_the_same_budget_but_takes_page_faults() {
    let model = Model::new(&MIXTURE);
    let [ours, baseline] =
        [&[][..], &["--no-prefetch"]].map(|options| model.run(model.bytes * 2 / 5, options, &[]));
    assert!(baseline.state == ours.state);
    baseline.assert_resident_within(0.95, 1.1);
    let faults = |ran: &Ran| ran.sum(Phase::Generate, |step| step.major_faults);
    assert!(
        faults(&ours) * 2 < faults(&baseline),
        "{} {}",
        faults(&ours),
        faults(&baseline)
    );
}

#[test]
#[ignore = "needs llama.cpp; scripts/test runs it"]
fn a_model_is_read_whole_at_the_start_only_if_it_fits() {
    let model = Model::new(&MIXTURE);
    let tight = model.run(model.bytes / 2, &["--cold"], &[]);
    assert!(tight.disk_bytes(Phase::Load) + tight.disk_bytes(Phase::Warmup) < model.bytes / 2);
    let ample = model.run(model.bytes, &["--cold"], &[]);
    assert!(ample.disk_bytes(Phase::Load) > model.bytes * 9 / 10);
    assert_eq!(ample.disk_bytes(Phase::Generate), 0);
}

#[test]
#[ignore = "needs llama.cpp; scripts/test runs it"]
fn a_split_model_without_experts_streams_what_does_not_fit() {
    let model = Model::new(&[
        "--width",
        "256",
        "--layers",
        "16",
        "--experts",
        "0",
        "--tensors-a-shard",
        "60",
    ]);
    let ran = model.run(model.bytes / 2, &[], &[]);
    assert_eq!(ran.info.models[0].files.len(), 3);
    assert!(ran.state == model.plain_state());
    ran.assert_resident_within(0.9, 1.1);
    let share =
        ran.disk_bytes(Phase::Generate) as f64 / ran.simulated_disk_bytes(Policy::default());
    assert!((0.9..1.1).contains(&share), "{share}");
}

#[test]
#[ignore = "needs llama.cpp; scripts/test runs it"]
fn flags_that_would_defeat_the_budget_are_overruled_unless_the_model_fits() {
    let model = Model::new(&MIXTURE);
    let state = model.plain_state();
    for flag in ["--no-mmap", "-dio", "--mlock"] {
        let ran = model.run(model.bytes * 2 / 5, &[], &[flag]);
        assert!(ran.state == state);
        ran.assert_resident_within(0.9, 1.02);
    }
    let ample = model.run(model.bytes, &[], &["--no-mmap"]);
    assert_eq!(ample.steps.last().unwrap().resident_bytes, None);
}

#[test]
#[ignore = "needs llama.cpp; scripts/test runs it"]
fn a_load_that_cannot_be_mapped_is_refused_and_the_budget_follows_a_limit() {
    let model = Model::new(&MIXTURE);
    let run = |before: &str, options: &str| {
        let script = format!(
            r#"export LLAMA="$1 -m $2 -p a -n 2 -c 256 -no-cnv"; {before} "$0" run {options}"#
        );
        let mut shell = Command::new("bash");
        shell.args(["-c", &script, env!("CARGO_BIN_EXE_tokenroof")]);
        let output = shell
            .arg(llama::program("llama-completion"))
            .arg(&model.path)
            .output()
            .unwrap();
        (
            output.status.success(),
            String::from_utf8_lossy(&output.stderr).into_owned(),
        )
    };
    let (succeeded, log) = run("", "--ram 9MB -- sh -c '$LLAMA --no-mmap'");
    assert!(
        !succeeded && log.contains("the model was not loaded"),
        "{log}"
    );
    let (succeeded, log) = run("LLAMA_ARG_NO_MMAP=1 SLURM_MEM_PER_NODE=80", "-- $LLAMA");
    assert!(
        succeeded && log.contains("Generation with a budget of"),
        "{log}"
    );
    let (succeeded, log) = run("SLURM_MEM_PER_NODE=80", "--ram 9GB -- $LLAMA");
    assert!(succeeded && log.contains("so that is the budget"), "{log}");
    let (succeeded, log) = run("", "-- $LLAMA --no-mmap");
    assert!(
        succeeded && log.contains("left to llama.cpp") && !log.contains("Leaving out"),
        "{log}"
    );
    let (succeeded, log) = run("ulimit -v 70000;", "--ram 9MB -- $LLAMA");
    assert!(!succeeded && log.contains("`ulimit -v` allows"), "{log}");
}

#[test]
#[ignore = "needs llama.cpp; scripts/test runs it"]
fn a_miss_in_the_embedding_tells_its_row_only_if_tokens_are_recorded() {
    let model = Model::new(&["--width", "256"]);
    let places = |options: &[&str]| -> BTreeSet<u64> {
        let Ran { steps, info, .. } = model.run(model.bytes / 2, options, &[]);
        let misses = steps
            .iter()
            .filter(|step| step.tokens > 0)
            .flat_map(|step| step.misses.iter().flatten());
        let placed = misses.map(|miss| {
            (
                &info.models[0].tensors[miss.tensor as usize],
                miss.file_offset,
            )
        });
        let in_embedding = placed.filter(|(tensor, _)| tensor.name == "token_embd.weight");
        in_embedding
            .map(|(tensor, offset)| offset - tensor.offset)
            .collect()
    };
    assert_eq!(places(&[]), [0].into());
    assert!(places(&["--record-tokens"]).len() > 1);
}

#[test]
#[ignore = "needs llama.cpp; scripts/test runs it"]
fn the_last_lines_say_what_bound_the_run_and_what_more_memory_would_give() {
    let model = Model::new(&MIXTURE);
    let mut tokenroof = Command::new(env!("CARGO_BIN_EXE_tokenroof"));
    tokenroof
        .args(["run", "--ram", "32MB", "--"])
        .arg(llama::program("llama-completion"));
    let (_, stderr) = model.generate(&mut tokenroof);
    let last: Vec<_> = stderr.lines().rev().take(3).collect();
    assert!(
        last[2].starts_with("Generation with a budget of 32.0 MB")
            && last[1].contains("bound the run, which reached")
            && last[0].contains("with 40.0 MB")
            && !stderr.contains("not measured"),
        "{stderr}"
    );
}

#[test]
#[ignore = "needs llama.cpp; scripts/test runs it"]
fn a_split_mixture_streams_from_every_shard_and_is_never_read_whole() {
    let model = Model::new(&[&MIXTURE[..], &["--tensors-a-shard", "25"]].concat());
    let ran = model.run(model.bytes * 2 / 5, &["--cold"], &[]);
    assert_eq!(ran.info.models[0].files.len(), 3);
    assert!(ran.disk_bytes(Phase::Load) < model.bytes / 10);
    assert!(ran.state == model.plain_state());
    ran.assert_streamed();
}

#[test]
fn a_size_without_a_unit_is_a_wrong_call() {
    let mut tokenroof = Command::new(env!("CARGO_BIN_EXE_tokenroof"));
    let output = tokenroof
        .args(["run", "--ram", "8", "--", "true"])
        .output()
        .unwrap();
    assert_eq!(output.status.code(), Some(2));
    assert!(String::from_utf8_lossy(&output.stderr).contains("such as 8GB"));
}
