//! `tokenroof devices`.

use std::io::{self, Write};
use std::process::ExitCode;

use serde_json::json;
use tokenroof_bench::backend::{Failure, cuda, torch};
use tokenroof_machine::host;
use tokenroof_report::table;

use crate::python;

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
    #[arg(long, value_enum, default_value_t = Format::Text, ignore_case = true)]
    format: Format,

    #[command(flatten)]
    python: python::Args,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    /// A table
    Text,
    /// An object a line
    Json,
}

pub fn run(args: &Args) -> anyhow::Result<ExitCode> {
    let mut kinds = vec![
        ("cpu".to_owned(), Ok(vec![host::cpu_name()])),
        ("cuda".to_owned(), cuda::list(&args.python.settings())),
    ];
    kinds.extend(torch::list(&args.python.settings()));
    let devices = kinds.into_iter().flat_map(each_device);
    let text = match args.format {
        Format::Text => {
            let row = |(backend, device): Device| match device {
                Ok(name) => vec![backend, "found".to_owned(), name],
                Err(why) => vec![backend, "missing".to_owned(), why.0],
            };
            let header = ["back end", "status", "device, or what it needs"].map(str::to_owned);
            table::render(&header, &devices.map(row).collect::<Vec<_>>(), header.len())
        }
        Format::Json => devices
            .map(|(backend, device)| match device {
                Ok(name) => json!({ "backend": backend, "found": true, "device": name }),
                Err(why) => json!({ "backend": backend, "found": false, "error": why.0 }),
            })
            .map(|line| format!("{line}\n"))
            .collect(),
    };
    io::stdout().write_all(text.as_bytes())?;
    Ok(ExitCode::SUCCESS)
}

/// What `--backend` takes, and the device's name or why there is none.
type Device = (String, Result<String, Failure>);

fn each_device((kind, names): (String, Result<Vec<String>, Failure>)) -> Vec<Device> {
    match names.as_deref() {
        Err(why) => vec![(kind, Err(why.clone()))],
        Ok([only]) => vec![(kind, Ok(only.clone()))],
        Ok(names) => (0..)
            .zip(names)
            .map(|(at, name)| (format!("{kind}:{at}"), Ok(name.clone())))
            .collect(),
    }
}
