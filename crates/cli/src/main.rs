use std::process::ExitCode;

use clap::{Parser, Subcommand};
use tokenroof::{bench, compare, console, devices, dump};

/// Shows where an LLM's time and bytes go: in the model file and on the hardware.
#[derive(Parser)]
#[command(version, arg_required_else_help = true)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    #[command(after_help = dump::examples("tokenroof dump"))]
    Dump(dump::Args),
    Compare(compare::Args),
    #[command(after_help = bench::EXAMPLES)]
    Bench(bench::Args),
    Devices(devices::Args),
    #[command(after_help = tokenroof::report::EXAMPLES)]
    Report(tokenroof::report::Args),
}

fn main() -> ExitCode {
    console::finish(match Cli::parse().command {
        Command::Dump(args) => dump::run(&args),
        Command::Compare(args) => compare::run(args),
        Command::Bench(args) => bench::run(&args),
        Command::Devices(args) => devices::run(&args),
        Command::Report(args) => tokenroof::report::run(&args),
    })
}
