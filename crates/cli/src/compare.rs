//! `tokenroof compare`.

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Context;
use clap::ValueEnum;
use tokenroof_report::compare::{self as view, Remark};
use tokenroof_report::html;
use tokenroof_results::compare::{self, Choice, CompareError, Options, Peak};
use tokenroof_results::read;

use crate::console::{self, WrongCall};
use crate::flags::Page;

const EXAMPLES: &str = "\
Examples:
  Put this machine beside a published table:
    tokenroof compare published.md mine.jsonl
  Write such a table for two devices:
    tokenroof compare hpu.jsonl gpu.jsonl --names HPU,GPU --format markdown
  Compare the fastest provider of each, against its datasheet:
    tokenroof compare a.jsonl b.jsonl --provider best --peak a=2TB/s --peak b=900GB/s,240TOP/s
  Draw bars, curves and rooflines:
    tokenroof compare hpu.jsonl gpu.jsonl --html devices.html
  Fail a CI job on a regression:
    tokenroof compare before.jsonl after.jsonl --fail-slower 10%";

/// Sets benchmark results side by side, with speed-ups and what explains them.
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Results from `bench -o` or xpu-perf, a folder of them, or a Markdown comparison table
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,

    #[arg(long, value_enum, default_value_t, ignore_case = true)]
    format: Format,

    #[command(flatten)]
    page: Page,

    /// Names for the devices, in the order of the files; an empty one keeps its default
    #[arg(long, value_name = "NAME,...", value_delimiter = ',')]
    names: Vec<String>,

    /// The provider that fills each device's column: a name, `A,B` for A where it has the case
    /// and B elsewhere, or `best` for the fastest. Repeat it for several [default: pair like ones]
    #[arg(long, value_name = "NAME", value_parser = choice)]
    provider: Vec<Choice>,

    /// The device, or a lone device's provider, that speed-ups are over [default: the first]
    #[arg(long, value_name = "NAME", conflicts_with = "fail_slower")]
    baseline: Option<String>,

    /// Datasheet limits in place of a device's measured ones: memory bandwidth, then the dense
    /// int8 peak if wanted, as in `GPU=900GB/s,240TOP/s`. Repeat it for each device
    #[arg(long, value_name = "DEVICE=LIMITS", value_parser = crate::values::peak)]
    peak: Vec<(String, Peak)>,

    /// Exit with 1 if a case of the first file is this much slower in a later one, beyond noise,
    /// or fails or is missing there
    #[arg(long, value_name = "PERCENT", value_parser = crate::values::share)]
    fail_slower: Option<f64>,
}

#[derive(Clone, Copy, Default, ValueEnum)]
enum Format {
    #[default]
    Text,
    #[value(alias = "md")]
    Markdown,
    Csv,
    Json,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let page = args.page.claim(&args.files)?;
    let runs = read::read_all(&args.files)?;
    runs.iter()
        .flat_map(|run| &run.warnings)
        .for_each(console::warn);
    let options = Options {
        names: args.names,
        baseline: args.baseline,
        choices: args.provider,
        peaks: args.peak,
        fail_slower: args.fail_slower,
    };
    let comparison = compare::compare(&runs, &options).map_err(|error| match error {
        CompareError::TooManyDevices | CompareError::TooManyProviders => anyhow::Error::new(error),
        _ => WrongCall(error.to_string()).into(),
    })?;

    page.write(|| html::devices(&comparison, "compare"))?;
    let output = match args.format {
        Format::Text => view::text(&comparison).into_bytes(),
        Format::Markdown => view::markdown(&comparison).into_bytes(),
        Format::Csv => view::csv(&comparison)?,
        Format::Json => view::json(&comparison).into_bytes(),
    };
    let mut stdout = io::stdout().lock();
    let written = stdout.write_all(&output).and_then(|()| stdout.flush());
    for remark in view::remarks(&comparison) {
        match remark {
            Remark::Note(text) => console::note(text),
            Remark::Warning(text) => console::warn(text),
            Remark::Error(text) => console::error(text),
        }
    }
    // Before the write's own result, so that `| head` cannot turn a regression into success.
    if comparison.gate.is_some_and(|gate| !gate.passed()) {
        return Ok(ExitCode::FAILURE);
    }
    written.context("cannot write the comparison")?;
    Ok(ExitCode::SUCCESS)
}

fn choice(text: &str) -> Result<Choice, String> {
    let names: Vec<_> = text.split(',').map(|name| name.trim().to_owned()).collect();
    if names.iter().any(String::is_empty) {
        return Err("give a provider's name, such as `eager`, or `best`".into());
    }
    Ok(Choice::Providers(names))
}
