//! Runs a command under the probe, with or without a trace file, and tells the user how it went.

use std::io;
use std::path::Path;
use std::process::{Command, ExitCode};

use anyhow::{Context, bail};
use tokenroof_api::here;
use tokenroof_api::output::{Content, Output};
use tokenroof_machine::limits;
use tokenroof_machine::memory::Memory;
use tokenroof_trace::record::{self, Options, Reach, Recording, Sink};
use tokenroof_trace::{End, Fact, Info, Phase, Speeds, Step};

use super::file::TraceFile;
use super::{RecordingArgs, advice};
use crate::console;

pub struct Launch<'a> {
    pub command: Command,
    pub options: Options,
    args: &'a RecordingArgs,
}

pub struct Launched {
    pub info: Info,
    /// The command's, or a failure if it succeeded and nothing was recorded.
    pub status: ExitCode,
}

struct Destination<'a, F> {
    file: Option<TraceFile<'a>>,
    watch: F,
    /// Loads and warm-ups aside.
    steps: u64,
    tokens: u64,
}

impl<F: FnMut(&Step, &Info)> Sink for Destination<'_, F> {
    fn fact(&mut self, fact: &Fact) -> io::Result<()> {
        self.file.as_mut().map_or(Ok(()), |file| file.fact(fact))
    }

    fn step(&mut self, step: &Step, info: &Info) -> io::Result<()> {
        if !matches!(step.phase, Phase::Load | Phase::Warmup) {
            self.steps += 1;
            self.tokens += u64::from(step.tokens);
        }
        (self.watch)(step, info);
        self.file
            .as_mut()
            .map_or(Ok(()), |file| file.step(step, info))
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.as_mut().map_or(Ok(()), Sink::flush)
    }

    fn warn(&mut self, notice: &str) {
        console::warn(notice);
    }
}

impl<'a> Launch<'a> {
    pub fn new(args: &'a RecordingArgs) -> Self {
        let mut command = Command::new(&args.command[0]);
        command.args(&args.command[1..]);
        let options = Options {
            cold: args.cold,
            records_tokens: args.record_tokens,
            machine: here::machine(&Memory::now()),
            ..Options::default()
        };
        Self {
            command,
            options,
            args,
        }
    }

    /// Shows every step to `watch`, within a second of its end.
    pub fn run(
        self,
        output: Option<&Path>,
        watch: impl FnMut(&Step, &Info),
    ) -> anyhow::Result<Launched> {
        let mut claimed = output.map(|path| claim(path, self.args)).transpose()?;
        let file = claimed.as_mut().map(|claimed| {
            let failure = claimed.failure();
            TraceFile::new(claimed.draft()).context(failure)
        });
        let file = file.transpose()?;
        let mut destination = Destination {
            file,
            watch,
            steps: 0,
            tokens: 0,
        };
        let recording = record::record(self.command, &self.options, &mut destination)?;
        let Recording {
            ref info, ref end, ..
        } = recording;
        let mut status = end
            .exit_code
            .or(end.signal.map(|signal| 128 + signal))
            .unwrap_or(1) as u8;
        // A budget is kept even if its steps cannot be recorded.
        let needed = if output.is_some() {
            Reach::Steps
        } else {
            Reach::Library
        };
        if recording.reach < needed {
            console::error(advice::nothing_recorded(&self.args.command, &recording));
            status = status.max(1);
        } else if let Some(path) = output {
            let written = recording.sink_error.is_none()
                && destination.end(info, end, !self.args.no_speeds, path);
            if !destination.report(path, written) {
                status = status.max(1);
            }
        }
        Ok(Launched {
            info: info.clone(),
            status: status.into(),
        })
    }
}

impl<F: FnMut(&Step, &Info)> Destination<'_, F> {
    /// Gives whether the end was written.
    fn end(&mut self, info: &Info, end: &End, measures_speeds: bool, path: &Path) -> bool {
        let mut end = end.clone();
        if measures_speeds {
            let model = info.models.iter().max_by_key(|model| model.weight_bytes());
            let disk = model.map(|model| here::disk_speeds(model, here::BRIEFLY));
            end.speeds = Speeds {
                memory_bytes_per_second: limits::read_bandwidth().ok(),
                ..disk.unwrap_or_default()
            };
        }
        let written = self.fact(&Fact::End(end)).and_then(|()| self.flush());
        written
            .inspect_err(|error| {
                console::warn(format_args!("cannot write {}: {error}", path.display()))
            })
            .is_ok()
    }

    /// Gives whether there is a trace.
    fn report(&self, path: &Path, is_whole: bool) -> bool {
        let is_saved = self.file.as_ref().is_some_and(|file| file.is_saved);
        let (path, Self { steps, tokens, .. }) = (path.display(), self);
        match (is_saved, is_whole) {
            (false, _) => console::error(format_args!(
                "{path} could not be written; make room, or write it to another disk"
            )),
            (true, false) => console::warn(format_args!(
                "{path} holds only the first steps; make room, or write it to another disk"
            )),
            (true, true) if *steps == 0 => console::warn(format_args!(
                "{path} holds only loading and warm-up; give the program a prompt or a request while it is traced"
            )),
            (true, true) => console::note(format_args!(
                "Wrote {path} (steps: {steps}, tokens: {tokens}). Read it with `tokenroof report`."
            )),
        }
        is_saved
    }
}

fn claim(path: &Path, args: &RecordingArgs) -> anyhow::Result<Output> {
    if path.as_os_str() == "-" {
        bail!(console::WrongCall(
            "the command needs stdout; give the trace a file's name".to_owned()
        ));
    }
    Output::claim(path, Content::Trace, &args.command)
}
