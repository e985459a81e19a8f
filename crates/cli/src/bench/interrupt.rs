//! A last word when the user, a launcher or a scheduler stops the run.

use std::thread::JoinHandle;

use tokenroof_api::bench::Stop;

/// On a signal the thread says `message`, asks the run to stop, and ends the process as the signal
/// would have. It does so as soon as it is unparked, and also if a worker keeps the run waiting.
#[cfg(unix)]
pub(super) fn watch(message: String, stop: Stop) -> Option<JoinHandle<()>> {
    use signal_hook::consts::{SIGINT, SIGTERM};

    /// Lets a result that is being stored reach its file.
    const GRACE: std::time::Duration = std::time::Duration::from_millis(200);

    // Without the handler the signal still ends the run, only silently.
    let mut signals = signal_hook::iterator::Signals::new([SIGINT, SIGTERM]).ok()?;
    Some(std::thread::spawn(move || {
        if let Some(signal) = signals.forever().next() {
            stop.request();
            if std::io::IsTerminal::is_terminal(&std::io::stderr()) {
                // Below the bar.
                crate::console::note("");
            }
            crate::console::error(message);
            std::thread::park_timeout(GRACE);
            let _ = signal_hook::low_level::emulate_default_handler(signal);
        }
    }))
}

#[cfg(not(unix))]
pub(super) fn watch(_: String, _: Stop) -> Option<JoinHandle<()>> {
    None
}
