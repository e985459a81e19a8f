//! `tokenroof inspect`.

use std::ffi::OsString;
use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::Context;
use clap::ValueEnum;
use tokenroof_analysis::model::{self as analysis, Bandwidth, KvTypes, Problem};
use tokenroof_bench::backend::host_limits;
use tokenroof_model::Reader;
use tokenroof_report::{html, inspect as view};

use crate::page::Page;
use crate::{console, dump};

const MAX_CONTEXT: u64 = 1 << 32;

const EXAMPLES: &str = "\
Examples:
  See whether a model will fit, before downloading it:
    tokenroof inspect hf:HuggingFaceTB/SmolLM2-135M-Instruct --context 8192
  Its speed limit on a GPU with 1 TB/s, with a quantised KV cache:
    tokenroof inspect model.gguf --context 32k --kv-type q8_0 --bandwidth 1TB/s
  Draw a map of the file:
    tokenroof inspect model.gguf --html model.html
  List the keys of a model that Ollama has pulled:
    tokenroof inspect ollama:llama3.2 --metadata
  Check that a download is whole:
    tokenroof inspect models/big-00001-of-00009.gguf --check";

/// Shows a model's parameters, sizes, KV cache and speed limit, from its header alone
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    #[arg(help = dump::MODEL_HELP, value_hint = clap::ValueHint::AnyPath)]
    model: OsString,

    /// Tokens in the KV cache, such as 8192 or 32k [default: as the model was trained]
    #[arg(long, short = 'c', value_name = "N", value_parser = context)]
    context: Option<u64>,

    /// How the KV cache is stored: f16, q8_0, q4_0 and so on, or KEYS,VALUES
    #[arg(long, value_name = "TYPE", default_value_t)]
    kv_type: KvTypes,

    /// Memory bandwidth for the ceiling, such as 273GB/s [default: measured here]
    #[arg(long, visible_alias = "memory-speed", value_name = "RATE", value_parser = bandwidth)]
    bandwidth: Option<f64>,

    /// List the metadata keys instead, with long values shortened
    #[arg(long)]
    metadata: bool,

    /// Look for overlaps, gaps, misalignment, duplicates, missing shards and missing data
    /// instead; exit with 1 if there are any
    #[arg(long)]
    check: bool,

    /// What to print
    #[arg(long, value_enum, default_value_t = Format::Text, ignore_case = true)]
    format: Format,

    #[command(flatten)]
    page: Page,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Format {
    /// Tables
    Text,
    /// One object with everything, all keys and tensors included
    Json,
}

pub fn run(args: &Args) -> anyhow::Result<ExitCode> {
    let page = args.page.claim([&args.model])?;
    let as_json = args.format == Format::Json;
    let reader = Reader::new().all_shards(true).checking(args.check);
    let model = match reader
        .whole_metadata(as_json || args.metadata)
        .open(&args.model)
    {
        Ok(model) => model,
        Err(error) => match Problem::from_error(&error).filter(|_| args.check) {
            Some(problem) => return report_unreadable(problem, as_json),
            None => return Err(error.into()),
        },
    };
    let shows_figures = as_json || !(args.check || args.metadata);
    let inspection = analysis::inspect(&model, args.context, args.kv_type, || {
        (shows_figures || args.page.is_wanted()).then(|| given_or_measured(args.bandwidth))?
    });
    page.write(|| html::model(&model, &inspection))?;

    let mut out = io::stdout().lock();
    let written = if as_json {
        view::write_json(&model, &inspection, out)
    } else {
        let sections = [
            shows_figures.then(|| view::text(&model, &inspection)),
            args.metadata.then(|| view::metadata_text(&model)),
            args.check
                .then(|| view::check_text(Some(&model), &inspection.problems)),
        ];
        let sections: Vec<_> = sections.into_iter().flatten().collect();
        out.write_all(sections.join("\n").as_bytes())
    };
    let failed = args.check && !inspection.problems.is_empty();
    // A failed check has said it all.
    if !failed {
        model.warnings().iter().for_each(console::warn);
    }
    finish(written, failed)
}

fn report_unreadable(problem: Problem, as_json: bool) -> anyhow::Result<ExitCode> {
    let mut out = io::stdout().lock();
    let written = if as_json {
        view::write_problems_json(&[problem], out)
    } else {
        out.write_all(view::check_text(None, &[problem]).as_bytes())
    };
    finish(written, true)
}

/// A closed pipe must not turn a failed check into a success.
fn finish(written: io::Result<()>, failed: bool) -> anyhow::Result<ExitCode> {
    let closed = written
        .as_ref()
        .is_err_and(|error| error.kind() == io::ErrorKind::BrokenPipe);
    if !closed {
        written.context("cannot write to stdout")?;
    }
    Ok(ExitCode::from(u8::from(failed)))
}

fn given_or_measured(given: Option<f64>) -> Option<Bandwidth> {
    let measure = || {
        let rate = host_limits::read_bandwidth();
        rate.map_err(|why| {
            console::warn(format_args!("no ceiling: {}, or give --bandwidth", why.0))
        })
        .ok()
    };
    Some(Bandwidth {
        bytes_per_second: given.or_else(measure)?,
        measured: given.is_none(),
    })
}

/// A number of tokens, where `k` is 1,024.
pub fn context(text: &str) -> Result<u64, String> {
    let text = text.trim().to_ascii_lowercase();
    let mut units = [("k", 1 << 10), ("m", 1 << 20)].into_iter();
    let scaled = units.find_map(|(suffix, unit)| Some((text.strip_suffix(suffix)?, unit)));
    let (digits, unit) = scaled.unwrap_or((&text, 1));
    match digits
        .parse::<u64>()
        .map(|number| number.saturating_mul(unit))
    {
        Ok(tokens @ 1..=MAX_CONTEXT) => Ok(tokens),
        _ => Err(format!(
            "give a number of tokens from 1 to {MAX_CONTEXT}, such as 8192 or 32k"
        )),
    }
}

/// Bytes a second. A number without a unit is in GB/s.
pub(crate) fn bandwidth(text: &str) -> Result<f64, String> {
    let text = text.trim();
    let size = text
        .strip_suffix("/s")
        .or(text.strip_suffix("/S"))
        .unwrap_or(text);
    let rate = match size.parse::<f64>() {
        Ok(gigabytes) => Some(gigabytes * 1e9),
        Err(_) => size
            .parse::<bytesize::ByteSize>()
            .ok()
            .map(|bytes| bytes.0 as f64),
    };
    rate.filter(|rate| (1.0..=1e17).contains(rate))
        .ok_or_else(|| "give a rate with its unit, such as 273GB/s or 3.35TB/s".to_owned())
}
