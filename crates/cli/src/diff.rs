//! `tokenroof diff`, for two models or two traces.

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use tokenroof_api::Period;
use tokenroof_api::diff::{Compared, Options, diff};
use tokenroof_report::{document, model_diff, run_diff};

use crate::console;
use crate::flags::{ForkModel, Page, WindowArgs};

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
    #[arg(long, value_enum, default_value_t = View::Text, ignore_case = true)]
    format: View,

    #[command(flatten)]
    page: Page,

    #[command(flatten, next_help_heading = "For traces")]
    traces: TraceArgs,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum View {
    Text,
    Json,
    /// For traces only
    #[value(alias = "md")]
    Markdown,
}

#[derive(clap::Args)]
struct TraceArgs {
    /// Exit with 1 if B's tokens, or one of its kernels, are this much slower, beyond noise
    #[arg(long, value_name = "PERCENT", value_parser = crate::values::share)]
    fail_slower: Option<f64>,
    /// Another run of A's command. With one on each side, noise is measured; repeatable
    #[arg(long, value_name = "TRACE")]
    also_a: Vec<PathBuf>,

    /// Another run of B's command; repeatable
    #[arg(long, value_name = "TRACE")]
    also_b: Vec<PathBuf>,

    /// How much two runs of one command may differ on this machine [default: 25%]
    #[arg(long, value_name = "PERCENT", value_parser = crate::values::share)]
    drift: Option<f64>,

    /// Show every operator, component, back end and layer, for each phase
    #[arg(long)]
    all: bool,

    #[command(flatten)]
    window: WindowArgs,

    /// Where B's window begins, if that differs. A trace can then be compared with itself
    #[arg(long, value_name = "TIME", value_parser = crate::values::duration)]
    from_b: Option<Duration>,

    /// Where B's window ends, if that differs
    #[arg(long, value_name = "TIME", value_parser = crate::values::duration)]
    to_b: Option<Duration>,

    #[command(flatten)]
    fork: ForkModel,
}

pub fn run(args: &Args) -> anyhow::Result<ExitCode> {
    let traces = &args.traces;
    let own = Period {
        from: traces.from_b,
        to: traces.to_b,
        last: None,
    };
    let (of_a, has_own) = (traces.window.period(), own.from.or(own.to).is_some());
    let options = Options {
        sides: [args.a.clone(), args.b.clone()],
        repeats: [traces.also_a.clone(), traces.also_b.clone()],
        drift: traces.drift,
        periods: [of_a, if has_own { own } else { of_a }],
        model: traces.fork.model.clone(),
        expects_traces: traces.all || traces.fail_slower.is_some() || args.format == View::Markdown,
        html: args.page.html.clone(),
    };
    let answer = diff(&options, &mut console::warn)?;
    let slowdowns = match (&answer.data, traces.fail_slower) {
        (Compared::Traces(runs), Some(allowed)) => run_diff::failures(runs, allowed),
        _ => Vec::new(),
    };
    let status = console::print_verdict(!slowdowns.is_empty(), |out| {
        Ok(match (&answer.data, args.format) {
            (Compared::Traces(runs), View::Text) => {
                out.write_all(run_diff::text(runs, traces.all).as_bytes())
            }
            (Compared::Traces(runs), View::Json) => document::write(run_diff::document(runs), out),
            (Compared::Traces(runs), View::Markdown) => {
                out.write_all(run_diff::markdown(runs, traces.all).as_bytes())
            }
            (Compared::Models(models), View::Text | View::Markdown) => {
                out.write_all(model_diff::text(&models.difference()).as_bytes())
            }
            (Compared::Models(models), View::Json) => {
                model_diff::write_json(&models.difference(), out)
            }
        }?)
    });
    answer.warnings.iter().for_each(console::warn);
    if let (Compared::Traces(runs), Some(allowed), []) =
        (&answer.data, traces.fail_slower, &slowdowns[..])
    {
        run_diff::doubts(runs, allowed)
            .iter()
            .for_each(console::warn);
    }
    slowdowns.iter().for_each(console::error);
    status
}
