//! `tokenroof run`: runs llama.cpp with a model's resident pages kept within a budget.

#[cfg(target_os = "linux")]
mod prepare;
#[cfg(target_os = "linux")]
mod watch;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use tokenroof_machine::memory::Memory;
use tokenroof_probe::cache::Policy;
use tokenroof_units::size;

use crate::trace::RecordingArgs;

pub const EXAMPLES: &str = "Examples:
  tokenroof run --ram 12GiB -- llama-cli -m moe.gguf
  tokenroof run --ram 12GiB -o run.trace -- llama-server -m moe.gguf";

/// Run a model that is larger than memory faster, on an unmodified llama.cpp
///
/// Experts are requested from disk as soon as the router has chosen them. Dense weights and hot
/// experts stay in memory, and the coldest are released.
#[derive(clap::Args)]
pub struct Args {
    /// The memory for the model's weights. The KV cache and compute buffers come on top
    #[arg(long, value_name = "SIZE", value_parser = crate::values::size)]
    ram: u64,
    /// Which experts are released: the least recently used, the least often used, or a blend
    #[arg(
        long,
        default_value = Policy::default().name(),
        value_parser = PossibleValuesParser::new(Policy::ALL.map(Policy::name))
            .try_map(|name| Policy::named(&name).ok_or("no such policy"))
    )]
    policy: Policy,
    /// Keep the budget but leave loading to page faults, as a baseline
    #[arg(long)]
    no_prefetch: bool,
    /// Record a trace too
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    #[command(flatten)]
    recording: RecordingArgs,
}

/// `run` maps the whole model, however little of it is in memory.
pub(crate) fn require_address_space(model_bytes: u64, memory: &Memory) -> anyhow::Result<()> {
    match memory.address_space.filter(|&limit| limit < model_bytes) {
        Some(limit) => anyhow::bail!(
            "the model's {} cannot be mapped within the {} that `ulimit -v` allows; raise that, and \
             limit memory with `ulimit -d` instead",
            size(model_bytes),
            size(limit)
        ),
        None => Ok(()),
    }
}

#[cfg(target_os = "linux")]
pub fn run(args: &Args) -> anyhow::Result<ExitCode> {
    use tokenroof_probe::budget::Budget;

    let memory = Memory::now();
    let budget = Budget {
        bytes: prepare::budget(args.ram, &memory),
        policy: args.policy,
        prefetches: !args.no_prefetch,
        records_pages: args.output.is_some(),
    };
    let mut launch = crate::trace::launch::Launch::new(&args.recording);
    launch.command = prepare::command(&args.recording.command, budget.bytes, &memory)?;
    launch.options.budget = Some(budget);
    let mut watch = watch::Watch::new(budget.bytes);
    let launched = launch.run(args.output.as_deref(), |step, info| watch.step(step, info))?;
    watch.finish(&launched.info);
    Ok(launched.status)
}

#[cfg(not(target_os = "linux"))]
pub fn run(_: &Args) -> anyhow::Result<ExitCode> {
    anyhow::bail!("`run` works only on Linux; `tokenroof plan` gives flags for any system")
}
