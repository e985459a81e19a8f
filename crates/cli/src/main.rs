use std::process::ExitCode;

use clap::Parser;
use tokenroof::console;

/// Shows where an LLM's time and bytes go: in the model file and on the hardware.
#[derive(Parser)]
#[command(version, arg_required_else_help = true)]
struct Cli {}

fn main() -> ExitCode {
    Cli::parse();
    console::finish(Ok(ExitCode::SUCCESS))
}
