//! `tokenroof run`: runs llama.cpp with a model's resident pages kept within a budget.

use std::path::PathBuf;
use std::process::ExitCode;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use tokenroof_api::run::{self as api, Options, Policy, Progress};
use tokenroof_report::recording as view;
use tokenroof_report::trace::left_out;

use crate::console;
use crate::trace::{self, RecordingArgs};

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

pub fn run(args: &Args) -> anyhow::Result<ExitCode> {
    let options = Options {
        launch: args.recording.options(),
        ram: args.ram,
        policy: args.policy,
        skips_prefetch: args.no_prefetch,
        output: args.output.clone(),
    };
    let answer = api::run(&options, &mut |progress| match progress {
        Progress::Lowered { memory, budget } => console::note(view::lowered_budget(memory, budget)),
        Progress::Dropped(words) => console::note(view::dropped_words(words)),
        Progress::Running(progress) => trace::show(progress),
    })?;
    let (budget, pace) = (answer.data.budget, answer.data.pace);
    let status = trace::conclude(&answer.data.launched, &options.output.unwrap_or_default());
    let generation = pace.generation.map(|it| view::generation(it, budget));
    let notes = [left_out(pace.left_out), generation];
    notes.into_iter().flatten().for_each(console::note);
    Ok(status)
}
