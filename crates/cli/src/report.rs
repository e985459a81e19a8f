//! `tokenroof report`

use std::path::PathBuf;
use std::process::ExitCode;

use tokenroof_api::report::{Options, report};
use tokenroof_report::trace as view;

use crate::console;
use crate::flags::{ForkModel, Page, TextOrJson, WindowArgs};

pub const EXAMPLES: &str = "\
Examples:
  # Where one run's time and bytes went
  tokenroof report run.trace
  # The same in pictures
  tokenroof report run.trace --html run.html
  # What a server's users felt in its last ten minutes
  tokenroof report server.trace --last 10m
  # Whether two prompts heat the same experts
  tokenroof report code.trace prose.trace
  # A trace from the llama.cpp fork that has tensor tracing
  tokenroof report tensor_trace.bin --model model.gguf";

/// Says where a traced run's time and bytes went, and what to do about it.
#[derive(clap::Args)]
pub struct Args {
    /// Traces from `tokenroof trace` or the fork. The hot experts of several are compared
    #[arg(required = true, value_name = "TRACE")]
    traces: Vec<PathBuf>,
    /// How to print the report
    #[arg(long, value_enum, default_value_t = TextOrJson::Text, ignore_case = true)]
    format: TextOrJson,
    /// Show every operator, component, layer and type, for each phase, model and trace
    #[arg(long)]
    all: bool,
    /// Count warm-up steps too
    #[arg(long)]
    warmup: bool,
    #[command(flatten)]
    window: WindowArgs,
    #[command(flatten)]
    fork: ForkModel,
    #[command(flatten)]
    page: Page,
}

pub fn run(args: &Args) -> anyhow::Result<ExitCode> {
    let options = Options {
        traces: args.traces.clone(),
        includes_warmup: args.warmup,
        period: args.window.period(),
        model: args.fork.model.clone(),
        html: args.page.html.clone(),
    };
    let answer = report(&options, &mut console::warn)?;
    console::print(|out| {
        Ok(match args.format {
            TextOrJson::Text => out.write_all(view::text(&answer.data, args.all).as_bytes()),
            TextOrJson::Json => view::write_json(&answer.data, out),
        }?)
    })?;
    Ok(ExitCode::SUCCESS)
}
