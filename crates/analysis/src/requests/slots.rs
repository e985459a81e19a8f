//! Follows one context from call to call, and gives each of its sequences its tokens.

use std::collections::{BTreeMap, HashMap};

use tokenroof_trace::{Happening, Info, Prompted, Step};

use super::arrivals::Arrivals;
use super::call::{Call, Run};
use super::slot::{Found, Part, Slot, State};
use super::waits::{Gaps, StallCause, Work};
use super::{News, Outbox, Request, Round, role_of};
use crate::tallies::grow;

/// A sequence that has no token in this many calls has ended.
const PATIENCE_CALLS: u64 = 64;
/// A server that is left with half a prompt does not rest this long.
const LONGEST_REST_NS: u64 = 2_000_000_000;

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
    calls: u64,
    /// Those of a prompt in steps whose batch was not seen, until a request has them.
    unseen_tokens: u64,
    /// The start and the end of the call before it.
    former: Option<(u64, u64)>,
    work: Work,
    gaps: Gaps,
}

impl Slots {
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
        if step.context == self.context && step.batch.is_empty() {
            grow(&mut self.unseen_tokens, step.prompt_tokens.into());
        }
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

    /// The context runs no more, or has not for so long that other requests pile up behind its own.
    pub(super) fn end(&mut self, arrivals: &mut Arrivals, outbox: &mut Outbox) {
        self.deliver(None, arrivals, outbox);
        self.slots.values_mut().for_each(|slot| slot.end(outbox));
    }

    /// Hands out the tokens of the call that has run, at its end unless it is known when.
    fn deliver(&mut self, sampled_ns: Option<u64>, arrivals: &mut Arrivals, outbox: &mut Outbox) {
        let Some(call) = self.call.take() else { return };
        let now_ns = sampled_ns.unwrap_or(0).max(call.end_ns);
        let (mut round, mut oldest) = (Round::default(), None::<(u64, Work)>);
        for (&sequence, &run) in &call.runs {
            let mut slot = self.slots.remove(&sequence).unwrap_or_default();
            let told = self.prompted.remove(&sequence);
            if told.is_none() && self.carries_on(&mut slot, run, outbox) {
                round.sequences += 1;
                round.drafted += if slot.replays { 0 } else { run.tokens - 1 };
                round.tokens += run.tokens;
                round.depth = round.depth.max(run.first);
                oldest = oldest
                    .into_iter()
                    .chain(slot.last_token)
                    .min_by_key(|it| it.0);
                slot.generate(run, now_ns, self.context, outbox);
            } else {
                let kept = told
                    .filter(|_| run.is_prompt)
                    .map_or(run.first, |it| it.1.kept.into());
                if !self.has_more_prompt(&slot, kept, &call) {
                    // A slot that is given a copy was emptied long before.
                    let told_ns = told.filter(|_| run.is_prompt).map_or(u64::MAX, |it| it.0);
                    self.begin(
                        &mut slot,
                        sequence,
                        (told_ns.min(call.start_ns), kept),
                        &call,
                        outbox,
                    );
                }
                let skips = kept < run.first;
                let unseen_tokens = if skips {
                    std::mem::take(&mut self.unseen_tokens)
                } else {
                    0
                };
                let (told, is_server) = (told.map(|it| it.1), self.is_server);
                slot.prompt(
                    Part {
                        run,
                        told,
                        is_server,
                        unseen_tokens,
                    },
                    now_ns,
                    arrivals,
                );
            }
            if let Some(request) = &mut slot.request {
                request.duration_ns = now_ns
                    .saturating_sub(request.time_ns)
                    .max(request.duration_ns);
            }
            slot.last_token = (slot.state == State::Generating).then_some((now_ns, self.work));
            (slot.last_position, slot.last_call) = (run.last, Some((self.calls, call.start_ns)));
            self.slots.insert(sequence, slot);
        }
        if let Some(since) = oldest {
            self.tell_of_gap(since, now_ns, round, outbox);
        }
        // With a slot to spare and no prompt to compute, the queue was empty before this call.
        if call.prompt_tokens == 0 && self.count > Some(call.runs.len() as u32) {
            arrivals.forget_before(self.former.map_or(0, |(start_ns, _)| start_ns));
        }
        (self.former, self.begins_midway) = (Some((call.start_ns, call.end_ns)), false);
        self.calls += 1;
        for slot in self.slots.values_mut() {
            // A prompt may get no room in the batch for as long as another is computed.
            let may_wait = slot.state == State::Prompting && call.prompt_tokens > 0;
            if !may_wait
                && slot
                    .last_call
                    .is_some_and(|(number, _)| number + PATIENCE_CALLS < self.calls)
            {
                slot.end(outbox);
            }
        }
    }

    fn tell_of_gap(
        &mut self,
        (then_ns, work): (u64, Work),
        now_ns: u64,
        mut round: Round,
        outbox: &mut Outbox,
    ) {
        let (time_ns, work) = (now_ns.saturating_sub(then_ns), self.work.since(work));
        let stall = self.gaps.add(then_ns, time_ns, round.sequences, work);
        if let Some(stall) = stall {
            outbox.tell(self.context, then_ns, News::Stall(stall));
        }
        let was_elsewhere = stall.is_some_and(|stall| stall.cause == StallCause::BetweenSteps);
        if work.prompt_tokens == 0 && work.pauses == 0 && !was_elsewhere {
            (round.time_ns, round.drafting_ns) = (time_ns, work.drafting_ns.min(time_ns));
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

    /// Whether `run` has the next tokens of the slot's reply.
    fn carries_on(&self, slot: &mut Slot, run: Run, outbox: &mut Outbox) -> bool {
        if slot.state != State::Generating || run.is_prompt {
            return false;
        }
        let draft = slot.draft.map(|draft| draft.run);
        if draft.is_some_and(|draft| (draft.first..=draft.last + 1).contains(&run.first)) {
            slot.check(run.first, None, self.context, outbox);
            return true;
        }
        self.has_events || run.first == slot.last_position + 1
    }

    /// A prompt that was cancelled and sent again goes on from the same position, but later.
    fn has_more_prompt(&self, slot: &Slot, kept: u64, call: &Call) -> bool {
        let rested = self
            .former
            .is_some_and(|(_, end_ns)| end_ns + LONGEST_REST_NS < call.start_ns);
        let was_given_up =
            rested && self.is_server && call.runs.len() == 1 && self.unseen_tokens == 0;
        matches!(slot.state, State::Prompting | State::Scoring)
            && kept >= slot.last_position.max(1)
            && !was_given_up
    }

    /// The request begins at a time, with some tokens cached.
    fn begin(
        &self,
        slot: &mut Slot,
        sequence: u32,
        (time_ns, cached_tokens): (u64, u64),
        call: &Call,
        outbox: &mut Outbox,
    ) {
        slot.end(outbox);
        let was_in_former = |slot: &Slot| {
            slot.last_call
                .is_some_and(|(number, _)| number + 1 >= self.calls)
        };
        let others = self.slots.values().filter(|it| was_in_former(it)).count() as u32;
        let has_reply = |(&other, run): (&u32, &Run)| other != sequence && !run.is_prompt;
        let found = Found {
            taken_until_ns: slot.last_call.map_or(0, |(_, start_ns)| start_ns),
            idle_since_ns: self.former.map_or(0, |(_, end_ns)| end_ns),
            is_alone: call.runs.len() == 1,
            follows_at_once: was_in_former(slot)
                && self.count.is_none_or(|count| others + 1 >= count)
                && call.runs.iter().any(has_reply),
        };
        let is_whole = !self.begins_midway || cached_tokens == 0;
        let request = is_whole.then(|| Request {
            request: outbox.next_number(),
            context: self.context,
            sequence,
            time_ns,
            cached_tokens,
            reuses_slot: slot.last_call.is_some(),
            demand: call.runs.len() as u32,
            ..Request::default()
        });
        *slot = Slot {
            request,
            found,
            ..Slot::default()
        };
    }
}
