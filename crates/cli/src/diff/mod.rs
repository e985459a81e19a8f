//! `tokenroof diff`, for two models or two traces.

mod models;

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::ValueEnum;

use crate::console::WrongCall;
use crate::page::Page;

/// More than any trace's signature.
const START_BYTES: u64 = 64;

const EXAMPLES: &str = "\
Examples:
  See which tensors a quantisation changed:
    tokenroof diff model-f16.gguf model-q4_k_m.gguf
  See whether a model has changed on Hugging Face since it was downloaded:
    tokenroof diff model.gguf hf:OWNER/REPO/model.gguf --format json";

/// Shows the tensors and the metadata in which two models differ
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// A model, from any source that `inspect` takes
    a: PathBuf,
    /// Another of the same kind
    b: PathBuf,

    /// What to print
    #[arg(long, value_enum, default_value_t = Format::Text, ignore_case = true)]
    format: Format,

    #[command(flatten)]
    page: Page,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Format {
    Text,
    Json,
}

pub fn run(args: &Args) -> anyhow::Result<ExitCode> {
    args.page.check()?;
    match [&args.a, &args.b].map(|path| is_trace(path)) {
        [false, false] => models::run(args),
        [a_is_trace, _] => {
            let trace = if a_is_trace { &args.a } else { &args.b };
            Err(WrongCall(format!("{} is a trace; give two models", trace.display())).into())
        }
    }
}

/// Only a plain file can be looked into without using it up.
fn is_trace(path: &Path) -> bool {
    let mut start = Vec::new();
    let mut read = || File::open(path)?.take(START_BYTES).read_to_end(&mut start);
    path.is_file() && read().is_ok() && tokenroof_trace::is_trace(&start)
}
