//! `tokenroof inspect`.

use std::ffi::OsString;
use std::process::ExitCode;

use tokenroof_api::inspect::{Inspected, Options, inspect};
use tokenroof_llama::kv_type::KvTypes;
use tokenroof_report::inspect as view;

use crate::flags::{Page, TextOrJson};
use crate::{console, dump, values};

/// llama.cpp refuses more.
const MAX_SLOTS: u64 = 256;

const EXAMPLES: &str = "\
Examples:
  See whether a model will fit, before downloading it:
    tokenroof inspect hf:HuggingFaceTB/SmolLM2-135M-Instruct --context 8192
  Its speed limit on a GPU with 1 TB/s, with a quantised KV cache:
    tokenroof inspect model.gguf --context 32k --kv-type q8_0 --bandwidth 1TB/s
  Its cache with llama-server's default slots:
    tokenroof inspect model.gguf --context 32k --parallel 4 --kv-unified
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

    /// Tokens in the KV cache, of all slots together, such as 8192 or 32k [default: as the model was trained]
    #[arg(long, short = 'c', value_name = "N", value_parser = values::context)]
    context: Option<u64>,

    /// How the KV cache is stored: f16, q8_0, q4_0 and so on, or KEYS,VALUES
    #[arg(long, value_name = "TYPE", default_value_t)]
    kv_type: KvTypes,

    /// Slots, which divide the context and each keep a state [default: 1]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..=MAX_SLOTS))]
    parallel: Option<u64>,

    /// Let the slots share one cache, as llama-server's four default slots do
    #[arg(long)]
    kv_unified: bool,

    /// Tokens in a micro-batch, which a sliding window's cache also holds [default: 512]
    #[arg(long, value_name = "N", value_parser = values::context)]
    ubatch_size: Option<u64>,

    /// Keep the whole context in layers with a sliding window
    #[arg(long)]
    swa_full: bool,

    /// Memory bandwidth for the ceiling, such as 273GB/s [default: measured here]
    #[arg(long, visible_alias = "memory-speed", value_name = "RATE", value_parser = values::rate)]
    bandwidth: Option<f64>,

    /// List the metadata keys instead, with long values shortened
    #[arg(long)]
    metadata: bool,

    /// Look for overlaps, gaps, misalignment, duplicates, missing shards and missing data
    /// instead; exit with 1 if there are any
    #[arg(long)]
    check: bool,

    /// What to print. JSON is one object with everything, all keys and tensors included
    #[arg(long, value_enum, default_value_t = TextOrJson::Text, ignore_case = true)]
    format: TextOrJson,

    #[command(flatten)]
    page: Page,
}

pub fn run(args: &Args) -> anyhow::Result<ExitCode> {
    let as_json = args.format == TextOrJson::Json;
    let shows_figures = as_json || !(args.check || args.metadata);
    let answer = inspect(&Options {
        model: args.model.clone(),
        context: args.context,
        kv_types: args.kv_type,
        slots: args.parallel,
        unified: args.kv_unified,
        micro_batch: args.ubatch_size,
        swa_full: args.swa_full,
        bandwidth: args.bandwidth,
        skips_ceiling: !shows_figures,
        whole_metadata: as_json || args.metadata,
        checks: args.check,
        html: args.page.html.clone(),
    })?;
    let problems = answer.data.problems();
    let status = console::print_verdict(args.check && !problems.is_empty(), |out| {
        Ok(match &answer.data {
            Inspected::Read(read) if as_json => view::write_json(&read.0, &read.1, out),
            Inspected::Read(read) => {
                let (model, inspection) = &**read;
                let sections = [
                    shows_figures.then(|| view::text(model, inspection)),
                    args.metadata.then(|| view::metadata_text(model)),
                    args.check.then(|| view::check_text(Some(model), problems)),
                ];
                let sections: Vec<_> = sections.into_iter().flatten().collect();
                out.write_all(sections.join("\n").as_bytes())
            }
            Inspected::Unreadable(_) if as_json => view::write_problems_json(problems, out),
            Inspected::Unreadable(_) => out.write_all(view::check_text(None, problems).as_bytes()),
        }?)
    });
    answer.warnings.iter().for_each(console::warn);
    status
}
