//! `tokenroof completions`.

use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::Context;
use clap_complete::Shell;

const EXAMPLES: &str = "\
Examples:
  For this Bash session:
    source <(tokenroof completions bash)
  For good, in Bash, in Zsh (with ~/.zfunc in fpath) and in fish:
    tokenroof completions bash > ~/.local/share/bash-completion/completions/tokenroof
    tokenroof completions zsh > ~/.zfunc/_tokenroof
    tokenroof completions fish > ~/.config/fish/completions/tokenroof.fish";

/// Prints a script with which a shell completes tokenroof's commands and options
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The shell that will run the script
    #[arg(ignore_case = true)]
    shell: Shell,
}

pub fn run(args: &Args, mut command: clap::Command) -> anyhow::Result<ExitCode> {
    // The generator panics if a write fails, as to a closed pipe.
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut command, "tokenroof", &mut script);
    io::stdout()
        .write_all(&script)
        .context("cannot write to stdout")?;
    Ok(ExitCode::SUCCESS)
}
