//! Finds the steps whose time says nothing of the model: those that a pause or a stall fell into.

use std::collections::{HashMap, VecDeque};

use serde::Serialize;
use tokenroof_stats::percentile;
use tokenroof_trace::{Info, Phase, Step, Stop, Timing, Window};

use crate::gaps::Gaps;
use crate::serving::Tallies;

/// A step is set against the like ones among this many after it, and as many like ones before it.
const REACH: usize = 16;
const FEWEST_NEIGHBOURS: usize = 3;
const OUTLIER_FACTOR: u64 = 5;
/// Shorter delays are a machine's usual noise.
const LEAST_DELAY_NS: u64 = 200_000_000;
/// Without like steps to tell by, only a longer one is believed.
const LEAST_LONE_DELAY_NS: u64 = 1_000_000_000;
// What the slowest disk might take. Waiting for it is the model's own cost.
const NS_PER_DISK_BYTE: u64 = 50;
const NS_PER_MAJOR_FAULT: u64 = 10_000_000;
/// Attention costs about the same within this many positions, or within a factor of two.
const LIKE_POSITIONS: u32 = 512;

/// What no figure of time includes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct LeftOut {
    pub steps: u64,
    /// Theirs, with the delays.
    pub time_ns: u64,
    /// Whether the time to load and to reach the first token holds a delay too.
    pub start: bool,
}

impl LeftOut {
    pub fn is_empty(self) -> bool {
        self == Self::default()
    }

    pub(crate) fn and(self, other: Self) -> Self {
        Self {
            steps: self.steps + other.steps,
            time_ns: self.time_ns.saturating_add(other.time_ns),
            start: self.start || other.start,
        }
    }
}

#[derive(Clone)]
pub struct Sifted {
    pub step: Step,
    /// Without those of a draft that were not delivered.
    pub tokens: u32,
    /// The time in which a draft's context proposed those tokens.
    pub drafting_ns: u64,
    /// The time since the last step that a draft's context spent on a prompt.
    pub draft_prompt_ns: u64,
    number: u64,
    /// The time since the process's last step, if this one carries on a generation.
    pub gap_ns: Option<u64>,
    /// What it read still counts, but its time does not.
    pub is_outlier: bool,
}

/// What a [`Sieve`] feeds.
pub trait Counter: Clone {
    fn count(&mut self, sifted: &Sifted, info: &Info);
}

/// Takes every step of one trace, and hands each to its counter a few steps later.
#[derive(Clone, Default)]
pub struct Sieve<C> {
    pub(crate) counter: C,
    pub(crate) left_out: LeftOut,
    pub(crate) gaps: Gaps,
    pub(crate) requests: Tallies,
    steps: u64,
    waiting: VecDeque<(Sifted, Likeness)>,
    earlier: HashMap<Likeness, VecDeque<Span>>,
    has_output: bool,
}

/// What steps share that do the same work.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Likeness {
    context: u32,
    phase: Phase,
    tokens: u32,
    threads: Option<u32>,
    depth: u32,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Span {
    time_ns: u64,
    /// The most of it that the disk can account for.
    disk_ns: u64,
}

impl Sifted {
    fn span(&self) -> Span {
        let at_worst = |amount: Option<u64>, ns| amount.unwrap_or(0).saturating_mul(ns);
        let by_bytes = at_worst(self.step.disk_bytes, NS_PER_DISK_BYTE);
        Span {
            time_ns: self.step.call_ns() + self.gap_ns.unwrap_or(0),
            disk_ns: by_bytes.max(at_worst(self.step.major_faults, NS_PER_MAJOR_FAULT)),
        }
    }

    fn stands_out(&self, mut neighbours: Vec<Span>) -> bool {
        let own = self.span();
        let is_beyond = |time_ns: u64, usual: Span, least_ns: u64| {
            let unexplained = time_ns.saturating_sub(own.disk_ns.saturating_sub(usual.disk_ns));
            let many_times = usual.time_ns.saturating_mul(OUTLIER_FACTOR);
            unexplained > many_times.max(usual.time_ns + least_ns)
        };
        // Delays in more than a tenth of the steps are how the run goes.
        if neighbours.len() >= FEWEST_NEIGHBOURS
            && let Some(usual) = percentile(&mut neighbours, 90)
        {
            return is_beyond(own.time_ns, usual, LEAST_DELAY_NS);
        }
        // No operator of a model takes several times as long as all its others together.
        let times = self.step.timings.iter().map(|timing| match timing {
            Timing::Measured { duration_ns, .. } => *duration_ns,
            Timing::Fused | Timing::NotMeasured => 0,
        });
        let longest_ns = times.max().unwrap_or(0);
        let rest = Span {
            time_ns: self.step.duration_ns.saturating_sub(longest_ns),
            disk_ns: 0,
        };
        is_beyond(longest_ns, rest, LEAST_LONE_DELAY_NS)
    }
}

impl<C: Counter> Sieve<C> {
    /// Counts only the steps, and the requests, that begin in `window`.
    #[must_use]
    pub fn within(mut self, window: Window) -> Self {
        self.requests.window = window;
        self
    }

    /// Takes every step, in order, warm-up included.
    pub fn add(&mut self, step: &Step, info: &Info) {
        if self.requests.window.holds(step) {
            self.hold(step, info);
        }
        self.steps += 1;
        let corrections = self.requests.add(step, info);
        self.correct(corrections);
        self.release(REACH, info);
    }

    /// Whether the steps that are counted begin where the command did.
    pub(crate) fn has_start(&self, info: &Info) -> bool {
        self.requests.window.from_ns == 0 && info.run.dropped_until_ns.is_none()
    }

    fn correct(&mut self, corrections: Vec<(u64, i64)>) {
        for (number, more) in corrections {
            if let Some((sifted, _)) = self.waiting.iter_mut().rfind(|(it, _)| it.number == number)
            {
                sifted.tokens =
                    (i64::from(sifted.tokens) + more).clamp(0, sifted.step.tokens.into()) as u32;
            }
        }
    }

    fn hold(&mut self, step: &Step, info: &Info) {
        let process = info.context_of(step).process;
        let drafts = self.gaps.drafts_before(step, process, info.is_draft(step));
        let gap_ns = (step.phase != Phase::Load).then(|| self.gaps.before(step, process));
        let position = step.batch.iter().map(|token| token.position).max();
        let likeness = Likeness {
            context: step.context,
            phase: step.phase,
            tokens: step.tokens,
            threads: step.threads,
            depth: (position.unwrap_or(0) / LIKE_POSITIONS + 1).ilog2(),
        };
        let sifted = Sifted {
            step: step.clone(),
            tokens: step.tokens,
            drafting_ns: if step.phase == Phase::Prompt {
                0
            } else {
                drafts.proposing_ns
            },
            draft_prompt_ns: drafts.prompt_ns,
            number: self.steps,
            gap_ns: gap_ns.flatten(),
            is_outlier: false,
        };
        self.waiting.push_back((sifted, likeness));
    }

    /// A copy that has counted the waiting steps too, as if the trace ended here.
    pub(crate) fn settled(&self, info: &Info) -> Self {
        let mut copy = self.clone();
        let corrections = copy.requests.end(info);
        copy.correct(corrections);
        copy.release(0, info);
        copy
    }

    fn release(&mut self, keep: usize, info: &Info) {
        let unsettled = self.requests.rebuilder.first_unsettled_step();
        let is_settled =
            |(sifted, _): &mut (Sifted, _)| unsettled.is_none_or(|it| sifted.number < it);
        while self.waiting.len() > keep
            && let Some((mut sifted, likeness)) = self.waiting.pop_front_if(is_settled)
        {
            sifted.is_outlier = self.judge(&sifted, likeness);
            self.counter.count(&sifted, info);
        }
    }

    fn judge(&mut self, sifted: &Sifted, likeness: Likeness) -> bool {
        let (step, span) = (&sifted.step, sifted.span());
        let earlier = self.earlier.entry(likeness).or_default();
        let later = self
            .waiting
            .iter()
            .take(REACH)
            .filter(|(_, other)| *other == likeness);
        let later = later.map(|(later, _)| later.span());
        let is_start = matches!(step.phase, Phase::Load | Phase::Warmup);
        let is_outlier = match step.stop {
            Some(Stop::During) => true,
            Some(Stop::Before) if sifted.gap_ns.is_some() => true,
            _ => !is_start && sifted.stands_out(earlier.iter().copied().chain(later).collect()),
        };
        if earlier.len() == REACH {
            earlier.pop_front();
        }
        earlier.push_back(span);
        let is_counted = is_outlier && !is_start;
        self.left_out = self.left_out.and(LeftOut {
            steps: is_counted.into(),
            time_ns: if is_counted { span.time_ns } else { 0 },
            start: !self.has_output && (is_outlier || step.stop.is_some()),
        });
        self.has_output |= !is_start && step.outputs > 0;
        is_outlier
    }
}

#[cfg(test)]
mod tests;
