//! Runs a command under the probe, with or without a trace file.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::io;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, bail};
use tokenroof_machine::memory::Memory;
use tokenroof_probe::budget::Budget;
use tokenroof_report::recording;
use tokenroof_trace::record::{self, Reach, Recording, Sink};
use tokenroof_trace::{Fact, Info, Obstacle, Outcome, Phase, Speeds, Step};

use super::file::TraceFile;
use super::{Launched, Options, Progress};
use crate::output::{Content, Output};
use crate::{WrongCall, here};

/// Each takes a moment to measure.
const MOST_THREAD_COUNTS: usize = 4;

struct Destination<'a> {
    file: Option<TraceFile<'a>>,
    observe: &'a mut dyn FnMut(Progress),
    has_steps: bool,
    /// The file takes its name only once it has a step, so that a failed run replaces nothing.
    is_saved: bool,
    steps: u64,
    tokens: u64,
    thread_counts: BTreeSet<u32>,
}

impl Sink for Destination<'_> {
    fn fact(&mut self, fact: &Fact) -> io::Result<()> {
        self.file.as_mut().map_or(Ok(()), |file| file.fact(fact))
    }

    fn step(&mut self, step: &Step, info: &Info) -> io::Result<()> {
        self.has_steps = true;
        if !matches!(step.phase, Phase::Load | Phase::Warmup) {
            self.steps += 1;
            let has_room = self.thread_counts.len() < MOST_THREAD_COUNTS;
            self.thread_counts.extend(step.threads.filter(|_| has_room));
            self.tokens += u64::from(step.tokens);
        }
        (self.observe)(Progress::Step(step, info));
        self.file
            .as_mut()
            .map_or(Ok(()), |file| file.step(step, info))
    }

    fn flush(&mut self) -> io::Result<()> {
        if let Some(file) = &mut self.file {
            file.flush()?;
            if self.has_steps {
                file.publish()?;
                self.is_saved = true;
            }
        }
        Ok(())
    }

    fn warn(&mut self, notice: &str) {
        (self.observe)(Progress::Warning(notice));
    }

    fn meet(&mut self, obstacle: Obstacle) {
        self.warn(&recording::obstacle(obstacle));
    }

    fn fail(&mut self, error: &str) {
        (self.observe)(Progress::Error(error));
    }
}

pub(crate) fn command(words: &[OsString]) -> Result<Command, WrongCall> {
    let Some((program, arguments)) = words.split_first() else {
        return Err(WrongCall("there is no command to run; name one".to_owned()));
    };
    let mut command = Command::new(program);
    command.args(arguments);
    Ok(command)
}

pub(crate) fn launch(
    command: Command,
    options: &Options,
    output: Option<&Path>,
    budget: Option<Budget>,
    memory: &Memory,
    observe: &mut dyn FnMut(Progress),
) -> anyhow::Result<Launched> {
    let mut claimed = output.map(|path| claim(path, options)).transpose()?;
    let file = claimed.as_mut().map(|claimed| {
        let failure = claimed.failure();
        TraceFile::new(claimed.draft(), options.max_bytes).context(failure)
    });
    let mut destination = Destination {
        file: file.transpose()?,
        observe,
        has_steps: false,
        is_saved: false,
        steps: 0,
        tokens: 0,
        thread_counts: BTreeSet::new(),
    };
    let settings = record::Options {
        cold: options.cold,
        records_tokens: options.records_tokens,
        records_router_weights: options.records_router_weights,
        gpu_timer: options.gpu_timer,
        budget,
        time_limit: None,
        ending: options.ending.clone(),
        machine: here::machine(memory),
    };
    let recording = record::record(command, &settings, &mut destination)?;
    let is_stored = recording.reach == Reach::Steps && recording.sink_error.is_none();
    let is_measured = is_stored && output.is_some() && !options.skips_speeds;
    let largest = (recording.info.models.iter()).max_by_key(|model| model.weight_bytes());
    let speeds =
        is_measured.then(|| here::speeds(largest, destination.thread_counts.iter().copied()));
    let outcome = match (recording.reach, output) {
        (Reach::Steps, Some(path)) => destination.end(&recording, speeds.clone(), path),
        // A budget is kept even if its steps cannot be recorded.
        (Reach::Steps | Reach::Library, None) => Outcome::Observed,
        _ => Outcome::Nothing(recording.obstacle.unwrap_or(Obstacle::Unknown)),
    };
    let by_signal = recording.end.signal.map(|signal| 128 + signal);
    let status = recording.end.exit_code.or(by_signal).unwrap_or(1) as u8;
    Ok(Launched {
        info: recording.info.clone(),
        outcome,
        status: status.max(recording.was_failed.into()),
        speeds,
    })
}

impl Destination<'_> {
    fn end(&mut self, recording: &Recording, speeds: Option<Speeds>, path: &Path) -> Outcome {
        if recording.sink_error.is_none() {
            let mut end = recording.end.clone();
            end.speeds = speeds.unwrap_or_default();
            end.speeds.by_device = here::device_speeds(&recording.info);
            let (steps, tokens) = (self.steps, self.tokens);
            match self.fact(&Fact::End(end)).and_then(|()| self.flush()) {
                Ok(()) if self.is_saved => return Outcome::Written { steps, tokens },
                Ok(()) => {}
                Err(error) => self.warn(&format!("cannot write {}: {error}", path.display())),
            }
        }
        match self.is_saved {
            true => Outcome::CutShort,
            false => Outcome::Unwritten,
        }
    }
}

fn claim(path: &Path, options: &Options) -> anyhow::Result<Output> {
    if path.as_os_str() == "-" {
        let message = "the command needs stdout; give the trace a file's name";
        bail!(WrongCall(message.to_owned()));
    }
    let mut output = Output::claim(path, Content::Trace, &options.command)?;
    if options.max_bytes.is_some() && output.draft().is_stream() {
        let message = "--max-size cannot take back what a pipe or a device has had; name a file";
        bail!(WrongCall(message.to_owned()));
    }
    Ok(output)
}
