//! `tokenroof trace`, and the launching that `run` shares.

#[cfg(target_os = "linux")]
mod file;
#[cfg(target_os = "linux")]
pub(crate) mod launch;

use std::ffi::OsString;
use std::path::Path;

use tokenroof_trace::{Ending, GpuTimer, Info, Outcome, Speeds, Step};

use crate::Answer;

#[derive(Clone, Debug, Default)]
pub struct Options {
    /// The program and its arguments. It gets this process's streams.
    pub command: Vec<OsString>,
    /// Evicts the model's files from the page cache first.
    pub cold: bool,
    /// Keeps the prompt and the embedding rows.
    pub records_tokens: bool,
    pub records_router_weights: bool,
    /// Leaves memory and disk unmeasured after the command has ended.
    pub skips_speeds: bool,
    /// The oldest steps are dropped to keep the file within this size.
    pub max_bytes: Option<u64>,
    pub gpu_timer: GpuTimer,
    pub ending: Ending,
}

#[derive(Clone, Copy, Debug)]
pub enum Progress<'a> {
    /// Every step comes within a second of its end, with all that is known so far.
    Step(&'a Step, &'a Info),
    Warning(&'a str),
    /// The command may run on, but ends as a failure.
    Error(&'a str),
}

#[derive(Clone, Debug)]
pub struct Launched {
    pub info: Info,
    pub outcome: Outcome,
    /// The command's, as a shell gives it.
    pub status: u8,
    /// Those that were measured for the trace.
    pub speeds: Option<Speeds>,
}

/// Without an `output`, the steps are only observed.
#[cfg(target_os = "linux")]
pub fn trace(
    options: &Options,
    output: Option<&Path>,
    observe: &mut dyn FnMut(Progress),
) -> anyhow::Result<Answer<Launched>> {
    let command = launch::command(&options.command)?;
    let memory = tokenroof_machine::memory::Memory::now();
    launch::launch(command, options, output, None, &memory, observe).map(Answer::new)
}

#[cfg(not(target_os = "linux"))]
pub fn trace(
    _: &Options,
    _: Option<&Path>,
    _: &mut dyn FnMut(Progress),
) -> anyhow::Result<Answer<Launched>> {
    anyhow::bail!("tracing works only on Linux; a trace that is made there can be read here")
}
