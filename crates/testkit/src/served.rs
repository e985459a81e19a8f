//! A server that batches as `llama-server` does, with the true figures of each request.
//!
//! A step takes 10 ms and 1 ms for each token. Sampling and the rest take 0.1 ms a call.

use std::collections::VecDeque;

use tokenroof_trace::{Checked, Context, Event, Happening, Phase, Prompted, Token};

use crate::tiny::Tiny;

pub const MS: u64 = 1_000_000;
const BETWEEN_NS: u64 = MS / 10;

#[derive(Clone, Copy, Debug, Default)]
pub struct Order {
    pub arrival_ms: u64,
    pub cached: u32,
    pub prompt: u32,
    pub reply: u32,
    /// Whether the server has computed all of that prompt before.
    pub is_repeated: bool,
}

pub fn order(arrival_ms: u64, prompt: u32, reply: u32) -> Order {
    Order {
        arrival_ms,
        prompt,
        reply,
        ..Order::default()
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Drafting {
    pub length: u32,
    /// Of each draft.
    pub accepted: u32,
    /// For each token, in a context of its own. With 0, drafts are n-grams.
    pub step_ms: u64,
}

#[derive(Clone, Debug)]
pub struct Server {
    pub slots: u32,
    pub batch: u32,
    pub micro_batch: usize,
    pub drafting: Option<Drafting>,
    /// Without them, the trace is like one of an earlier release.
    pub has_events: bool,
    pub orders: Vec<Order>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Truth {
    pub sequence: u32,
    pub time_ns: u64,
    pub first_token_ns: u64,
    pub duration_ns: u64,
    pub drafted: u64,
    pub accepted: u64,
}

struct Slot {
    number: usize,
    order: Order,
    position: u32,
    delivered: u32,
}

#[derive(Default)]
struct Run {
    trace: Tiny,
    now_ns: u64,
    events: Vec<Event>,
    truths: Vec<Truth>,
}

impl Server {
    pub fn new(slots: u32, orders: impl Into<Vec<Order>>) -> Self {
        Self {
            slots,
            batch: 2048,
            micro_batch: 512,
            drafting: None,
            has_events: true,
            orders: orders.into(),
        }
    }

    pub fn trace(&self) -> Tiny {
        self.run().0
    }

    /// The truths are in the order of the orders, which must be that of their arrival.
    pub fn run(&self) -> (Tiny, Vec<Truth>) {
        let mut run = Run {
            truths: vec![Truth::default(); self.orders.len()],
            now_ns: MS,
            ..Run::default()
        };
        let mut slots = Vec::from_iter((0..self.slots).map(|_| None));
        let mut queue = VecDeque::from_iter(self.orders.iter().copied().enumerate());
        for order in &self.orders {
            let what = Happening::Arrived {
                tokens: order.cached + order.prompt,
            };
            run.events.push(Event {
                time_ns: order.arrival_ms * MS,
                what,
            });
        }
        while !queue.is_empty() || slots.iter().any(Option::is_some) {
            if slots.iter().all(Option::is_none) {
                run.now_ns = run.now_ns.max(queue[0].1.arrival_ms * MS);
            }
            for slot in slots.iter_mut().filter(|slot| slot.is_none()) {
                let next = queue.pop_front_if(|(_, order)| order.arrival_ms * MS <= run.now_ns);
                *slot = next.map(|(number, order)| Slot {
                    number,
                    order,
                    position: order.cached,
                    delivered: 0,
                });
            }
            self.call(&mut slots, &mut run);
        }
        (self.describe(run.trace, run.events), run.truths)
    }

    fn call(&self, slots: &mut [Option<Slot>], run: &mut Run) {
        let mut tokens = Vec::new();
        let mut add = |sequence, positions: std::ops::Range<u32>, first_output, is_prompt| {
            let token = |position| Token {
                sequence,
                position,
                output: position >= first_output,
            };
            tokens.extend(positions.map(|position| (token(position), is_prompt)));
            tokens.len() as u32
        };
        let (mut len, mut drafts) = (0, Vec::new());
        for (sequence, slot) in (0..)
            .zip(&*slots)
            .filter_map(|(at, slot)| Some((at, slot.as_ref()?)))
        {
            if slot.delivered > 0 {
                let length = self
                    .drafting
                    .map_or(0, |it| it.length)
                    .min(slot.order.reply - slot.delivered - 1);
                for position in (slot.position..).take(length as usize) {
                    let step_ms = self.drafting.map_or(0, |it| it.step_ms);
                    run.step(
                        1,
                        &[(
                            Token {
                                sequence,
                                position,
                                output: true,
                            },
                            false,
                        )],
                        step_ms,
                        true,
                    );
                }
                len = add(
                    sequence,
                    slot.position..slot.position + length + 1,
                    0,
                    false,
                );
                drafts.push((sequence, length));
            }
        }
        let mut answered = Vec::new();
        for (sequence, slot) in (0..)
            .zip(&mut *slots)
            .filter_map(|(at, slot)| Some((at, slot.as_mut()?)))
        {
            let (kept, end) = (slot.position, slot.order.cached + slot.order.prompt);
            if slot.delivered == 0 && len < self.batch {
                slot.position = end.min(kept + self.batch - len);
                len = add(sequence, kept..slot.position, end - 1, true);
                if kept == slot.order.cached {
                    run.truths[slot.number] = Truth {
                        sequence,
                        time_ns: run.now_ns,
                        ..Truth::default()
                    };
                }
                let repeated = if slot.order.is_repeated {
                    slot.position - kept
                } else {
                    0
                };
                run.note(Happening::Prompted(Prompted {
                    context: 0,
                    sequence,
                    kept,
                    repeated_in_place: repeated,
                    repeated,
                }));
                answered.extend((slot.position == end).then_some((sequence, 0)));
            }
        }
        let steps = tokens.chunks(self.micro_batch);
        for (left, tokens) in (0..steps.len()).rev().zip(steps) {
            run.step(0, tokens, 10 + tokens.len() as u64, left == 0);
        }
        for (sequence, length) in answered.into_iter().chain(drafts) {
            slots[sequence as usize].take_if(|slot| self.deliver(slot, length, run));
        }
        run.now_ns += BETWEEN_NS;
    }

    /// Gives whether the reply is whole.
    fn deliver(&self, slot: &mut Slot, drafted: u32, run: &mut Run) -> bool {
        let accepted = self.drafting.map_or(0, |it| it.accepted).min(drafted);
        let truth = &mut run.truths[slot.number];
        truth.duration_ns = run.now_ns - truth.time_ns;
        truth.drafted += u64::from(drafted);
        truth.accepted += u64::from(accepted);
        match slot.delivered {
            0 => truth.first_token_ns = truth.duration_ns,
            _ => slot.position += accepted + 1,
        }
        slot.delivered += accepted + 1;
        let (sequence, kept, delivered) = (truth.sequence, slot.position, accepted + 1);
        run.note(match drafted {
            0 => Happening::Sampled,
            _ => Happening::Checked(Checked {
                context: 0,
                sequence,
                kept,
                delivered,
            }),
        });
        slot.delivered == slot.order.reply
    }

    fn describe(&self, mut trace: Tiny, mut events: Vec<Event>) -> Tiny {
        let main = Context {
            length: Some(4096),
            ..Context::default()
        };
        let mut command = format!("llama-server -np {} -b {}", self.slots, self.batch);
        trace.contexts = vec![main.clone()];
        match self.drafting.map(|it| it.step_ms) {
            Some(0) => command += " --spec-type ngram-simple",
            Some(_) => {
                command += " --spec-type draft-mtp";
                trace.contexts.push(main);
            }
            None => {}
        }
        trace.process.command = command.split(' ').map(String::from).collect();
        if !self.has_events {
            trace
                .steps
                .iter_mut()
                .for_each(|step| step.ends_call = None);
            return trace;
        }
        for (number, context) in trace.contexts.iter_mut().enumerate() {
            (context.slots, context.is_draft) = (Some(self.slots), Some(number > 0));
        }
        events.sort_by_key(|event| event.time_ns);
        for event in events {
            let before = trace
                .steps
                .partition_point(|step| step.time_ns < event.time_ns);
            trace.steps[before.saturating_sub(1)].events.push(event);
        }
        trace
    }
}

impl Run {
    fn note(&mut self, what: Happening) {
        self.events.push(Event {
            time_ns: self.now_ns,
            what,
        });
    }

    /// Each token comes with whether it is a prompt's.
    fn step(&mut self, context: u32, tokens: &[(Token, bool)], duration_ms: u64, ends_call: bool) {
        if duration_ms == 0 {
            return;
        }
        let prompt_tokens = tokens.iter().filter(|(_, is_prompt)| *is_prompt).count();
        let phase = match prompt_tokens {
            0 => Phase::Generate,
            all if all == tokens.len() => Phase::Prompt,
            _ => Phase::Mixed,
        };
        let routed = Vec::from_iter(
            tokens
                .iter()
                .map(|(it, _)| (it.sequence, it.position, [0, 1])),
        );
        let step = self.trace.step(phase, &routed);
        step.batch = tokens.iter().map(|(token, _)| *token).collect();
        (step.context, step.prompt_tokens, step.ends_call) =
            (context, prompt_tokens as u32, Some(ends_call));
        (step.time_ns, step.duration_ns, step.overhead_ns) =
            (self.now_ns, duration_ms * MS, Some(0));
        self.now_ns = step.end_ns();
    }
}
