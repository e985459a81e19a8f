//! `tokenroof run`: runs llama.cpp with a model's weights kept within a budget.

use std::path::PathBuf;
use std::process::ExitCode;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use tokenroof_api::run::{self as api, Options, Policy, Progress};
use tokenroof_report::budgeted as view;
use tokenroof_report::trace::left_out;

use crate::console;
use crate::trace::{self, RecordingArgs};

pub const EXAMPLES: &str = "Examples:
  tokenroof run -- llama-cli -m moe.gguf
  tokenroof run --ram 12GiB -o run.trace -- llama-server -m moe.gguf";

/// Run a model that is larger than memory faster, on an unmodified llama.cpp
///
/// Dense weights and hot experts stay in memory. The other experts are read from disk as soon as a
/// router has chosen them or is likely to, while the cores compute. A model that fits is left alone.
#[derive(clap::Args)]
pub struct Args {
    /// The most memory for the model's weights [default: what is free beside llama.cpp's buffers]
    #[arg(long, value_name = "SIZE", value_parser = crate::values::size)]
    ram: Option<u64>,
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
        Progress::Lowered(budget) => console::note(view::lowered_budget(budget)),
        Progress::Dropped(words) => console::note(view::dropped_words(words)),
        Progress::Running(progress) => trace::show(progress),
    })?;
    let pace = &answer.data.pace;
    let status = trace::conclude(&answer.data.launched, &options.output.unwrap_or_default());
    let notes = left_out(pace.left_out).into_iter().chain(view::pace(pace));
    notes.for_each(console::note);
    Ok(status)
}
