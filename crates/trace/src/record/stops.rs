//! Moments at which the command was stopped, as by Ctrl-Z. Its clock runs on meanwhile.

use std::fs;

use super::{POLL, signals, system};

/// Longer than a continued process waits for its turn to run.
const MARGIN_NS: u64 = 100_000_000;

pub(super) struct Lookout {
    last_look_ns: u64,
}

impl Lookout {
    pub(super) fn new() -> Self {
        Self {
            last_look_ns: system::now_ns(),
        }
    }

    /// A moment since the last look at which one of `pids` was stopped.
    pub(super) fn look(&mut self, mut pids: impl Iterator<Item = u32>) -> Option<u64> {
        let now_ns = system::now_ns();
        let due_ns = std::mem::replace(&mut self.last_look_ns, now_ns) + POLL.as_nanos() as u64;
        // Ctrl-Z stops this process too, which then knows it only by being continued, and late.
        let own = signals::take_continued_ns().map(|time_ns| time_ns - MARGIN_NS);
        (own.filter(|&time_ns| time_ns > due_ns)).or_else(|| pids.any(is_stopped).then_some(now_ns))
    }
}

fn is_stopped(pid: u32) -> bool {
    let line = fs::read_to_string(format!("/proc/{pid}/stat")).unwrap_or_default();
    (line.rsplit_once(") ")).is_some_and(|(_, state)| state.starts_with('T'))
}
