//! `tokenroof diff`, for two models or two traces.

mod models;
mod traces;

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::ValueEnum;
use tokenroof_api::traces::{is_model_address, is_trace_file};
use tokenroof_model::Reader;

use crate::console::WrongCall;
use crate::flags::Page;

const EXAMPLES: &str = "\
Examples:
  See why one run is slower than another:
    tokenroof diff before.trace after.trace
  The same, with the noise measured from repeated runs:
    tokenroof diff a1.trace b1.trace --also-a a2.trace --also-b b2.trace
  See which tensors a quantisation changed:
    tokenroof diff model-f16.gguf model-q4_k_m.gguf
  See whether a model has changed on Hugging Face since it was downloaded:
    tokenroof diff model.gguf hf:OWNER/REPO/model.gguf --format json";

/// Says why one traced run is slower than another, or in what two models differ
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// A trace, or a model from any source that `inspect` takes
    a: PathBuf,
    /// Another of the same kind
    b: PathBuf,

    /// What to print
    #[arg(long, value_enum, default_value_t = Format::Text, ignore_case = true)]
    format: Format,

    #[command(flatten)]
    page: Page,

    #[command(flatten, next_help_heading = "For traces")]
    traces: traces::Args,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Format {
    Text,
    Json,
}

pub fn run(args: &Args) -> anyhow::Result<ExitCode> {
    let paths = [&args.a, &args.b];
    let page = args
        .page
        .claim(paths.into_iter().chain(args.traces.inputs()))?;
    let trace = paths.into_iter().find(|path| is_trace_file(path));
    let model = paths.into_iter().find(|path| is_model(path));
    match (trace, model) {
        (Some(trace), Some(model)) => {
            // A URL may hold a password.
            let model = if is_model_address(model) {
                Path::new("the other")
            } else {
                model
            };
            let (trace, model) = (trace.display(), model.display());
            let message = format!("{trace} is a trace and {model} a model; give two of one kind");
            Err(WrongCall(message).into())
        }
        (None, Some(_)) if args.traces.any_given() => {
            let message = "--also-a, --also-b, --drift, --all and --model are for traces only";
            Err(WrongCall(message.to_owned()).into())
        }
        // Pipes cannot be looked into, so there an option for traces decides.
        (None, _) if !args.traces.any_given() => models::run(args, page),
        _ => traces::run(args, page),
    }
}

fn is_model(path: &Path) -> bool {
    is_model_address(path)
        || path.is_file() && !is_trace_file(path) && Reader::new().open(path).is_ok()
}
