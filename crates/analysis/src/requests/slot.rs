//! The request that one sequence is serving.

use tokenroof_trace::Prompted;

use super::arrivals::Arrivals;
use super::call::Run;
use super::waits::Work;
use super::{News, Outbox, Request, Round};

#[derive(Clone, Default)]
pub(super) struct Slot {
    /// `None` once it was handed on, or if its beginning is lacking.
    pub(super) request: Option<Request>,
    pub(super) state: State,
    pub(super) last_position: u64,
    /// The number and the start of the last call that it was in.
    pub(super) last_call: Option<(u64, u64)>,
    pub(super) found: Found,
    /// When it last delivered, and the work up to then.
    pub(super) last_token: Option<(u64, Work)>,
    pub(super) draft: Option<Draft>,
    /// A cache that cannot be cut is restored, and runs the accepted tokens again.
    pub(super) replays: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) enum State {
    #[default]
    Idle,
    Prompting,
    /// Embeddings and scores take every output, generate nothing, and show no end.
    Scoring,
    Generating,
}

/// How the slot and its context stood when the request began.
#[derive(Clone, Copy, Default)]
pub(super) struct Found {
    /// When the last call of the slot's earlier request began.
    pub(super) taken_until_ns: u64,
    pub(super) idle_since_ns: u64,
    pub(super) is_alone: bool,
    /// Whether it took the slot over from one call to the next, while all others were in use.
    pub(super) follows_at_once: bool,
}

/// Tokens that were run behind a sampled one, of which some may be rejected.
#[derive(Clone, Copy)]
pub(super) struct Draft {
    pub(super) run: Run,
    pub(super) time_ns: u64,
    pub(super) round: Option<Round>,
}

/// The first tokens of a request, or more of its prompt.
#[derive(Clone, Copy)]
pub(super) struct Part {
    pub(super) run: Run,
    pub(super) told: Option<Prompted>,
    pub(super) is_server: bool,
    /// An image's, which came before it in steps whose batch was not seen.
    pub(super) unseen_tokens: u64,
}

impl Slot {
    pub(super) fn prompt(&mut self, part: Part, now_ns: u64, arrivals: &mut Arrivals) {
        let Part {
            run,
            told,
            is_server,
            ..
        } = part;
        self.state = match self.state {
            _ if !run.ends_in_output => State::Prompting,
            State::Scoring => State::Scoring,
            _ if run.outputs > 1 && is_server => State::Scoring,
            _ => State::Generating,
        };
        let Some(request) = &mut self.request else {
            return;
        };
        // A slot that is given a copy of another's prompt has had its first token with that one.
        let is_copy = !run.is_prompt && told.is_some_and(|told| u64::from(told.kept) != run.first);
        if is_copy || !run.is_prompt && !is_server {
            request.generated_tokens = u64::from(is_copy);
        } else {
            request.prompt_tokens += run.tokens + part.unseen_tokens;
        }
        if let Some(told) = told {
            request.recomputed_tokens += u64::from(told.repeated_in_place);
            request.repeated_tokens += u64::from(told.repeated);
        }
        if self.state != State::Generating {
            return;
        }
        request.generated_tokens += 1;
        request.first_token_ns = Some(now_ns.saturating_sub(request.time_ns));
        let (found, length) = (self.found, request.cached_tokens + request.prompt_tokens);
        let arrival_ns = arrivals.take(length, request.time_ns, found.idle_since_ns);
        if found.is_alone && arrival_ns >= Some(found.idle_since_ns) {
            arrivals.forget_before(found.idle_since_ns);
        }
        request.queue_ns = arrival_ns.map(|it| request.time_ns - it);
        request.waited_for_slot =
            arrival_ns.map_or(found.follows_at_once, |it| it < found.taken_until_ns);
        request.demand +=
            arrivals.count_before(request.time_ns) as u32 + u32::from(request.waited_for_slot);
    }

    pub(super) fn generate(&mut self, run: Run, now_ns: u64, context: u32, outbox: &mut Outbox) {
        let behind = run.tokens - 1;
        if let Some(request) = &mut self.request {
            let gap_ns = self
                .last_token
                .map(|(then_ns, _)| now_ns.saturating_sub(then_ns));
            request.longest_gap_ns = request.longest_gap_ns.max(gap_ns);
            request.generated_tokens += 1;
            request.drafted_tokens += if self.replays { 0 } else { behind };
        }
        self.draft = (behind > 0).then_some(Draft {
            run,
            time_ns: now_ns,
            round: None,
        });
        self.replays &= behind > 0;
        if behind > 0 {
            let (step, more) = (run.step, -(behind as i64));
            outbox.tell(
                context,
                now_ns,
                News::Delivered {
                    step,
                    more,
                    round: None,
                },
            );
        }
    }

    /// After its draft, the sequence `kept` this many tokens.
    pub(super) fn check(
        &mut self,
        kept: u64,
        delivered: Option<u64>,
        context: u32,
        outbox: &mut Outbox,
    ) {
        let Some(Draft {
            run,
            time_ns,
            round,
        }) = self.draft.take()
        else {
            return;
        };
        let won = kept.saturating_sub(run.first).min(run.tokens);
        let delivered = delivered.unwrap_or(won).min(won);
        if let Some(request) = &mut self.request {
            request.generated_tokens = request.generated_tokens + delivered - 1;
            // A replay ends in the token that the model put in place of the first rejected one.
            request.accepted_tokens += won.saturating_sub(1 + u64::from(self.replays));
        }
        (self.replays, self.last_position) = (won == 0, (run.first + won).saturating_sub(1));
        let (step, more) = (run.step, delivered as i64 - 1);
        outbox.tell(context, time_ns, News::Delivered { step, more, round });
    }

    pub(super) fn end(&mut self, outbox: &mut Outbox) {
        self.state = State::Idle;
        let ends_unchecked = self.draft.take().is_some();
        if let Some(request) = self.request.take() {
            outbox.end(Request {
                ends_unchecked,
                ..request
            });
        }
    }
}
