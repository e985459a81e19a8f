//! The two programs, which the binaries and the Python package start.

use std::ffi::OsString;
use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};
use tokenroof_bench::backend::ggml;

use crate::{
    bench, compare, completions, console, devices, diff, dump, export, inspect, plan, report, run,
    signals, top, trace,
};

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
    #[command(after_help = trace::EXAMPLES)]
    Trace(trace::Args),
    #[command(after_help = report::EXAMPLES)]
    Report(report::Args),
    Top(top::Args),
    Plan(plan::Args),
    #[command(after_help = run::EXAMPLES)]
    Run(run::Args),
    #[command(after_help = export::EXAMPLES)]
    Export(export::Args),
    Completions(completions::Args),
    #[command(name = ggml::WORKER_COMMAND, hide = true)]
    GgmlWorker,
}

/// `words` begin with the program's name.
pub fn tokenroof(words: impl IntoIterator<Item = OsString>) -> ExitCode {
    signals::settle();
    console::finish(match Cli::parse_from(words).command {
        Command::Dump(args) => dump::run(&args),
        Command::Inspect(args) => inspect::run(&args),
        Command::Diff(args) => diff::run(&args),
        Command::Compare(args) => compare::run(args),
        Command::Bench(args) => bench::run(&args),
        Command::Devices(args) => devices::run(&args),
        Command::Trace(args) => trace::run(&args),
        Command::Report(args) => report::run(&args),
        Command::Top(args) => top::run(&args),
        Command::Plan(args) => plan::run(&args),
        Command::Run(args) => run::run(&args),
        Command::Export(args) => export::run(&args),
        Command::GgmlWorker => ggml::serve(std::io::stdout())
            .map(|()| ExitCode::SUCCESS)
            .map_err(Into::into),
        Command::Completions(args) => completions::run(&args, Cli::command()),
    })
}

const DUMP_NAME: &str = "llama-gguf-dump";

#[derive(Parser)]
#[command(name = DUMP_NAME, version, arg_required_else_help = true, after_help = dump::examples(DUMP_NAME))]
struct DumpCli {
    #[command(flatten)]
    args: dump::Args,
}

pub fn llama_gguf_dump(words: impl IntoIterator<Item = OsString>) -> ExitCode {
    signals::settle();
    console::finish(dump::run(&DumpCli::parse_from(words).args))
}
