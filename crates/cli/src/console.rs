//! What every command says on stdout and stderr, and how it ends.

use std::fmt::Display;
use std::io::{self, Write};
use std::process::ExitCode;

use tokenroof_api::WrongCall;
use tokenroof_api::output::{self, Sink};
use tokenroof_report::text::for_terminal;

pub fn print(fill: impl FnOnce(Sink) -> anyhow::Result<()>) -> anyhow::Result<()> {
    output::buffered(io::stdout(), fill)
}

/// Prints a result whose status is 1 if it `failed`. A closed pipe does not make that a success.
pub fn print_verdict(
    failed: bool,
    fill: impl FnOnce(Sink) -> anyhow::Result<()>,
) -> anyhow::Result<ExitCode> {
    match print(fill) {
        Err(failure) if !is_closed_pipe(&failure) => Err(failure.context("cannot write to stdout")),
        _ => Ok(ExitCode::from(u8::from(failed))),
    }
}

fn is_closed_pipe(failure: &anyhow::Error) -> bool {
    let mut causes = failure
        .chain()
        .filter_map(|cause| cause.downcast_ref::<io::Error>());
    causes.any(has_no_reader)
}

pub(crate) fn has_no_reader(error: &io::Error) -> bool {
    const ERROR_PIPE_NOT_CONNECTED: i32 = 233;
    error.kind() == io::ErrorKind::BrokenPipe
        || cfg!(windows) && error.raw_os_error() == Some(ERROR_PIPE_NOT_CONNECTED)
}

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

/// Reports a command's error, if any, and gives the exit status. A closed pipe ends quietly, and a
/// wrong call exits with 2, as those do that the argument parser finds.
pub fn finish(outcome: anyhow::Result<ExitCode>) -> ExitCode {
    outcome.unwrap_or_else(|failure| {
        if is_closed_pipe(&failure) {
            return ExitCode::SUCCESS;
        }
        error(format_args!("{failure:#}"));
        ExitCode::from(if failure.is::<WrongCall>() { 2 } else { 1 })
    })
}
