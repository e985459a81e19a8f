//! Which steps have their nodes timed, where that costs too much to do in all.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering};

use super::settings;
use crate::pager;
use crate::records::{Step, Timer};
use crate::spool::NO_TIMER;

/// After the first few, samples take at most one part in this many of the time.
const SHARE: u64 = 200;
/// A kind's first step may compile its kernels, so its second is sampled too.
const FIRST_SAMPLES: u32 = 2;
/// Generous guesses at what a timestamp costs, and the waits around a part.
const STAMP_NS: u64 = 5_000;
const PART_NS: u64 = 50_000;
/// A host whose graphs are all unlike must not grow the table without end.
const MOST_KINDS: usize = 4096;

/// False until the CPU has announced a node, which it never does if it was linked with `-Bsymbolic-functions`.
pub(super) static HAS_NODE_HOOK: AtomicBool = AtomicBool::new(false);

pub(super) fn is_needed(has_device: bool) -> bool {
    (has_device || !HAS_NODE_HOOK.load(Ordering::Relaxed))
        && pager::is_traced()
        && settings().is_some_and(|it| it.timer != NO_TIMER)
}

#[derive(Default)]
pub(super) struct Sampler {
    /// By kind, the samples so far and when the last ended.
    kinds: BTreeMap<u64, (u32, u64)>,
    /// When the last sample of any kind ended, and the pause that pays for it.
    last: (u64, u64),
}

impl Sampler {
    pub(super) fn is_due(&self, kind: u64, now_ns: u64) -> bool {
        let (last_ns, pause_ns) = self.last;
        match self.kinds.get(&kind) {
            // The kind that had the last turn lets the others go first.
            Some(&(samples, own_ns)) => {
                let pauses = if own_ns == last_ns { 2 } else { 1 };
                samples < FIRST_SAMPLES || now_ns >= last_ns + pauses * pause_ns
            }
            None => self.kinds.len() < MOST_KINDS,
        }
    }

    pub(super) fn note(&mut self, sample: &Step) {
        let (samples, own_ns) = self.kinds.entry(sample.kind).or_default();
        (*samples, *own_ns) = (samples.saturating_add(1), sample.end.time_ns);
        self.last = (sample.end.time_ns, SHARE * cost_ns(sample));
    }
}

/// At most. No cut can have cost more than the shortest segment took.
fn cost_ns(sample: &Step) -> u64 {
    let is_cut = sample
        .parts
        .iter()
        .any(|it| it.timer == Timer::Segments(()));
    let shortest_ns = sample.spans.iter().map(|span| span.duration_ns).min();
    let each_ns = shortest_ns.filter(|_| is_cut).unwrap_or(0).max(STAMP_NS);
    sample.spans.len() as u64 * each_ns + sample.parts.len() as u64 * PART_NS
}
