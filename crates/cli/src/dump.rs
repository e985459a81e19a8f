//! `tokenroof dump`, which is also the `llama-gguf-dump` binary.

use std::ffi::OsString;
use std::io::{self, IsTerminal};
use std::process::ExitCode;

use anyhow::Context;
use clap::ValueEnum;
use tokenroof_api::dump::{Options, dump};
use tokenroof_report::dump::{self as view, CsvStyle};

use crate::console;

pub const MODEL_HELP: &str = "A GGUF or safetensors model: a file, a folder, - for standard input, \
    a URL, hf:OWNER/REPO[/FILE][@REVISION] or ollama:NAME[:TAG]. Only headers are read";

/// Lists a model's tensors as CSV: offset, size, layer, component and shape.
#[derive(clap::Args)]
pub struct Args {
    #[arg(help = MODEL_HELP, value_hint = clap::ValueHint::AnyPath)]
    model: OsString,
    /// Append the columns type, shard, expert and file
    #[arg(long)]
    wide: bool,
    /// Give each expert of a packed tensor its own row, offset and size
    #[arg(long)]
    experts: bool,
    /// List every shard of a split model, given any one of them (implies --wide)
    #[arg(long)]
    all_shards: bool,
    /// How to print the rows
    #[arg(long, value_enum, default_value_t = Format::Csv, ignore_case = true)]
    format: Format,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Format {
    Csv,
    Json,
}

/// The end of `--help`, with the command spelled as `program`.
pub fn examples(program: &str) -> String {
    format!(
        "\
Rows go to stdout, with these columns; a summary and warnings go to stderr.
  tensor_name,file_offset,size_bytes,layer_id,component_type,n_dims,dim0,dim1,dim2,dim3

Examples:
  # Save the table
  {program} model.gguf > structure.csv
  # The ten largest tensors
  {program} model.gguf | sort -t, -k3 -n -r | head
  # Where each expert lies, in every file of a split model
  {program} --experts --all-shards model-00001-of-00003.gguf
  # A model on Hugging Face, without downloading it
  {program} hf:HuggingFaceTB/SmolLM2-135M-Instruct"
    )
}

pub fn run(args: &Args) -> anyhow::Result<ExitCode> {
    let answer = dump(&Options {
        model: args.model.clone(),
        all_shards: args.all_shards,
        experts: args.experts,
        as_csv: args.format == Format::Csv,
    })?;
    let (listing, warnings) = (&answer.data, &answer.warnings);
    let out = io::stdout().lock();
    let written = match args.format {
        Format::Csv => {
            let style = CsvStyle {
                // An offset means nothing without its file.
                wide: args.wide || args.all_shards || listing.model.files().len() > 1,
                terminal: out.is_terminal(),
            };
            view::write_csv(listing, style, out)
        }
        Format::Json => view::write_json(listing, warnings, out),
    };
    // After the rows, which would scroll them away, and even if `head` took only the first few.
    view::summary(&listing.model).iter().for_each(console::note);
    warnings.iter().for_each(console::warn);
    written.context("cannot write the listing to stdout")?;
    Ok(ExitCode::SUCCESS)
}
