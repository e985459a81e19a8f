//! Asks one of the system's programs, which may hang with its device.

use std::io::Read;
use std::process::{Command, Stdio};
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

/// NVIDIA's driver takes some seconds to wake several idle cards.
const TIME_LIMIT: Duration = Duration::from_secs(5);
const MAX_BYTES: u64 = 1 << 20;

/// What it prints, whatever its exit status: one faulty device does not hide the others.
pub(crate) fn output(command: &mut Command) -> Option<String> {
    output_within(command, TIME_LIMIT)
}

fn output_within(command: &mut Command, limit: Duration) -> Option<String> {
    command.stdin(Stdio::null()).stderr(Stdio::null());
    let mut child = command.stdout(Stdio::piped()).spawn().ok()?;
    let mut pipe = child.stdout.take()?.take(MAX_BYTES);
    let (sender, receiver) = mpsc::channel();
    let _ = thread::Builder::new().spawn(move || {
        let mut bytes = Vec::new();
        sender.send(pipe.read_to_end(&mut bytes).map(|_| bytes))
    });
    let bytes = receiver.recv_timeout(limit);
    let _ = child.kill();
    // A process that is stuck in a driver outlasts even a kill.
    let _ = thread::Builder::new().spawn(move || child.wait());
    Some(String::from_utf8_lossy(&bytes.ok()?.ok()?).into_owned())
}

#[cfg(all(test, unix))]
mod tests {
    use super::*;

    #[test]
    fn a_program_that_hangs_or_is_absent_says_nothing() {
        let mut hanging = Command::new("sh");
        hanging.args(["-c", "echo early; exec sleep 60"]);
        assert_eq!(output_within(&mut hanging, Duration::from_millis(50)), None);
        assert_eq!(output(&mut Command::new("no-such-program")), None);
    }
}
