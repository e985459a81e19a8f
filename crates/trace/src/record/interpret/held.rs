//! Holds steps back for a moment, since what follows one settles its overhead and whether it was a
//! warm-up.

use std::collections::VecDeque;

use tokenroof_probe::records::Address;

use super::Output;
use crate::{Event, Phase, Step};

/// What settles a step follows it within microseconds, or not at all.
const MAX_HOLD_NS: u64 = 400_000_000;

struct HeldStep {
    step: Step,
    thread: Address,
    end_ns: u64,
    is_settled: bool,
}

#[derive(Default)]
pub(super) struct Held {
    steps: VecDeque<HeldStep>,
    /// Those that came when no step was held, and go with the next.
    events: Vec<Event>,
}

impl Held {
    pub(super) fn push(&mut self, mut step: Step, thread: Address, end_ns: u64) {
        step.events.append(&mut self.events);
        let is_settled = step.phase == Phase::Load;
        self.steps.push_back(HeldStep {
            step,
            thread,
            end_ns,
            is_settled,
        });
    }

    fn open(&mut self, thread: Address) -> impl DoubleEndedIterator<Item = &mut HeldStep> {
        self.steps
            .iter_mut()
            .filter(move |held| held.thread == thread && !held.is_settled)
    }

    /// The thread's steps so far, in order, which may still be changed.
    pub(super) fn steps(&mut self, thread: Address) -> impl DoubleEndedIterator<Item = &mut Step> {
        self.open(thread).map(|held| &mut held.step)
    }

    /// The newest events, which may still be changed.
    pub(super) fn events(&mut self) -> &mut Vec<Event> {
        let newest = self.steps.back_mut();
        newest.map_or(&mut self.events, |held| &mut held.step.events)
    }

    pub(super) fn settle(&mut self, thread: Address) {
        self.open(thread).for_each(|held| held.is_settled = true);
    }

    /// Writes steps up to the first that is neither settled nor old at `now_ns`.
    pub(super) fn release(&mut self, now_ns: u64, output: &mut Output) {
        let is_due = |held: &mut HeldStep| held.is_settled || held.end_ns + MAX_HOLD_NS < now_ns;
        while let Some(held) = self.steps.pop_front_if(is_due) {
            output.step(held.step);
        }
    }
}
