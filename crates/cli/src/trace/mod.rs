//! `tokenroof trace`: records a run of llama.cpp.

#[cfg(target_os = "linux")]
mod advice;
#[cfg(target_os = "linux")]
mod file;
#[cfg(target_os = "linux")]
pub mod launch;

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitCode;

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
pub struct RecordingArgs {
    /// Evict the model's files from the page cache first
    #[arg(long)]
    pub cold: bool,
    /// Keep the prompt and the embedding rows, from which the text can be read
    #[arg(long)]
    pub record_tokens: bool,
    /// Do not measure the speed of memory and disk after the command has ended
    #[arg(long)]
    pub no_speeds: bool,
    /// The command to run, and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "COMMAND")]
    pub command: Vec<OsString>,
}

#[cfg(target_os = "linux")]
pub fn run(args: &Args) -> anyhow::Result<ExitCode> {
    let launch = launch::Launch::new(&args.recording);
    Ok(launch.run(Some(&args.output), |_, _| {})?.status)
}

#[cfg(not(target_os = "linux"))]
pub fn run(_: &Args) -> anyhow::Result<ExitCode> {
    anyhow::bail!("tracing works only on Linux; a trace that is made there can be read here")
}
