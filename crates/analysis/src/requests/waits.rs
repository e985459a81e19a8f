//! Tells the gaps between a reply's tokens that a reader notices, and what filled them.

use std::collections::VecDeque;

use serde::Serialize;
use tokenroof_stats::percentile;

/// A stall lasts this long, and this many times the usual gap.
const LEAST_STALL_NS: u64 = 250_000_000;
const STALL_FACTOR: u64 = 5;
const USUAL_OF: usize = 9;
/// Less than this is a library being paged in.
const NOTABLE_DISK_BYTES: u64 = 10_000_000;

/// Some replies got no token for a while.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Stall {
    pub time_ns: u64,
    pub duration_ns: u64,
    /// The gap that they had before, if they had one.
    pub usual_ns: Option<u64>,
    pub replies: u32,
    pub cause: StallCause,
    /// Those of other requests that were computed meanwhile.
    pub prompt_tokens: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum StallCause {
    Pause,
    /// The server was not in a step: it saved or restored a prompt, or sampled.
    BetweenSteps,
    Prompt,
    Drafting,
    Disk,
    SlowStep,
}

/// Running totals of what a process has done. Two of them give what filled a gap.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Work {
    pub(super) prompt_tokens: u64,
    pub(super) in_steps_ns: u64,
    pub(super) drafting_ns: u64,
    pub(super) disk_bytes: u64,
    pub(super) pauses: u64,
}

impl Work {
    pub(super) fn since(self, then: Self) -> Self {
        Self {
            prompt_tokens: self.prompt_tokens - then.prompt_tokens,
            in_steps_ns: self.in_steps_ns - then.in_steps_ns,
            drafting_ns: self.drafting_ns - then.drafting_ns,
            disk_bytes: self.disk_bytes - then.disk_bytes,
            pauses: self.pauses - then.pauses,
        }
    }
}

/// The latest gaps that no prompt fell into.
#[derive(Clone, Default)]
pub(super) struct Gaps(VecDeque<u64>);

impl Gaps {
    /// Takes a gap that `replies` had, and the work in it.
    pub(super) fn add(
        &mut self,
        from_ns: u64,
        duration_ns: u64,
        replies: u32,
        work: Work,
    ) -> Option<Stall> {
        let usual_ns = percentile(&mut Vec::from(self.0.clone()), 50);
        if work.prompt_tokens == 0 {
            self.0.truncate(USUAL_OF - 1);
            self.0.push_front(duration_ns);
        }
        let stands_out = match usual_ns {
            Some(usual_ns) => duration_ns / STALL_FACTOR >= usual_ns,
            None => {
                work.pauses > 0 || work.prompt_tokens >= STALL_FACTOR.pow(2) * u64::from(replies)
            }
        };
        let cause = match work {
            Work { pauses: 1.., .. } => StallCause::Pause,
            _ if work.in_steps_ns < duration_ns / 2 => StallCause::BetweenSteps,
            Work {
                prompt_tokens: 1.., ..
            } => StallCause::Prompt,
            _ if work.drafting_ns > duration_ns / 2 => StallCause::Drafting,
            Work {
                disk_bytes: NOTABLE_DISK_BYTES..,
                ..
            } => StallCause::Disk,
            _ => StallCause::SlowStep,
        };
        (stands_out && duration_ns >= LEAST_STALL_NS).then_some(Stall {
            time_ns: from_ns,
            duration_ns,
            usual_ns,
            replies,
            cause,
            prompt_tokens: work.prompt_tokens,
        })
    }
}
