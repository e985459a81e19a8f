//! What every command says on stderr, and how it ends.

use std::fmt::Display;
use std::io::{self, Write};
use std::process::ExitCode;

use tokenroof_report::text::for_terminal;

/// A wrong call that the argument parser cannot see. It exits with 2, as the parser's own do.
#[derive(Debug)]
pub struct WrongCall(pub String);

impl Display for WrongCall {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str(&self.0)
    }
}

impl std::error::Error for WrongCall {}

/// Writes one line to stderr.
pub fn note(message: impl Display) {
    // With stderr closed there is nobody left to tell.
    let _ = writeln!(io::stderr(), "{}", for_terminal(&message.to_string()));
}

pub fn warn(message: impl Display) {
    note(format_args!("warning: {message}"));
}

pub fn error(message: impl Display) {
    note(format_args!("error: {message}"));
}

/// Reports a command's error, if any, and gives the exit status. A closed pipe ends quietly.
pub fn finish(outcome: anyhow::Result<ExitCode>) -> ExitCode {
    outcome.unwrap_or_else(|failure| {
        let mut causes = failure
            .chain()
            .filter_map(|cause| cause.downcast_ref::<io::Error>());
        if causes.any(|cause| cause.kind() == io::ErrorKind::BrokenPipe) {
            return ExitCode::SUCCESS;
        }
        error(format_args!("{failure:#}"));
        ExitCode::from(if failure.is::<WrongCall>() { 2 } else { 1 })
    })
}
