//! What the users of a server felt, added up over its requests.

mod speculation;

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use serde::Serialize;
use tokenroof_llama::program::Role;
use tokenroof_stats::Distribution;
use tokenroof_trace::{Info, Phase, Step, Window};

use self::speculation::Rounds;
pub use self::speculation::Speculation;
use crate::requests::{Dated, News, Rebuilder, Request, Stall, StallCause, role_of};
use crate::tallies::{grow, ratio};

/// More only make every reply slow.
pub(crate) const MOST_ADVISED_SLOTS: u32 = 16;
/// Those that are kept one by one.
const LATEST_REQUESTS: usize = 1000;
const LONGEST_STALLS: usize = 200;
/// With fewer, a prompt has lost little.
const NOTABLE_RECOMPUTED: u64 = 64;
/// Unrelated texts share a template and some phrases.
const NOTABLE_REPEATED: u64 = 192;

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Serving {
    pub requests: u64,
    /// As the context has them, or else those that were used.
    pub slots: u32,
    pub prompt_tokens: u64,
    pub cached_tokens: u64,
    pub generated_tokens: u64,
    /// Of all the prompts' tokens.
    pub cached_share: Option<f64>,
    pub first_token_ns: Option<Spread>,
    /// The same with the time in the queue, where that was seen.
    pub felt_first_token_ns: Option<Spread>,
    /// Of the requests whose arrival was seen.
    pub queue_ns: Option<Spread>,
    pub unseen_arrivals: u64,
    pub waited_for_slot: u64,
    /// Each reply's mean, from its first token to its last.
    pub reply_ns_per_token: Option<Spread>,
    pub longest_gap_ns: Option<u64>,
    pub stall_count: u64,
    pub stalled_ns: u64,
    /// The longest first.
    pub stalls: Vec<Stall>,
    pub missed: Missed,
    /// The same for prompts whose beginning had changed.
    pub moved: Missed,
    pub latest: Vec<Request>,
    /// The requests' own times, and their waits in the queue.
    #[serde(skip)]
    pub(crate) spent_ns: u64,
    #[serde(skip)]
    pub(crate) slot_wait_ns: u64,
    #[serde(skip)]
    pub(crate) replying_ns: u64,
    /// Of each reply that a prompt held up.
    #[serde(skip)]
    pub(crate) frozen_ns: u64,
    /// The most requests that it had at once, with those in the queue.
    #[serde(skip)]
    pub(crate) most_demand: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Spread {
    pub median: u64,
    pub p95: u64,
    pub most: u64,
}

/// Tokens of prompts that the server had computed before.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct Missed {
    pub requests: u64,
    pub tokens: u64,
    /// Their share of those requests' times to the first token.
    pub time_ns: u64,
}

/// What one model's requests came to.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Served {
    /// `None` for a program that is no server.
    pub(crate) serving: Option<Serving>,
    pub(crate) speculation: Option<Speculation>,
}

/// Takes every step of one trace, and counts what began within a window.
#[derive(Clone, Default)]
pub(crate) struct Tallies {
    pub(crate) window: Window,
    pub(crate) rebuilder: Rebuilder,
    /// Generated tokens that were run and not delivered.
    pub(crate) rejected: i64,
    models: BTreeMap<u32, Tally>,
}

#[derive(Clone, Default)]
struct Tally {
    sums: Serving,
    context: u32,
    sequences: BTreeSet<u32>,
    first_token: Distribution,
    felt_first_token: Distribution,
    queue: Distribution,
    per_token: Distribution,
    latest: VecDeque<Request>,
    rounds: Rounds,
}

impl Spread {
    fn of(values: &Distribution) -> Option<Self> {
        Some(Self {
            median: values.median()?,
            p95: values.percentile(95)?,
            most: values.most()?,
        })
    }
}

impl Tallies {
    /// Gives, for the number of a step, how many more of its tokens were delivered.
    pub(crate) fn add(&mut self, step: &Step, info: &Info) -> Vec<(u64, i64)> {
        if step.phase == Phase::Warmup && !info.is_draft(step) {
            let tally = self.models.entry(info.context_of(step).model).or_default();
            tally.rounds.add_warm_up(step);
        }
        let news = Vec::from_iter(self.rebuilder.add(step, info));
        self.count(news, info)
    }

    /// As if the trace ended here.
    pub(crate) fn end(&mut self, info: &Info) -> Vec<(u64, i64)> {
        let news = std::mem::take(&mut self.rebuilder).end();
        self.count(news, info)
    }

    fn count(&mut self, all: Vec<Dated>, info: &Info) -> Vec<(u64, i64)> {
        let mut corrections = Vec::new();
        for Dated {
            context,
            time_ns,
            news,
        } in all
        {
            if let News::Delivered { step, more, .. } = news {
                self.rejected -= more;
                corrections.push((step, more));
            }
            let was_under_way = matches!(news, News::Stall(stall) if (time_ns..time_ns + stall.duration_ns).contains(&self.window.from_ns));
            if was_under_way || self.window.holds_time(time_ns) {
                let tally = self
                    .models
                    .entry(info.contexts[context as usize].model)
                    .or_default();
                tally.context = context;
                tally.add(news);
            }
        }
        corrections
    }

    /// Call [`Self::end`] first.
    pub(crate) fn of_model(&self, model: u32, info: &Info) -> Served {
        let tally = self
            .models
            .get(&model)
            .filter(|it| it.sums.requests + it.sums.stall_count > 0 || it.rounds.has_drafts());
        tally.map_or_else(Served::default, |tally| Served {
            serving: tally.finish(info),
            speculation: tally.rounds.finish(),
        })
    }
}

impl Tally {
    fn add(&mut self, news: News) {
        match news {
            News::Request(request) => self.add_request(request),
            News::Stall(stall) => {
                let sums = &mut self.sums;
                sums.stall_count += 1;
                grow(&mut sums.stalled_ns, stall.duration_ns);
                if stall.cause == StallCause::Prompt {
                    grow(
                        &mut sums.frozen_ns,
                        stall.duration_ns.saturating_mul(stall.replies.into()),
                    );
                }
                let place = sums
                    .stalls
                    .partition_point(|it| it.duration_ns >= stall.duration_ns);
                sums.stalls.insert(place, stall);
                sums.stalls.truncate(LONGEST_STALLS);
            }
            News::Round(round) => self.rounds.add(round),
            News::Delivered { more, round, .. } => {
                round
                    .into_iter()
                    .for_each(|round| self.rounds.add_delivered(round, more));
            }
        }
    }

    fn add_request(&mut self, request: Request) {
        let sums = &mut self.sums;
        sums.requests += 1;
        sums.prompt_tokens += request.prompt_tokens;
        sums.cached_tokens += request.cached_tokens;
        sums.generated_tokens += request.generated_tokens;
        sums.longest_gap_ns = sums.longest_gap_ns.max(request.longest_gap_ns);
        sums.unseen_arrivals += u64::from(request.queue_ns.is_none());
        sums.most_demand = sums.most_demand.max(request.demand);
        grow(&mut sums.spent_ns, request.end_ns() - request.arrival_ns());
        if request.waited_for_slot {
            sums.waited_for_slot += 1;
            grow(&mut sums.slot_wait_ns, request.queue_ns.unwrap_or(0));
        }
        if let Some(first_ns) = request.first_token_ns {
            self.first_token.add(first_ns);
            self.felt_first_token
                .add(first_ns + request.queue_ns.unwrap_or(0));
            grow(&mut sums.replying_ns, request.duration_ns - first_ns);
        }
        // Slots share no cache, so the first request in each has to compute all.
        match (request.recomputed_tokens, request.repeated_tokens) {
            _ if !request.reuses_slot => {}
            (tokens @ NOTABLE_RECOMPUTED.., _) => sums.missed.add(tokens, &request),
            (_, tokens @ NOTABLE_REPEATED..) => sums.moved.add(tokens, &request),
            _ => {}
        }
        request
            .queue_ns
            .into_iter()
            .for_each(|it| self.queue.add(it));
        request
            .ns_per_token()
            .into_iter()
            .for_each(|it| self.per_token.add(it));
        self.sequences.insert(request.sequence);
        self.rounds.add_request(&request);
        if self.latest.len() == LATEST_REQUESTS {
            self.latest.pop_front();
        }
        self.latest.push_back(request);
    }

    fn finish(&self, info: &Info) -> Option<Serving> {
        let sums = &self.sums;
        let serves = match role_of(self.context, info) {
            Some(Role::Server) => true,
            Some(Role::Chat) => sums.requests > 1,
            Some(Role::Bench) => false,
            Some(Role::Completion) | None => self.sequences.len() > 1,
        };
        let slots = info.contexts[self.context as usize].slots;
        serves.then(|| Serving {
            slots: slots.unwrap_or(self.sequences.len() as u32),
            cached_share: ratio(sums.cached_tokens, sums.cached_tokens + sums.prompt_tokens),
            first_token_ns: Spread::of(&self.first_token),
            felt_first_token_ns: Spread::of(&self.felt_first_token),
            queue_ns: Spread::of(&self.queue),
            reply_ns_per_token: Spread::of(&self.per_token),
            latest: self.latest.clone().into(),
            ..sums.clone()
        })
    }
}

impl Missed {
    fn add(&mut self, tokens: u64, request: &Request) {
        let share = ratio(tokens, request.prompt_tokens).unwrap_or(0.0).min(1.0);
        self.requests += 1;
        self.tokens += tokens;
        grow(
            &mut self.time_ns,
            (share * request.first_token_ns.unwrap_or(0) as f64) as u64,
        );
    }
}
