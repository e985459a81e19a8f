use std::process::ExitCode;

use clap::Parser;
use tokenroof::{console, dump};

const NAME: &str = "llama-gguf-dump";

#[derive(Parser)]
#[command(name = NAME, version, arg_required_else_help = true, after_help = dump::examples(NAME))]
struct Cli {
    #[command(flatten)]
    args: dump::Args,
}

fn main() -> ExitCode {
    tokenroof::signals::settle();
    console::finish(dump::run(&Cli::parse().args))
}
