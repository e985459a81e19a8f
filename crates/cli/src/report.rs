//! `tokenroof report`

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::ValueEnum;
use tokenroof_analysis::series::{Recorder, Series};
use tokenroof_analysis::summary::Summarizer;
use tokenroof_report::html;
use tokenroof_report::trace::{self, Detail, Traced};

use crate::flags::Page;
use crate::moving::Opener;

pub const EXAMPLES: &str = "\
Examples:
  # Where one run's time and bytes went
  tokenroof report run.trace
  # The same in pictures
  tokenroof report run.trace --html run.html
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
    #[arg(long, value_enum, default_value_t = Format::Text, ignore_case = true)]
    format: Format,
    /// Show every operator, component, layer and type, for each phase, model and trace
    #[arg(long)]
    all: bool,
    /// Count warm-up steps too
    #[arg(long)]
    warmup: bool,
    #[command(flatten)]
    opener: Opener,
    #[command(flatten)]
    page: Page,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Format {
    Text,
    Json,
}

pub fn run(args: &Args) -> anyhow::Result<ExitCode> {
    let page = args
        .page
        .claim(args.traces.iter().chain(&args.opener.model))?;
    let traces = args.traces.iter().map(|path| summarize(args, path));
    let (traces, series): (Vec<_>, Vec<_>) = traces.collect::<anyhow::Result<_>>()?;
    page.write(|| html::trace(&traces, &series))?;
    args.opener.warn_if_unused();
    let detail = if args.all {
        Detail::Everything
    } else {
        Detail::Brief
    };
    crate::console::print(|out| {
        Ok(match args.format {
            Format::Text => out.write_all(trace::text(&traces, detail).as_bytes()),
            Format::Json => trace::write_json(&traces, out),
        }?)
    })?;
    Ok(ExitCode::SUCCESS)
}

/// The series are empty unless a page needs them.
fn summarize(args: &Args, path: &Path) -> anyhow::Result<(Traced, Series)> {
    let mut recorder = Recorder::new(args.warmup, args.traces.len());
    let mut summarizer = Summarizer::new(args.warmup);
    let info = args.opener.read(path, |step, info| {
        summarizer.add(step, info);
        if args.page.is_wanted() {
            recorder.add(step, info);
        }
        Ok(())
    })?;
    let traced = Traced {
        path: path.display().to_string(),
        summary: summarizer.finish(&info),
    };
    Ok((traced, recorder.finish(&info)))
}
