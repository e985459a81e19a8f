//! The flags of every command that starts the PyTorch worker.

use std::io::{self, Write};
use std::path::PathBuf;

use tokenroof_bench::backend::torch::Settings;

#[derive(clap::Args)]
#[group(id = "python_args")]
#[command(next_help_heading = "PyTorch")]
pub struct Args {
    /// The Python that has PyTorch, or its environment's folder [default: the active one]
    #[arg(long, value_name = "PATH")]
    python: Option<PathBuf>,

    /// Show what Python prints: warnings, tracebacks and a provider's own output
    #[arg(long)]
    show_worker: bool,
}

impl Args {
    pub fn settings(&self) -> Settings {
        Settings {
            python: self.python.clone(),
            echo: self.show_worker.then_some(echo),
            ..Settings::default()
        }
    }
}

fn echo(bytes: &[u8]) {
    // With stderr closed there is nobody left to tell.
    let _ = io::stderr().write_all(bytes);
}
