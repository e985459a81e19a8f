//! `tokenroof devices`.

use std::process::ExitCode;

use tokenroof_api::devices::{Options, devices};
use tokenroof_report::devices as view;

use crate::{console, python};

const EXAMPLES: &str = "\
Examples:
  See what `bench --backend` can take here:
    tokenroof devices
  Look for the devices of another PyTorch:
    tokenroof devices --python .venv/bin/python --format json";

/// List the back ends that can run here, and why each other one cannot
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// What to print
    #[arg(long, value_enum, default_value_t = Printed::Text, ignore_case = true)]
    format: Printed,

    #[command(flatten)]
    python: python::Args,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Printed {
    /// A table
    Text,
    /// An object a line
    Json,
}

pub fn run(args: &Args) -> anyhow::Result<ExitCode> {
    let torch = args.python.settings();
    let found = devices(&Options { torch })?.data;
    let text = match args.format {
        Printed::Text => view::text(&found),
        Printed::Json => view::json_lines(&found),
    };
    console::print_verdict(false, |out| Ok(out.write_all(text.as_bytes())?))
}
