//! `tokenroof plan --try`.

mod clients;
mod server;

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::Path;
use std::process::{Command, ExitStatus, Stdio};
use std::time::Duration;

use anyhow::bail;
use tokenroof_analysis::diff::{Profile, Profiler};
use tokenroof_analysis::plan::trial::{Entrant, Failure, NoBaseline, Sample, Trial, candidates};
use tokenroof_analysis::plan::{self, Collector, Subject};
use tokenroof_llama::command::CommandLine;
use tokenroof_llama::flags::Knob;
use tokenroof_llama::program::{self, Role};
use tokenroof_machine::memory::Memory;
use tokenroof_trace::record::{self, Reach};
use tokenroof_trace::{Info, Step};

use super::traced::traced_model;
use super::{Observer, Progress, TrialOptions, hardware};
use crate::output::PageFile;
use crate::{Answer, WrongCall, here};

/// Enough for the placement, which does not depend on routing.
const PLACEMENT_ACCESSES: usize = 100_000;
const LOG_TAIL_BYTES: u64 = 2048;
/// How errors name the trace of a run.
const LOCATION: &str = "the command";

pub fn trial(options: &TrialOptions, observe: Observer) -> anyhow::Result<Answer<Trial>> {
    let words = &options.command;
    let inputs = words.iter().map(Path::new).chain(options.trace.as_deref());
    let page = PageFile::claim(options.html.as_deref(), inputs)?;
    let is_server = CommandLine::new(words, None).role() == Some(Role::Server);
    let wrong = |message: &str| Err(WrongCall(message.to_owned()).into());
    let trial = match (&options.trace, is_server) {
        _ if words.is_empty() => wrong("there is no command to try; name one after `--`"),
        (Some(_), true) if options.vram.is_some() => {
            wrong("a server's trial does not try placements; leave --vram out")
        }
        (Some(trace), true) => server::trial(trace, options, observe),
        (None, true) => wrong(
            "a server is tried with the load of a trace; record one with `tokenroof trace`, and give it before `--`",
        ),
        (Some(_), false) => wrong(
            "a trace's load can be sent only to llama-server; give that command, or leave the trace out",
        ),
        (None, false) if !options.period.is_whole() => {
            wrong("a window is part of a server's trace; leave it out")
        }
        (None, false) => of_command(options, observe),
    }?;
    page.write(|| super::page::of_trial(&trial))?;
    Ok(Answer::new(trial))
}

/// For a command that ends by itself.
fn of_command(options: &TrialOptions, observe: Observer) -> anyhow::Result<Trial> {
    let (words, time_limit) = (&options.command, options.time_limit);
    observe(Progress::WarmingUp);
    let mut collector = Collector::new(PLACEMENT_ACCESSES);
    let outcome = launch(words, time_limit, |step, info| collector.add(step, info))?;
    let (profile, info) = outcome.map_err(NoBaseline)?;
    let flags = info.processes.iter().find_map(|it| it.flags.as_ref());
    let command = CommandLine::new(words, flags);
    let program = command.program();
    if command.flags.is_none() || !command.accepts(Knob::Threads) || !program::is_llama(program) {
        bail!(
            "cannot tell which flags {program} takes; give one of llama.cpp's own programs, such \
             as llama-completion or llama-bench, with its flags as separate words"
        );
    }
    let mut placement = Vec::new();
    if let Some(vram) = options.vram {
        let mut subject = Subject::of_traces(&[collector.snapshot(LOCATION, &info)?])?;
        if let Some(model) = traced_model(&subject, None, &command) {
            subject.learn_header(&model);
        }
        let wanted = plan::Options {
            gpus: hardware::planned(None, &[vram.of(subject.model())], None),
            ..plan::Options::default()
        };
        placement = plan::placement_settings(&subject, &wanted)?;
    }
    let candidates = candidates(&command, &profile, &info.run.machine, placement);
    let mut runs = 0;
    let mut run = |entrant: &Entrant| {
        runs += 1;
        observe(Progress::Running(runs, entrant));
        let outcome = launch(&entrant.command, time_limit, |_, _| {})?;
        anyhow::Ok(outcome.map(|(profile, _)| Sample::from(&profile)))
    };
    Trial::run(&command, candidates, options.rounds, None, &mut run)
}

/// The inner error is why the command gave no timing.
fn launch(
    words: &[String],
    time_limit: Duration,
    mut visit: impl FnMut(&Step, &Info),
) -> anyhow::Result<Result<(Profile, Info), Failure>> {
    let log = tempfile::tempfile()?;
    let mut command = Command::new(&words[0]);
    command.args(&words[1..]).stdin(Stdio::null());
    command.stdout(Stdio::null()).stderr(log.try_clone()?);
    let options = record::Options {
        time_limit: Some(time_limit),
        machine: here::machine(&Memory::now()),
        ..record::Options::default()
    };
    let mut profiler = Profiler::default();
    let recording = record::record(command, &options, &mut |step: &Step, info: &Info| {
        profiler.add(step, info);
        visit(step, info);
    })?;
    Ok(match profiler.snapshot(LOCATION, &recording.info) {
        _ if recording.interrupted => bail!("interrupted before the trial was complete"),
        _ if recording.timed_out => Err(Failure::TimedOut(time_limit.as_secs())),
        _ if !recording.status.success() => Err(ended(recording.status, log)?),
        Ok(profile) => Ok((profile, recording.info)),
        Err(_) if recording.reach == Reach::Nothing => Err(Failure::Unreached),
        Err(_) => Err(Failure::NoTokens),
    })
}

/// With the log's last line about an error, or else its last line.
fn ended(status: ExitStatus, mut log: File) -> io::Result<Failure> {
    let (mut tail, len) = (Vec::new(), log.metadata()?.len());
    log.seek(SeekFrom::Start(len.saturating_sub(LOG_TAIL_BYTES)))?;
    log.take(LOG_TAIL_BYTES).read_to_end(&mut tail)?;
    let tail = String::from_utf8_lossy(&tail);
    let lines = || tail.lines().map(str::trim);
    let error = lines().rfind(|line| line.to_lowercase().contains("error"));
    Ok(match error.or(lines().rfind(|line| !line.is_empty())) {
        Some(words) => Failure::EndedSaying(status.to_string(), words.to_owned()),
        None => Failure::Ended(status.to_string()),
    })
}
