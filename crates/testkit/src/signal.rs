//! Signals for the processes that a test started.

use std::fmt::Display;
use std::process::Command;

/// `signal` is a number, or a name such as `TERM`. Gives whether it was sent.
#[must_use]
pub fn kill(signal: impl Display, pid: u32, whole_group: bool) -> bool {
    let sign = if whole_group { "-" } else { "" };
    let script = format!("kill -{signal} -- {sign}{pid}");
    let sent = Command::new("bash").args(["-c", &script]).output();
    sent.is_ok_and(|output| output.status.success())
}
