//! The request that each sequence of one context is serving.

use std::collections::{BTreeMap, HashMap};

use tokenroof_trace::{Happening, Info, Prompted, Step};

use super::arrivals::Arrivals;
use super::call::{Call, Run};
use super::waits::{Gaps, Work};
use super::{News, Outbox, Request, Round, role_of};
use crate::tallies::grow;

#[derive(Clone, Default)]
pub(super) struct Slots {
    context: u32,
    count: Option<u32>,
    is_server: bool,
    /// Then a sequence that gets no event carries on, even if its context was shifted.
    has_events: bool,
    /// The trace lacks its beginning, so the first call may be in the middle of requests.
    begins_midway: bool,
    slots: BTreeMap<u32, Slot>,
    prompted: HashMap<u32, (u64, Prompted)>,
    /// It has run, and its tokens are yet to be delivered.
    call: Option<Call>,
    /// The call before it.
    former: Option<(u64, u64)>,
    work: Work,
    gaps: Gaps,
}

#[derive(Clone, Default)]
struct Slot {
    /// `None` once it was handed on, or if its beginning is lacking.
    request: Option<Request>,
    is_generating: bool,
    last_position: u64,
    last_step: u64,
    last_call_ns: u64,
    /// For the request's arrival: how the slot and the context stood when it began.
    found: Found,
    /// When it last delivered, and the work up to then.
    last_token: Option<(u64, Work)>,
    draft: Option<Draft>,
    /// A cache that cannot be cut is restored, and runs the accepted tokens again.
    replays: bool,
}

#[derive(Clone, Copy, Default)]
struct Found {
    /// When the last call of the slot's earlier request began.
    taken_until_ns: u64,
    idle_since_ns: u64,
    /// Whether it took the slot over from one call to the next, while all others were in use.
    follows_at_once: bool,
}

/// Tokens that were run behind a sampled one, of which some may be rejected.
#[derive(Clone, Copy)]
struct Draft {
    run: Run,
    time_ns: u64,
    round: Option<Round>,
}

impl Slots {
    /// A sequence that has no token in this many steps has ended.
    pub(super) const PATIENCE_STEPS: u64 = 256;

    pub(super) fn new(context: u32, info: &Info) -> Self {
        Self {
            context,
            count: info.contexts[context as usize].slots,
            is_server: role_of(context, info).is_some_and(|role| role.serves()),
            begins_midway: info.run.dropped_until_ns.is_some(),
            ..Self::default()
        }
    }

    pub(super) fn add_step(
        &mut self,
        number: u64,
        step: &Step,
        arrivals: &mut Arrivals,
        outbox: &mut Outbox,
    ) {
        if self
            .call
            .as_ref()
            .is_some_and(|call| !call.goes_on_with(step))
        {
            self.deliver(None, arrivals, outbox);
        }
        self.call
            .get_or_insert_with(|| Call::new(number, step))
            .add(number, step);
        self.add_other_step(step, false);
    }

    pub(super) fn add_other_step(&mut self, step: &Step, is_draft: bool) {
        let work = &mut self.work;
        grow(&mut work.in_steps_ns, step.call_ns());
        grow(&mut work.disk_bytes, step.disk_bytes.unwrap_or(0));
        work.pauses += u64::from(step.stop.is_some());
        match is_draft {
            true => grow(&mut work.drafting_ns, step.call_ns()),
            false => grow(&mut work.prompt_tokens, step.prompt_tokens.into()),
        }
    }

    pub(super) fn add_event(
        &mut self,
        what: Happening,
        time_ns: u64,
        arrivals: &mut Arrivals,
        outbox: &mut Outbox,
    ) {
        let is_sampled = !matches!(what, Happening::Prompted(_));
        self.deliver(is_sampled.then_some(time_ns), arrivals, outbox);
        match what {
            Happening::Prompted(part) => {
                self.has_events = true;
                self.prompted.insert(part.sequence, (time_ns, part));
            }
            Happening::Checked(checked) => {
                if let Some(slot) = self.slots.get_mut(&checked.sequence) {
                    let delivered = Some(checked.delivered.into()).filter(|&count| count > 0);
                    slot.check(checked.kept.into(), delivered, self.context, outbox);
                }
            }
            _ => {}
        }
    }

    pub(super) fn first_unsettled_step(&self) -> Option<u64> {
        let drafts = self
            .slots
            .values()
            .filter_map(|slot| Some(slot.draft?.run.step));
        drafts
            .chain(self.call.as_ref().map(|call| call.first_step))
            .min()
    }

    /// Ends the requests that had no token for long, when the trace is at step `now`.
    pub(super) fn end_forsaken(&mut self, now: u64, arrivals: &mut Arrivals, outbox: &mut Outbox) {
        let is_old = |step: u64| now - step > Self::PATIENCE_STEPS;
        let is_forsaken = |call: &Call| call.runs.values().all(|run| is_old(run.step));
        if self.call.as_ref().is_some_and(is_forsaken) {
            self.deliver(None, arrivals, outbox);
        }
        let running = self.call.as_ref().map(|call| &call.runs);
        for (sequence, slot) in &mut self.slots {
            if is_old(slot.last_step) && running.is_none_or(|runs| !runs.contains_key(sequence)) {
                slot.end(outbox);
            }
        }
    }

    /// Hands out the tokens of the call that has run, at its end unless it is known when.
    fn deliver(&mut self, sampled_ns: Option<u64>, arrivals: &mut Arrivals, outbox: &mut Outbox) {
        let Some(call) = self.call.take() else { return };
        let now_ns = sampled_ns.unwrap_or(0).max(call.end_ns);
        let (mut replies, mut drafted, mut oldest) = (0, 0, None::<(u64, Work)>);
        for (&sequence, &run) in &call.runs {
            let mut slot = self.slots.remove(&sequence).unwrap_or_default();
            let (prompted_ns, part) = self.prompted.remove(&sequence).unzip();
            if self.carries_on(&mut slot, run, part, outbox) {
                replies += 1;
                drafted += if slot.replays { 0 } else { run.tokens - 1 };
                oldest = oldest
                    .into_iter()
                    .chain(slot.last_token)
                    .min_by_key(|it| it.0);
                slot.generate(run, now_ns, self.context, outbox);
            } else {
                let goes_on =
                    slot.last_call_ns > 0 && !slot.is_generating && run.first >= slot.last_position;
                if !goes_on {
                    // A slot that is given a copy was emptied long before.
                    let prompted_ns = prompted_ns.filter(|_| run.is_prompt);
                    let time_ns = prompted_ns.unwrap_or(u64::MAX).min(call.start_ns);
                    self.begin(&mut slot, sequence, time_ns, &call, outbox);
                }
                self.prompt(&mut slot, run, part, now_ns, arrivals);
            }
            if let Some(request) = &mut slot.request {
                request.duration_ns = now_ns
                    .saturating_sub(request.time_ns)
                    .max(request.duration_ns);
            }
            slot.is_generating = run.ends_in_output;
            slot.last_token = run.ends_in_output.then_some((now_ns, self.work));
            (slot.last_position, slot.last_step, slot.last_call_ns) =
                (run.last, run.step, call.start_ns.max(1));
            self.slots.insert(sequence, slot);
        }
        if let Some((then_ns, work)) = oldest {
            let (time_ns, work) = (now_ns.saturating_sub(then_ns), self.work.since(work));
            let stall = self.gaps.add(then_ns, time_ns, replies, work);
            stall
                .into_iter()
                .for_each(|it| outbox.tell(self.context, then_ns, News::Stall(it)));
            if work.prompt_tokens == 0 && work.pauses == 0 {
                let round = Round {
                    sequences: replies,
                    drafted,
                    is_plain: call.runs.values().all(|run| run.tokens == 1),
                    time_ns,
                    drafting_ns: work.drafting_ns.min(time_ns),
                };
                outbox.tell(self.context, now_ns, News::Round(round));
                let drafts = self
                    .slots
                    .values_mut()
                    .filter_map(|slot| slot.draft.as_mut());
                drafts
                    .filter(|it| it.time_ns == now_ns)
                    .for_each(|it| it.round = Some(round));
            }
        }
        // With a slot to spare and no prompt to compute, the queue was empty before this call.
        if call.prompt_tokens == 0 && self.count > Some(call.runs.len() as u32) {
            arrivals.forget_before(self.former.map_or(0, |(start_ns, _)| start_ns));
        }
        (self.former, self.begins_midway) = (Some((call.start_ns, call.end_ns)), false);
    }

    /// Whether `run` has the next tokens of the slot's reply.
    fn carries_on(
        &self,
        slot: &mut Slot,
        run: Run,
        part: Option<Prompted>,
        outbox: &mut Outbox,
    ) -> bool {
        if !slot.is_generating || run.is_prompt || part.is_some() {
            return false;
        }
        let draft = slot.draft.map(|draft| draft.run);
        if draft.is_some_and(|draft| (draft.first..=draft.last + 1).contains(&run.first)) {
            slot.check(run.first, None, self.context, outbox);
            return true;
        }
        self.has_events || run.first == slot.last_position + 1
    }

    fn begin(
        &self,
        slot: &mut Slot,
        sequence: u32,
        time_ns: u64,
        call: &Call,
        outbox: &mut Outbox,
    ) {
        let run = call.runs[&sequence];
        slot.end(outbox);
        let (former_start_ns, idle_since_ns) = self.former.unwrap_or_default();
        let in_use = self
            .slots
            .values()
            .filter(|it| it.last_call_ns >= former_start_ns);
        let others = in_use.count() as u32;
        let reuses_slot = slot.last_call_ns > 0;
        *slot = Slot {
            found: Found {
                taken_until_ns: slot.last_call_ns,
                idle_since_ns,
                follows_at_once: reuses_slot
                    && slot.last_call_ns == former_start_ns
                    && self.count.is_none_or(|count| others + 1 >= count)
                    && call
                        .runs
                        .values()
                        .any(|other| !other.is_prompt && other.first != run.first),
            },
            ..Slot::default()
        };
        let is_whole = !self.begins_midway || run.first == 0;
        slot.request = is_whole.then(|| Request {
            request: outbox.next_number(),
            context: self.context,
            sequence,
            time_ns,
            cached_tokens: run.first,
            reuses_slot,
            demand: call.runs.len() as u32,
            ..Request::default()
        });
    }

    fn prompt(
        &self,
        slot: &mut Slot,
        run: Run,
        part: Option<Prompted>,
        now_ns: u64,
        arrivals: &mut Arrivals,
    ) {
        let Some(request) = &mut slot.request else {
            return;
        };
        // A slot that is given a copy of another's prompt has had its first token with that one.
        let is_copy = !run.is_prompt && part.is_some_and(|part| u64::from(part.kept) != run.first);
        if is_copy || !run.is_prompt && !self.is_server {
            request.generated_tokens = u64::from(is_copy);
        } else {
            request.prompt_tokens += run.tokens;
        }
        if let Some(part) = part {
            request.recomputed_tokens += u64::from(part.repeated_in_place);
            request.repeated_tokens += u64::from(part.repeated);
        }
        if !run.ends_in_output {
            return;
        }
        // Embeddings and scores take every output, and generate nothing.
        if run.outputs == 1 {
            request.generated_tokens += 1;
            request.first_token_ns = Some(now_ns.saturating_sub(request.time_ns));
        }
        let length = request.cached_tokens + request.prompt_tokens;
        let arrival_ns = arrivals.take(length, request.time_ns, slot.found.idle_since_ns);
        request.queue_ns = arrival_ns.map(|it| request.time_ns - it);
        request.waited_for_slot = arrival_ns.map_or(slot.found.follows_at_once, |it| {
            it < slot.found.taken_until_ns
        });
        request.demand +=
            arrivals.count_before(request.time_ns) as u32 + u32::from(request.waited_for_slot);
    }
}

impl Slot {
    fn generate(&mut self, run: Run, now_ns: u64, context: u32, outbox: &mut Outbox) {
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
    fn check(&mut self, kept: u64, delivered: Option<u64>, context: u32, outbox: &mut Outbox) {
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

    fn end(&mut self, outbox: &mut Outbox) {
        let ends_unchecked = self.draft.take().is_some();
        if let Some(request) = self.request.take() {
            outbox.end(Request {
                ends_unchecked,
                ..request
            });
        }
    }
}
