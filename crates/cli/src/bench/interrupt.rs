//! A last word when the user, a launcher or a scheduler stops the run.

/// Says `message`, then ends as the signal would have. Results are on disk as each case ends.
#[cfg(unix)]
pub(super) fn announce(message: String) {
    use signal_hook::consts::{SIGINT, SIGTERM};

    // Without the handler the signal still ends the run, only silently.
    let Ok(mut signals) = signal_hook::iterator::Signals::new([SIGINT, SIGTERM]) else {
        return;
    };
    std::thread::spawn(move || {
        if let Some(signal) = signals.forever().next() {
            if std::io::IsTerminal::is_terminal(&std::io::stderr()) {
                // Below the bar.
                crate::console::note("");
            }
            crate::console::error(message);
            let _ = signal_hook::low_level::emulate_default_handler(signal);
        }
    });
}

#[cfg(not(unix))]
pub(super) fn announce(_: String) {}
