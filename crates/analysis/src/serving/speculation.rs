//! What drafting gained or lost.

use std::collections::BTreeMap;

use serde::Serialize;
use tokenroof_llama::program::WARM_UP_TOKENS;
use tokenroof_stats::Distribution;
use tokenroof_trace::Step;

use crate::requests::{Request, Round};
use crate::tallies::{grow, ratio};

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
    /// By the number of sequences in a round, and the power of two above its depth.
    kinds: BTreeMap<(u32, u64), Like>,
    warm_up_ns: Option<u64>,
    drafted: u64,
    accepted: u64,
    unchecked: u64,
}

#[derive(Clone, Default)]
struct Like {
    delivered: u64,
    drafted: u64,
    time_ns: u64,
    drafting_ns: u64,
    /// Of those without a draft, less the time spent in trying to make one.
    plain_ns: Distribution,
    all_plain_ns: u64,
    plain_tokens: u64,
}

impl Rounds {
    pub(super) fn add_warm_up(&mut self, step: &Step) {
        // So few take about as long as one.
        if step.tokens <= WARM_UP_TOKENS {
            self.warm_up_ns = Some(self.warm_up_ns.unwrap_or(u64::MAX).min(step.duration_ns));
        }
    }

    fn like(&mut self, round: Round) -> &mut Like {
        let depth = (round.depth + 1).next_power_of_two().max(SHALLOW_TOKENS);
        self.kinds.entry((round.sequences, depth)).or_default()
    }

    pub(super) fn add(&mut self, round: Round) {
        let like = self.like(round);
        like.delivered += u64::from(round.sequences);
        like.drafted += round.drafted;
        grow(&mut like.time_ns, round.time_ns);
        grow(&mut like.drafting_ns, round.drafting_ns);
        if round.tokens == u64::from(round.sequences) {
            like.plain_tokens += round.tokens;
            grow(&mut like.all_plain_ns, round.time_ns - round.drafting_ns);
            like.plain_ns.add(round.time_ns - round.drafting_ns);
        }
    }

    pub(super) fn add_delivered(&mut self, round: Round, more: i64) {
        let like = self.like(round);
        like.delivered = like.delivered.saturating_add_signed(more);
    }

    pub(super) fn add_request(&mut self, request: &Request) {
        self.drafted += request.drafted_tokens;
        self.accepted += request.accepted_tokens;
        self.unchecked += u64::from(request.ends_unchecked);
    }

    pub(super) fn has_drafts(&self) -> bool {
        self.drafted > 0
    }

    pub(super) fn finish(&self) -> Option<Speculation> {
        let total = |of: fn(&Like) -> u64| self.kinds.values().map(of).fold(0, u64::saturating_add);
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
        for (&(width, depth), like) in &self.kinds {
            let warm_up_ns = self
                .warm_up_ns
                .filter(|_| (width, depth) == (1, SHALLOW_TOKENS));
            if let Some(round_ns) = like.plain_ns.median().or(warm_up_ns) {
                let rounds =
                    like.delivered.saturating_sub(like.plain_tokens) as f64 / f64::from(width);
                plain_ns += like.all_plain_ns as f64 + round_ns as f64 * rounds;
                time_ns += like.time_ns as f64;
                drafted += like.drafted;
            }
        }
        (drafted > 0 && time_ns > 0.0).then(|| plain_ns / time_ns)
    }
}
