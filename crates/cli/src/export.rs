//! `tokenroof export`

use std::io::{self, IsTerminal};
use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::bail;
use clap::ValueEnum;
use tokenroof_analysis::notices;
use tokenroof_api::output::{Content, Output, Sink};
use tokenroof_report::export::{self, Csv, Exporter, Parquet, Run, Tabulator, Timeline};
use tokenroof_trace::{Phase, Source};

use crate::console::{self, WrongCall};
use crate::moving::Opener;

pub const EXAMPLES: &str = "\
Examples:
  # Every weight that was read; joins to `tokenroof dump` on tensor_name
  tokenroof export run.trace --table accesses > accesses.csv
  # Each token's experts, for pandas or DuckDB
  tokenroof export run.trace --table experts --format parquet -o experts.parquet
  # The first hundred steps, to open at ui.perfetto.dev
  tokenroof export run.trace --format perfetto --steps 0-99 -o run.pftrace";

/// Extensions that promise something other than plain CSV.
const OTHER_FORMATS: [&str; 15] = [
    "json", "jsonl", "ndjson", "tsv", "xlsx", "html", "arrow", "feather", "sqlite", "db", "gz",
    "zst", "xz", "bz2", "zip",
];

/// Writes a trace's tables as CSV or Parquet, or its timeline for Perfetto.
#[derive(clap::Args)]
pub struct Args {
    /// Traces from `tokenroof trace` or the fork. The column `run` tells several apart
    #[arg(required = true, value_name = "TRACE")]
    traces: Vec<PathBuf>,
    /// What a row is [default: accesses]
    #[arg(long, value_enum, ignore_case = true)]
    table: Option<Table>,
    /// How to write it [default: by the output's extension, else csv]
    #[arg(long, value_enum, ignore_case = true)]
    format: Option<Format>,
    /// Write to this file instead of stdout
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Only these steps, numbered as in the column `step`: 7, 10-19 or 100-
    #[arg(long, value_name = "RANGE", value_parser = step_range)]
    steps: Option<RangeInclusive<u64>>,
    /// Export warm-up steps too
    #[arg(long)]
    warmup: bool,
    #[command(flatten)]
    opener: Opener,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Table {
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
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Format {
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

impl Args {
    fn format(&self) -> Result<Format, WrongCall> {
        if let Some(format) = self.format {
            return Ok(format);
        }
        let extension = self.output.as_ref().and_then(|path| path.extension());
        let extension = extension.unwrap_or_default().to_ascii_lowercase();
        Ok(match extension.to_str() {
            Some("parquet") => Format::Parquet,
            Some("pftrace" | "perfetto-trace" | "perfetto") => Format::Perfetto,
            Some(other) if OTHER_FORMATS.contains(&other) => {
                return Err(WrongCall(format!(
                    "export writes no .{other} files; end the name in .csv, .parquet (which is \
                     compressed) or .pftrace, or choose with --format"
                )));
            }
            _ => Format::Csv,
        })
    }

    fn table(&self) -> export::Table {
        match self.table.unwrap_or(Table::Accesses) {
            Table::Accesses => export::Table::Accesses,
            Table::Tensors => export::Table::Tensors,
            Table::Experts => export::Table::Experts,
            Table::Ops => export::Table::Ops,
            Table::Steps => export::Table::Steps,
            Table::Misses => export::Table::Misses,
        }
    }
}

pub fn run(args: &Args) -> anyhow::Result<ExitCode> {
    let (format, table) = (args.format()?, args.table());
    let file = args
        .output
        .as_deref()
        .filter(|path| path.as_os_str() != "-");
    let terminal = file.is_none() && io::stdout().is_terminal();
    if format == Format::Perfetto && args.table.is_some() {
        bail!(WrongCall(
            "a Perfetto timeline is not a table; leave out --table".into()
        ));
    }
    if terminal && format != Format::Csv {
        bail!(WrongCall(
            "this format is not text; name a file with -o".into()
        ));
    }
    let content = match format {
        Format::Csv => Content::Csv,
        Format::Parquet => Content::Parquet,
        Format::Perfetto => Content::Timeline,
    };
    let inputs = args.traces.iter().chain(&args.opener.model);
    let file = file
        .map(|file| Output::claim(file, content, inputs))
        .transpose()?;
    // A wrong path should stop the command before it prints anything.
    let sources = args.traces.iter().map(|path| args.opener.open(path));
    let sources = sources.collect::<anyhow::Result<Vec<_>>>()?;
    args.opener.warn_if_unused();
    let fill = |out: Sink| match format {
        Format::Csv => feed(
            args,
            sources,
            Tabulator::new(table, Csv::new(table, terminal, out)?),
        ),
        Format::Parquet => feed(
            args,
            sources,
            Tabulator::new(table, Parquet::new(table, out)?),
        ),
        Format::Perfetto => feed(args, sources, Timeline::new(out)),
    };
    match file {
        Some(file) => file.write(fill),
        None => crate::console::print(fill),
    }?;
    Ok(ExitCode::SUCCESS)
}

/// What a trace's steps held, to explain rows that are absent.
#[derive(Default)]
struct Seen {
    steps: u64,
    exported: u64,
    warmup: u64,
    routing: bool,
    unseen_routing: bool,
    unobserved_misses: bool,
}

fn feed(
    args: &Args,
    sources: Vec<Box<dyn Source>>,
    mut exporter: impl Exporter,
) -> anyhow::Result<()> {
    let mut warnings = Vec::new();
    for (number, (path, mut source)) in (0..).zip(args.traces.iter().zip(sources)) {
        let path = &path.display().to_string();
        let (run, mut seen) = (Run { number, path }, Seen::default());
        while let Some(step) = source.next_step()? {
            let number = seen.steps;
            seen.steps += 1;
            if (args.steps.as_ref()).is_some_and(|range| !range.contains(&number)) {
                continue;
            }
            if step.phase == Phase::Warmup && !args.warmup {
                seen.warmup += 1;
                continue;
            }
            exporter.step(run, number, &step, source.info())?;
            if step.phase == Phase::Load && args.steps.is_none() {
                continue;
            }
            seen.exported += 1;
            seen.routing |= !step.routing.is_empty();
            seen.unseen_routing |= step.routing.iter().any(|routing| !routing.complete);
            seen.unobserved_misses |= step.misses.is_none();
        }
        exporter.end_run(run, source.info())?;
        let notices = notices::of(source.info()).into_iter().chain(seen.gap(args));
        warnings.extend(notices.map(|notice| format!("{path}: {notice}")));
    }
    exporter.finish()?;
    warnings.iter().for_each(console::warn);
    Ok(())
}

impl Seen {
    fn gap(&self, args: &Args) -> Option<String> {
        let gap = match args.table.unwrap_or(Table::Accesses) {
            _ if self.exported == 0 && self.warmup > 0 => {
                "there are only warm-up steps, which are left out; add --warmup"
            }
            _ if self.exported == 0 && (args.steps.is_none() || self.steps == 0) => {
                "the trace has no steps"
            }
            _ if self.exported == 0 => {
                return Some(format!("--steps is past the last step, {}", self.steps - 1));
            }
            Table::Misses if self.unobserved_misses => {
                "residency was not observed in every step, so misses may be missing"
            }
            Table::Experts if !self.routing => "the model has no experts",
            Table::Experts | Table::Accesses | Table::Tensors if self.unseen_routing => {
                "some routing was not seen, so the experts listed are not all that were read"
            }
            _ => return None,
        };
        Some(gap.into())
    }
}
