//! Runs a command with the probe preloaded, and turns what the probe saw into facts and steps.

mod cores;
mod interpret;
mod library;
mod obstacle;
mod programs;
mod running;
mod signals;
mod spools;
mod stops;
mod system;

use std::io;
use std::os::unix::process::ExitStatusExt;
use std::process::{Command, ExitStatus};
use std::time::{Duration, Instant, SystemTime};

use tokenroof_llama::redact;
use tokenroof_probe::budget::{self, Budget};
use tokenroof_probe::spool::{
    self, COLD_VARIABLE, FOLDER_VARIABLE, TIMER_VARIABLE, TOKENS_VARIABLE,
};

use self::interpret::Output;
pub use self::signals::forget_ignored_writes;
use self::spools::Spools;
use crate::{End, Ending, Fact, GpuTimer, Info, Invocation, Machine, Obstacle, Step, Urgency};

/// How often spools are read. With the time that a step may be held back, it stays under a second.
const POLL: Duration = Duration::from_millis(400);

/// Where a recording goes. After an error it gets nothing more, and the command runs on untraced.
pub trait Sink {
    fn fact(&mut self, _fact: &Fact) -> io::Result<()> {
        Ok(())
    }

    fn step(&mut self, step: &Step, info: &Info) -> io::Result<()>;

    /// Called more than twice a second.
    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }

    /// Something that the user should hear now.
    fn warn(&mut self, _notice: &str) {}

    /// The command runs, but in a way that cannot be traced.
    fn meet(&mut self, _obstacle: Obstacle) {}

    /// Why the probe has made a load or a step fail.
    fn fail(&mut self, _error: &str) {}
}

impl<F: FnMut(&Step, &Info)> Sink for F {
    fn step(&mut self, step: &Step, info: &Info) -> io::Result<()> {
        self(step, info);
        Ok(())
    }
}

#[derive(Clone, Debug, Default)]
pub struct Options {
    pub cold: bool,
    pub records_tokens: bool,
    pub records_router_weights: bool,
    pub gpu_timer: GpuTimer,
    pub budget: Option<Budget>,
    /// After this, the command is killed.
    pub time_limit: Option<Duration>,
    pub ending: Ending,
    pub machine: Machine,
}

#[derive(Debug, thiserror::Error)]
pub enum LaunchError {
    #[error(
        "this tokenroof has no probe; tracing needs a build for Linux with glibc, on x86-64 or 64-bit Arm"
    )]
    NoProbe,
    #[error(
        "another tokenroof is recording this one, and a program takes only one probe. Leave the outer one out; `tokenroof run -o FILE` keeps a budget and records a trace at once"
    )]
    Nested,
    #[error("cannot set up the probe: {0}; make room in the temporary folder, or set TMPDIR")]
    SetUp(io::Error),
    #[error("cannot run {0}: {1}; check its name, and give its path if it is not on PATH")]
    Start(String, io::Error),
}

/// How far the command got with ggml.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Reach {
    #[default]
    Nothing,
    /// A process called ggml, but ran no graph.
    Library,
    Steps,
}

pub struct Recording {
    pub info: Info,
    pub status: ExitStatus,
    pub reach: Reach,
    /// Why nothing was recorded, if nothing was.
    pub obstacle: Option<Obstacle>,
    pub timed_out: bool,
    /// Whether the probe made a load or a step fail.
    pub was_failed: bool,
    /// Whether this process was asked to end, as by Ctrl-C.
    pub interrupted: bool,
    /// Not yet given to the sink, so that the caller can add the machine's speeds.
    pub end: End,
    /// Why the sink was given no more.
    pub sink_error: Option<io::Error>,
    /// Until this is dropped, a signal does not end the process.
    _signals: signals::Signals,
}

/// Runs `command` to its end. Its streams and environment are the caller's to set.
pub fn record(
    mut command: Command,
    options: &Options,
    sink: &mut dyn Sink,
) -> Result<Recording, LaunchError> {
    if tokenroof_probe::LIBRARY.is_empty() {
        return Err(LaunchError::NoProbe);
    }
    if spools::is_being_read() {
        return Err(LaunchError::Nested);
    }
    let mut signals = signals::Signals::catch().map_err(LaunchError::SetUp)?;
    let library = library::Library::install().map_err(LaunchError::SetUp)?;
    let mut spools = Spools::create().map_err(LaunchError::SetUp)?;
    library.preload(&mut command);
    command.env(FOLDER_VARIABLE, spools.folder());
    let flag = |set: bool| set.then(|| "1".to_owned());
    let timer = match options.gpu_timer {
        GpuTimer::Best => None,
        GpuTimer::Segments => Some(spool::SEGMENTS_TIMER),
        GpuTimer::Off => Some(spool::NO_TIMER),
    };
    for (variable, value) in [
        (TIMER_VARIABLE, timer.map(str::to_owned)),
        (COLD_VARIABLE, flag(options.cold)),
        (TOKENS_VARIABLE, flag(options.records_tokens)),
        (
            spool::ROUTER_WEIGHTS_VARIABLE,
            flag(options.records_router_weights),
        ),
        (budget::VARIABLE, options.budget.map(Budget::encode)),
    ] {
        match value {
            Some(value) => command.env(variable, value),
            None => command.env_remove(variable),
        };
    }

    let run = describe(&command, options);
    let mut output = Output::new(sink, system::now_ns(), options);
    output.fact(Fact::Run(run));
    let program = command.get_program().display().to_string();
    let failed = |error| LaunchError::Start(program.clone(), error);
    let child = signals.spawn(&mut command).map_err(failed)?;
    let (started, mut timed_out) = (Instant::now(), false);
    let (mut lookout, mut meter) = (stops::Lookout::new(), cores::Meter::default());
    let mut scout = obstacle::Scout::new(&command);
    let (status, ended_ns) = loop {
        let status = child.wait(POLL).map_err(failed)?;
        let is_late = options.time_limit.is_some_and(|it| started.elapsed() > it);
        timed_out |= status.is_none() && is_late;
        let urgency = options.ending.take().max(is_late.then_some(Urgency::Force));
        if let Some(urgency) = urgency.filter(|_| status.is_none()) {
            child.end(urgency, spools.pids());
        }
        output.stops.extend(lookout.look(spools.pids()));
        spools.read(&mut output, status.is_some());
        if status.is_none()
            && spools.reach() == Reach::Nothing
            && let Some(obstacle) = scout.look(child.pid.number())
        {
            output.meet(obstacle);
        }
        output.add_cores(meter.read(spools.pids()), system::now_ns());
        output.flush();
        if output.has_failed() {
            spools.abandon();
        }
        if let Some(status) = status {
            break status;
        }
    };
    let end = End {
        time_ns: output.since_start(ended_ns),
        exit_code: status.code(),
        signal: status.signal(),
        ..End::default()
    };
    let reach = spools.reach();
    programs::ask(spools.programs(), &mut output);
    output.flush();
    let was_failed = output.was_failed;
    let (info, sink_error) = output.finish();
    Ok(Recording {
        obstacle: scout.explain(reach, &info, status),
        info,
        status,
        reach,
        timed_out,
        was_failed,
        interrupted: signals.was_signalled(),
        end,
        sink_error,
        _signals: signals,
    })
}

fn describe(command: &Command, options: &Options) -> Invocation {
    let words = std::iter::once(command.get_program()).chain(command.get_args());
    let since_epoch = SystemTime::UNIX_EPOCH.elapsed().ok();
    let words: Vec<_> = words.map(|word| word.to_string_lossy()).collect();
    Invocation {
        recorder: concat!("tokenroof ", env!("CARGO_PKG_VERSION")).to_owned(),
        started_unix_seconds: since_epoch.map(|time| time.as_secs()),
        command: redact::command(&words, options.records_tokens),
        cold: options.cold,
        records_tokens: options.records_tokens,
        ram_budget: options.budget.map(Budget::expected),
        ram_policy: options.budget.map(|budget| budget.policy.name().to_owned()),
        prefetches: options.budget.map(|budget| budget.prefetches),
        machine: options.machine.clone(),
        dropped_until_ns: None,
    }
}
