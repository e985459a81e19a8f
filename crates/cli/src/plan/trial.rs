//! `tokenroof plan --try`

use std::io::{Read, Seek, SeekFrom};
use std::process::{Command, ExitCode, Stdio};
use std::time::Duration;

use anyhow::{anyhow, bail};
use tokenroof_analysis::diff::{Profile, Profiler};
use tokenroof_analysis::plan::trial::{self, Entrant, Failure, Runner, Sample, Trial};
use tokenroof_analysis::plan::{CommandLine, Knob, Recorder, Setting, Subject};
use tokenroof_api::output::PageFile;
use tokenroof_report::html;
use tokenroof_report::plan::trial as view;
use tokenroof_trace::record::{self, Options, Reach};
use tokenroof_trace::{Info, Step};

use super::Args;
use crate::console::{self, WrongCall};

/// Enough for the placement, which does not depend on routing.
const PLACEMENT_ACCESSES: usize = 100_000;
const LOG_TAIL_BYTES: u64 = 2048;

struct Launcher {
    time_limit: Duration,
    runs: u32,
}

pub(super) fn run(args: &Args, page: PageFile) -> anyhow::Result<ExitCode> {
    let words = &args.command;
    if words[CommandLine::program(words)].ends_with("llama-server") {
        let message = "--try needs a command that ends by itself; give llama-completion or \
                       llama-bench the server's flags, and carry the result over";
        return Err(WrongCall(message.to_owned()).into());
    }
    let mut launcher = Launcher {
        time_limit: Duration::from_secs(args.time_limit.into()),
        runs: 0,
    };
    console::note(
        "Running the command once, untimed, to see its settings and warm the page cache.",
    );
    let mut recorder = Ok(Recorder::new(PLACEMENT_ACCESSES));
    let outcome = launcher.launch(words, |step, info| {
        if let Err(error) = recorder.as_mut().map_or(Ok(()), |it| it.add(step, info)) {
            recorder = Err(error);
        }
    })?;
    let (profile, info) = outcome.map_err(|reason| launcher.baseline_failed(reason))?;
    let command = CommandLine {
        words: words.clone(),
        flags: info
            .processes
            .iter()
            .find_map(|process| process.flags.clone()),
    };
    let program = &words[CommandLine::program(words)];
    if command.flags.is_none() || !command.accepts(Knob::Threads) || !program.contains("llama-") {
        bail!(
            "cannot tell which flags {program} takes; give one of llama.cpp's own programs, such \
             as llama-completion or llama-bench, with its flags as separate words"
        );
    }
    let machine = info.run.machine.clone();
    let placement = match args.vram {
        Some(_) => placement(args, recorder?, info, &command)?,
        None => Vec::new(),
    };
    let candidates = trial::candidates(&command, &profile, &machine, placement);
    let trial = Trial::run(&command, candidates, args.rounds, &mut launcher)?;
    page.write(|| html::trial(&trial))?;
    super::print(
        args.format,
        || view::text(&trial),
        || view::document(&trial),
    )
}

fn placement(
    args: &Args,
    recorder: Recorder,
    info: Info,
    command: &CommandLine,
) -> anyhow::Result<Vec<Setting>> {
    let mut subject = Subject::of_traces(recorder.finish("the command", info)?, Vec::new())?;
    let model = super::traced_model(args, &subject, command)?;
    // The command has just run, so the cache is as traced.
    subject.resize_cache(model.as_ref(), &CommandLine::default(), None, None)?;
    let vram = args.vram.map_or(0, |amount| amount.of(subject.model()));
    Ok(subject.placement_settings(command, vram))
}

impl Launcher {
    /// The inner error is why the command gave no timing.
    fn launch(
        &self,
        words: &[String],
        mut observe: impl FnMut(&Step, &Info),
    ) -> anyhow::Result<Result<(Profile, Info), Failure>> {
        let mut log = tempfile::tempfile()?;
        let mut command = Command::new(&words[0]);
        command.args(&words[1..]).stdin(Stdio::null());
        command.stdout(Stdio::null()).stderr(log.try_clone()?);
        let options = Options {
            time_limit: Some(self.time_limit),
            ..Options::default()
        };
        let mut profiler = Profiler::default();
        let recording = record::record(command, &options, &mut |step: &Step, info: &Info| {
            profiler.add(step, info);
            observe(step, info);
        })?;
        if recording.interrupted {
            bail!("interrupted before the trial was complete");
        }
        if recording.timed_out {
            return Ok(Err(format!(
                "it had not ended after {} s; limit it with -n and -no-cnv or --single-turn, or \
                 raise --time-limit",
                self.time_limit.as_secs()
            )
            .as_str()
            .into()));
        }
        if !recording.status.success() {
            let (mut tail, len) = (Vec::new(), log.metadata()?.len());
            log.seek(SeekFrom::Start(len.saturating_sub(LOG_TAIL_BYTES)))?;
            log.take(LOG_TAIL_BYTES).read_to_end(&mut tail)?;
            let tail = String::from_utf8_lossy(&tail);
            let mut lines = tail
                .lines()
                .rev()
                .map(str::trim)
                .filter(|line| !line.is_empty());
            let error = lines
                .clone()
                .find(|line| line.to_lowercase().contains("error"));
            return Ok(Err(Failure {
                cause: format!("it ended with {}", recording.status),
                last_words: error.or(lines.next()).map(str::to_owned),
            }));
        }
        Ok(match profiler.snapshot("the command", &recording.info) {
            Ok(profile) => Ok((profile, recording.info.clone())),
            Err(_) if recording.reach == Reach::Nothing => {
                Err("it never called ggml's shared library; `tokenroof trace` says more".into())
            }
            Err(_) => Err("it processed no tokens; give it a prompt and -n".into()),
        })
    }
}

impl Runner for Launcher {
    type Error = anyhow::Error;

    fn run(&mut self, entrant: &Entrant) -> anyhow::Result<Result<Sample, Failure>> {
        self.runs += 1;
        console::note(format_args!("Run {}: {}", self.runs, view::name(entrant)));
        let outcome = self.launch(&entrant.command, |_, _| {})?;
        Ok(outcome.map(|(profile, _)| Sample::from(&profile)))
    }

    fn baseline_failed(&self, reason: Failure) -> anyhow::Error {
        anyhow!("the unchanged command cannot be timed: {reason}")
    }
}
