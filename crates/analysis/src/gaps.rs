//! Tells the time that generation spends between steps from the time that a program waits for work.

use std::collections::HashMap;

use tokenroof_trace::{Phase, Step};

#[derive(Clone, Default)]
pub(crate) struct Gaps {
    pub(crate) idle_ns: u64,
    /// When each process's latest step ended. A draft model's steps fill the main one's gaps.
    ends: HashMap<u32, u64>,
    latest: HashMap<u32, Latest>,
}

/// A context's latest step.
#[derive(Clone, Default)]
struct Latest {
    generated: bool,
    /// The last position of each of its sequences.
    positions: HashMap<u32, u32>,
}

impl Gaps {
    /// The time since the process's last step, if `step` carries on a generation.
    pub(crate) fn before(&mut self, step: &Step, process: u32) -> Option<u64> {
        let latest = self.latest.entry(step.context).or_default();
        let generates = matches!(step.phase, Phase::Generate | Phase::Mixed);
        let follows = step.batch.is_empty()
            || step.batch.iter().any(|token| {
                let last = latest.positions.get(&token.sequence);
                last.is_some_and(|&last| last.checked_add(1) == Some(token.position))
            });
        let carries_on = generates && latest.generated && follows;
        latest.generated = generates;
        latest.positions.clear();
        let positions = step.batch.iter().map(|it| (it.sequence, it.position));
        latest.positions.extend(positions);

        let end = self.ends.entry(process).or_insert(step.time_ns);
        let earliest_ns = *end + step.overhead_ns.unwrap_or(0);
        let gap_ns = step.time_ns.saturating_sub(earliest_ns);
        *end = step.end_ns().max(*end);
        if !carries_on {
            self.idle_ns = self.idle_ns.saturating_add(gap_ns);
        }
        carries_on.then_some(gap_ns)
    }
}
