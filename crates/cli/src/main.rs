use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};
use tokenroof::{bench, compare, completions, console, devices, diff, dump, inspect};
use tokenroof_bench::backend::ggml;

const EXAMPLES: &str = "\
Examples:
  See what a model needs, and how fast it can be:
    tokenroof inspect model.gguf --context 8192
  Time the standard operators on this machine:
    tokenroof bench
  Read about one command:
    tokenroof inspect --help";

/// Shows where an LLM's time and bytes go: in the model file and on the hardware.
#[derive(Parser)]
#[command(version, arg_required_else_help = true, after_help = EXAMPLES)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    #[command(after_help = dump::examples("tokenroof dump"))]
    Dump(dump::Args),
    Inspect(inspect::Args),
    Diff(diff::Args),
    Compare(compare::Args),
    #[command(after_help = bench::EXAMPLES)]
    Bench(bench::Args),
    Devices(devices::Args),
    #[command(after_help = tokenroof::trace::EXAMPLES)]
    Trace(tokenroof::trace::Args),
    #[command(after_help = tokenroof::report::EXAMPLES)]
    Report(tokenroof::report::Args),
    Top(tokenroof::top::Args),
    Plan(tokenroof::plan::Args),
    #[command(after_help = tokenroof::run::EXAMPLES)]
    Run(tokenroof::run::Args),
    #[command(after_help = tokenroof::export::EXAMPLES)]
    Export(tokenroof::export::Args),
    Completions(completions::Args),
    #[command(name = ggml::WORKER_COMMAND, hide = true)]
    GgmlWorker,
}

fn main() -> ExitCode {
    tokenroof::signals::settle();
    console::finish(match Cli::parse().command {
        Command::Dump(args) => dump::run(&args),
        Command::Inspect(args) => inspect::run(&args),
        Command::Diff(args) => diff::run(&args),
        Command::Compare(args) => compare::run(args),
        Command::Bench(args) => bench::run(&args),
        Command::Devices(args) => devices::run(&args),
        Command::Trace(args) => tokenroof::trace::run(&args),
        Command::Report(args) => tokenroof::report::run(&args),
        Command::Top(args) => tokenroof::top::run(&args),
        Command::Plan(args) => tokenroof::plan::run(&args),
        Command::Run(args) => tokenroof::run::run(&args),
        Command::Export(args) => tokenroof::export::run(&args),
        Command::GgmlWorker => ggml::serve(std::io::stdout())
            .map(|()| ExitCode::SUCCESS)
            .map_err(Into::into),
        Command::Completions(args) => completions::run(&args, Cli::command()),
    })
}
