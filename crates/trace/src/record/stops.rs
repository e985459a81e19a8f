//! Moments at which the command was stopped, as by Ctrl-Z. Its clock runs on meanwhile.

use std::fs;

use super::{POLL, signals, system};

/// Longer than a continued process waits for its turn to run.
const MARGIN_NS: u64 = 100_000_000;

pub(crate) struct Sighting {
    /// By the probe's clock.
    pub(crate) time_ns: u64,
    /// `None` for the whole process group.
    pub(crate) pid: Option<u32>,
}

pub(super) struct Lookout {
    last_look_ns: u64,
}

impl Lookout {
    pub(super) fn new() -> Self {
        Self {
            last_look_ns: system::now_ns(),
        }
    }

    pub(super) fn look(&mut self, pids: impl Iterator<Item = u32>) -> Vec<Sighting> {
        let now_ns = system::now_ns();
        let due_ns = std::mem::replace(&mut self.last_look_ns, now_ns) + POLL.as_nanos() as u64;
        // Ctrl-Z stops this process too, which then knows it only by being continued, and late.
        let own = signals::take_continued_ns().map(|time_ns| time_ns - MARGIN_NS);
        let own = own.filter(|&time_ns| time_ns > due_ns);
        let own = own.map(|time_ns| Sighting { time_ns, pid: None });
        let stopped = pids.filter(|&pid| is_stopped(pid));
        let others = stopped.map(|pid| Sighting {
            time_ns: now_ns,
            pid: Some(pid),
        });
        own.into_iter().chain(others).collect()
    }
}

fn is_stopped(pid: u32) -> bool {
    let line = fs::read_to_string(format!("/proc/{pid}/stat")).unwrap_or_default();
    let state = line.rsplit_once(") ");
    state.is_some_and(|(_, state)| state.starts_with('T'))
}
