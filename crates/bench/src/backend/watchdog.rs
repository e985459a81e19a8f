//! Stops a worker that gives no answer.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::Duration;

/// Lets an answer be read after Ctrl-Z has used up the timeout.
const SECOND_WAIT: Duration = Duration::from_millis(250);

/// Runs `talk`, and calls `stop`, which must end it, if it outlasts `timeout`. Then it gives `None`.
pub(super) fn within<T>(
    timeout: Duration,
    stop: impl FnOnce() + Send,
    talk: impl FnOnce() -> T,
) -> Option<T> {
    thread::scope(|scope| {
        let (done, waiting) = mpsc::channel::<()>();
        let watchdog = scope.spawn(move || {
            let runs_out = |wait| waiting.recv_timeout(wait) == Err(RecvTimeoutError::Timeout);
            (runs_out(timeout) && runs_out(SECOND_WAIT)).then(stop)
        });
        let outcome = talk();
        drop(done);
        matches!(watchdog.join(), Ok(None)).then_some(outcome)
    })
}
