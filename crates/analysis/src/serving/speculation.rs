//! What drafting gained or lost.

use std::collections::BTreeMap;

use serde::Serialize;
use tokenroof_stats::Distribution;
use tokenroof_trace::Step;

use crate::requests::{Request, Round};
use crate::summary::ratio;
use crate::tallies::grow;

/// llama.cpp tries a context out with this many, which take about as long as one.
const WARM_UP_TOKENS: u32 = 2;
/// Deeper in the context, attention makes a token dearer than one of warm-up.
const SHALLOW_TOKENS: u64 = 512;

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Speculation {
    pub drafted_tokens: u64,
    pub accepted_tokens: u64,
    pub acceptance: f64,
    /// Delivered tokens over all the time of generation, drafting included.
    pub tokens_per_second: Option<f64>,
    /// The share of that time in a draft model or in MTP's layers.
    pub drafting_share: Option<f64>,
    /// Against the time that the trace's steps without a draft took. Under 1, drafting loses.
    pub speed_up: Option<f64>,
    /// The requests that ended on a draft whose fate the trace does not tell. It counts as rejected.
    pub unchecked_drafts: u64,
}

#[derive(Clone, Default)]
pub(super) struct Rounds {
    /// By the number of sequences in a round.
    by_width: BTreeMap<u32, Like>,
    warm_up_ns: Option<u64>,
    drafted: u64,
    accepted: u64,
    unchecked: u64,
    deepest: u64,
}

#[derive(Clone, Default)]
struct Like {
    delivered: u64,
    drafted: u64,
    time_ns: u64,
    drafting_ns: u64,
    /// Of those without a draft, less the time spent in trying to make one.
    plain_ns: Distribution,
}

impl Rounds {
    pub(super) fn add_warm_up(&mut self, step: &Step) {
        if step.tokens <= WARM_UP_TOKENS {
            self.warm_up_ns = Some(self.warm_up_ns.unwrap_or(u64::MAX).min(step.duration_ns));
        }
    }

    pub(super) fn add(&mut self, round: Round) {
        let like = self.by_width.entry(round.sequences).or_default();
        like.delivered += u64::from(round.sequences);
        like.drafted += round.drafted;
        grow(&mut like.time_ns, round.time_ns);
        grow(&mut like.drafting_ns, round.drafting_ns);
        if round.is_plain {
            like.plain_ns.add(round.time_ns - round.drafting_ns);
        }
    }

    pub(super) fn add_delivered(&mut self, round: Round, more: i64) {
        let like = self.by_width.entry(round.sequences).or_default();
        like.delivered = like.delivered.saturating_add_signed(more);
    }

    pub(super) fn add_request(&mut self, request: &Request) {
        self.drafted += request.drafted_tokens;
        self.accepted += request.accepted_tokens;
        self.unchecked += u64::from(request.ends_unchecked);
        self.deepest = self.deepest.max(request.depth());
    }

    pub(super) fn has_drafts(&self) -> bool {
        self.drafted > 0
    }

    pub(super) fn finish(&self) -> Option<Speculation> {
        let total =
            |of: fn(&Like) -> u64| self.by_width.values().map(of).fold(0, u64::saturating_add);
        let time_ns = total(|like| like.time_ns);
        Some(Speculation {
            drafted_tokens: self.drafted,
            accepted_tokens: self.accepted,
            acceptance: ratio(self.accepted, self.drafted)?,
            tokens_per_second: ratio(total(|like| like.delivered), time_ns).map(|rate| rate * 1e9),
            drafting_share: ratio(total(|like| like.drafting_ns), time_ns).filter(|&it| it > 0.0),
            speed_up: self.speed_up(),
            unchecked_drafts: self.unchecked,
        })
    }

    /// Over the rounds that have a like one without a draft.
    fn speed_up(&self) -> Option<f64> {
        let (mut plain_ns, mut time_ns, mut drafted) = (0.0, 0.0, 0);
        for (&width, like) in &self.by_width {
            let warm_up_ns = self
                .warm_up_ns
                .filter(|_| width == 1 && self.deepest <= SHALLOW_TOKENS);
            if let Some(round_ns) = like.plain_ns.median().or(warm_up_ns) {
                plain_ns += round_ns as f64 * like.delivered as f64 / f64::from(width);
                time_ns += like.time_ns as f64;
                drafted += like.drafted;
            }
        }
        (drafted > 0 && time_ns > 0.0).then(|| plain_ns / time_ns)
    }
}
