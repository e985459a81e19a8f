//! `tokenroof compare`.

use std::path::PathBuf;
use std::process::ExitCode;

use clap::ValueEnum;
use tokenroof_api::compare::{Options, compare};
use tokenroof_report::compare::{self as view, Remark};
use tokenroof_report::document;
use tokenroof_results::compare::{self, Choice, Peak};

use crate::console;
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
    format: View,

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
enum View {
    #[default]
    Text,
    #[value(alias = "md")]
    Markdown,
    /// The Markdown without its summary, in just the layout of the published table
    Published,
    Csv,
    Json,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let options = Options {
        files: args.files,
        comparing: compare::Options {
            names: args.names,
            baseline: args.baseline,
            choices: args.provider,
            peaks: args.peak,
            fail_slower: args.fail_slower,
        },
        html: args.page.html,
    };
    let answer = compare(&options, &mut console::warn)?;
    let comparison = &answer.data;
    let failed = comparison.gate.as_ref().is_some_and(|gate| !gate.passed());
    let status = console::print_verdict(failed, |out| {
        Ok(match args.format {
            View::Text => out.write_all(view::text(comparison).as_bytes()),
            View::Markdown => out.write_all(view::markdown(comparison).as_bytes()),
            View::Published => out.write_all(view::published(comparison).as_bytes()),
            View::Csv => view::write_csv(comparison, out),
            View::Json => document::write(view::document(comparison), out),
        }?)
    });
    answer.warnings.iter().for_each(console::warn);
    for remark in view::verdict(comparison) {
        match remark {
            Remark::Note(text) => console::note(text),
            Remark::Warning(text) => console::warn(text),
            Remark::Error(text) => console::error(text),
        }
    }
    status
}

fn choice(text: &str) -> Result<Choice, String> {
    let names: Vec<_> = text.split(',').map(|name| name.trim().to_owned()).collect();
    if names.iter().any(String::is_empty) {
        return Err("give a provider's name, such as `eager`, or `best`".into());
    }
    Ok(Choice::Providers(names))
}
