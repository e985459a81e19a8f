//! `tokenroof export`

use std::io::{self, IsTerminal};
use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::ValueEnum;
use tokenroof_api::export::{Options, export};
use tokenroof_report::export::{Encoding, TraceTable};

use crate::console;
use crate::flags::{ForkModel, WindowArgs};

pub const EXAMPLES: &str = "\
Examples:
  # Every weight that was read; joins to `tokenroof dump` on tensor_name
  tokenroof export run.trace --table accesses > accesses.csv
  # Each token's experts, for pandas or DuckDB
  tokenroof export run.trace --table experts --format parquet -o experts.parquet
  # The first hundred steps, to open at ui.perfetto.dev
  tokenroof export run.trace --format perfetto --steps 0-99 -o run.pftrace";

/// Writes a trace's tables as CSV or Parquet, or its timeline for Perfetto.
#[derive(clap::Args)]
pub struct Args {
    /// Traces from `tokenroof trace` or the fork. The column `run` tells several apart
    #[arg(required = true, value_name = "TRACE")]
    traces: Vec<PathBuf>,
    /// What a row is [default: accesses]
    #[arg(long, value_enum, ignore_case = true)]
    table: Option<TableName>,
    /// How to write it [default: by the output's extension, else csv]
    #[arg(long, value_enum, ignore_case = true)]
    format: Option<EncodingName>,
    /// Write to this file instead of stdout
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Only these steps, numbered as in the column `step`: 7, 10-19 or 100-
    #[arg(long, value_name = "RANGE", value_parser = step_range)]
    steps: Option<RangeInclusive<u64>>,
    #[command(flatten)]
    window: WindowArgs,
    /// Export warm-up steps too
    #[arg(long)]
    warmup: bool,
    #[command(flatten)]
    fork: ForkModel,
}

#[derive(Clone, Copy, ValueEnum)]
enum TableName {
    /// A weight, or an expert's slice of it, read by one operator
    Accesses,
    /// A tensor of the model, read or not
    Tensors,
    /// One routing choice
    Experts,
    /// One operator's run
    Ops,
    /// One run of the graph
    Steps,
    /// A weight or slice that had to come from disk
    Misses,
    /// One request to a server
    Requests,
    /// A token that was run, if the trace was recorded with --record-tokens
    Tokens,
}

#[derive(Clone, Copy, ValueEnum)]
enum EncodingName {
    Csv,
    Parquet,
    Perfetto,
}

fn step_range(text: &str) -> Result<RangeInclusive<u64>, String> {
    let (first, last) = text.split_once('-').unwrap_or((text, text));
    let last = if last.is_empty() {
        Ok(u64::MAX)
    } else {
        last.parse()
    };
    match (first.parse(), last) {
        (Ok(first), Ok(last)) if first <= last => Ok(first..=last),
        _ => Err("give a step, as in 7, or a range, as in 10-19 or 100-".into()),
    }
}

pub fn options(args: &Args) -> Options {
    Options {
        traces: args.traces.clone(),
        model: args.fork.model.clone(),
        table: args.table.map(|name| match name {
            TableName::Accesses => TraceTable::Accesses,
            TableName::Tensors => TraceTable::Tensors,
            TableName::Experts => TraceTable::Experts,
            TableName::Ops => TraceTable::Ops,
            TableName::Steps => TraceTable::Steps,
            TableName::Misses => TraceTable::Misses,
            TableName::Requests => TraceTable::Requests,
            TableName::Tokens => TraceTable::Tokens,
        }),
        encoding: args.format.map(|name| match name {
            EncodingName::Csv => Encoding::Csv,
            EncodingName::Parquet => Encoding::Parquet,
            EncodingName::Perfetto => Encoding::Perfetto,
        }),
        steps: args.steps.clone(),
        period: args.window.period(),
        warmup: args.warmup,
        output: args.output.clone().filter(|path| path.as_os_str() != "-"),
        sink_is_terminal: io::stdout().is_terminal(),
    }
}

pub fn run(args: &Args) -> anyhow::Result<ExitCode> {
    let options = options(args);
    let mut warnings = Vec::new();
    console::print(|out| {
        warnings = export(&options, out, &mut console::warn)?.warnings;
        Ok(())
    })?;
    warnings.iter().for_each(console::warn);
    Ok(ExitCode::SUCCESS)
}
