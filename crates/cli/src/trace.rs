//! `tokenroof trace`: records a run of llama.cpp.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use tokenroof_api::trace::{Launched, Options, Progress, trace};
use tokenroof_report::recording as view;
use tokenroof_trace::{GpuTimer, Outcome};

use crate::console;

pub const EXAMPLES: &str = "Examples:
  tokenroof trace -o run.trace -- llama-cli -m model.gguf
  tokenroof trace --cold -o cold.trace -- llama-server -m model.gguf
  tokenroof trace -o app.trace -- python app.py";

/// Record a run of an unmodified llama.cpp: its steps, operators, weights and routing
#[derive(clap::Args)]
pub struct Args {
    /// Write the trace to this file
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
    #[command(flatten)]
    recording: RecordingArgs,
}

/// What every command that launches llama.cpp takes.
#[derive(clap::Args)]
pub(crate) struct RecordingArgs {
    /// Evict the model's files from the page cache first
    #[arg(long)]
    cold: bool,
    /// Keep the prompt and the embedding rows, from which the text can be read
    #[arg(long)]
    record_tokens: bool,
    /// Keep the router's weight for each expert that it chose, which may give the text away
    #[arg(long)]
    record_router_weights: bool,
    /// Do not measure the speed of memory and disk after the command has ended
    #[arg(long)]
    no_speeds: bool,
    /// Drop the oldest steps to keep the trace within this size, such as 500MB
    #[arg(long, value_name = "SIZE", requires = "output", value_parser = crate::values::trace_size)]
    max_size: Option<u64>,
    /// How to time the operators of a GPU
    #[arg(long, value_enum, ignore_case = true, value_name = "HOW", default_value_t = Timer::Best)]
    gpu_timer: Timer,
    /// The command to run, and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "COMMAND")]
    command: Vec<OsString>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Timer {
    /// By the GPU's timestamps on Vulkan, and otherwise in segments
    Best,
    /// Run a sampled step in pieces, and wait for each
    Segments,
    /// Time only whole steps
    Off,
}

impl RecordingArgs {
    pub(crate) fn options(&self) -> Options {
        Options {
            command: self.command.clone(),
            cold: self.cold,
            records_tokens: self.record_tokens,
            records_router_weights: self.record_router_weights,
            skips_speeds: self.no_speeds,
            max_bytes: self.max_size,
            gpu_timer: match self.gpu_timer {
                Timer::Best => GpuTimer::Best,
                Timer::Segments => GpuTimer::Segments,
                Timer::Off => GpuTimer::Off,
            },
            ..Options::default()
        }
    }
}

pub fn run(args: &Args) -> anyhow::Result<ExitCode> {
    let answer = trace(&args.recording.options(), Some(&args.output), &mut show)?;
    Ok(conclude(&answer.data, &args.output))
}

pub(crate) fn show(progress: Progress) {
    match progress {
        Progress::Warning(warning) => console::warn(warning),
        Progress::Error(error) => console::error(error),
        Progress::Step(..) => {}
    }
}

/// Says how it went. The status is the command's, or a failure if nothing was recorded.
pub(crate) fn conclude(launched: &Launched, output: &Path) -> ExitCode {
    let (say, least_status): (fn(String), u8) = match launched.outcome {
        Outcome::Nothing(_) | Outcome::Unwritten => (console::error, 1),
        Outcome::CutShort | Outcome::Written { steps: 0, .. } => (console::warn, 0),
        Outcome::Observed | Outcome::Written { .. } => (console::note, 0),
    };
    if let Some(sentence) = view::outcome(launched.outcome, output) {
        say(sentence);
    }
    launched.status.max(least_status).into()
}
