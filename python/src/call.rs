//! Runs long work without the interpreter, and gives its warnings and errors to Python.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use pyo3::prelude::*;
use tokenroof_api::{Answer, Warn, WrongCall};
use tokenroof_report::text::for_terminal;

pyo3::import_exception!(tokenroof._errors, Error);
pyo3::import_exception!(tokenroof._errors, UsageError);

const BETWEEN_LOOKS: Duration = Duration::from_millis(50);

/// Ctrl-C ends the wait at once. The work, on its own thread, is then told to give up through the flag.
pub(crate) fn aside<T: Send + 'static>(
    py: Python<'_>,
    work: impl FnOnce(Warn, &AtomicBool) -> anyhow::Result<Answer<T>> + Send + 'static,
) -> PyResult<T> {
    let is_abandoned = Arc::new(AtomicBool::new(false));
    let (flag, (sender, receiver)) = (Arc::clone(&is_abandoned), mpsc::channel());
    thread::Builder::new().spawn(move || {
        let mut warnings = Vec::new();
        let outcome = work(&mut |warning| warnings.push(warning), &flag);
        let _ = sender.send((warnings, outcome));
    })?;
    let wait = move || loop {
        match receiver.recv_timeout(BETWEEN_LOOKS) {
            Ok(done) => return Ok(done),
            Err(RecvTimeoutError::Timeout) => Python::attach(|py| py.check_signals())?,
            Err(RecvTimeoutError::Disconnected) => {
                return Err(Error::new_err(
                    "tokenroof met an error of its own; please report it",
                ));
            }
        }
    };
    let done = py.detach(wait);
    is_abandoned.store(true, Ordering::Relaxed);
    let (early, outcome) = done?;
    let warn = py.import("tokenroof._errors")?.getattr("warn")?;
    for warning in early
        .iter()
        .chain(outcome.iter().flat_map(|it| &it.warnings))
    {
        warn.call1((for_terminal(warning).to_string(),))?;
    }
    outcome.map(|answer| answer.data).map_err(|failure| {
        let message = for_terminal(&format!("{failure:#}")).to_string();
        match failure.is::<WrongCall>() {
            true => UsageError::new_err(message),
            false => Error::new_err(message),
        }
    })
}

/// The exception for options that the command would refuse.
pub(crate) fn refused(py: Python<'_>, refusal: &clap::Error) -> PyErr {
    let errors = py.import("tokenroof._errors");
    let error = errors.and_then(|it| it.call_method1("usage_error", (refusal.to_string(),)));
    error.map_or_else(|failure| failure, PyErr::from_value)
}
