//! Rebuilds requests from the sequences and positions of a trace's steps, and from its events.

mod arrivals;
mod call;
mod slot;
mod slots;
mod waits;

use std::collections::{BTreeMap, HashMap};

use serde::Serialize;
use tokenroof_llama::program::Role;
use tokenroof_trace::{Happening, Info, Phase, Step, Window};

use self::arrivals::Arrivals;
use self::slots::Slots;
pub use self::waits::{Stall, StallCause};

/// For the requests of a context that is idle.
const MOST_WAITING: usize = 4096;
/// A draft that is not checked within this many steps will not be.
const PATIENCE_STEPS: u64 = 256;

/// Its times are those that the server gives: they begin with the first call that has its prompt.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct Request {
    /// Counted from 0 in the order in which they began.
    pub request: u64,
    pub context: u32,
    pub sequence: u32,
    pub time_ns: u64,
    /// Those that were computed.
    pub prompt_tokens: u64,
    pub cached_tokens: u64,
    /// Those that were delivered.
    pub generated_tokens: u64,
    pub first_token_ns: Option<u64>,
    pub duration_ns: u64,
    /// Between two of its tokens.
    pub longest_gap_ns: Option<u64>,
    pub drafted_tokens: u64,
    pub accepted_tokens: u64,
    /// From its arrival to `time_ns`, if that was seen.
    pub queue_ns: Option<u64>,
    /// Whether it arrived while every slot was taken.
    pub waited_for_slot: bool,
    /// The part of `prompt_tokens`, from the first on, that had been computed in the same place.
    pub recomputed_tokens: u64,
    /// The part that an earlier request had, at any position.
    pub repeated_tokens: u64,
    /// Whether the slot had served a request before.
    #[serde(skip)]
    pub(crate) reuses_slot: bool,
    /// The requests that the server had when it began, with those in the queue.
    #[serde(skip)]
    pub(crate) demand: u32,
    /// Whether it ended on a draft of which the trace does not say how much was accepted.
    #[serde(skip)]
    pub(crate) ends_unchecked: bool,
}

impl Request {
    pub fn end_ns(&self) -> u64 {
        self.time_ns + self.duration_ns
    }

    pub fn arrival_ns(&self) -> u64 {
        self.time_ns - self.queue_ns.unwrap_or(0)
    }

    /// The tokens that its sequence holds, with the last one delivered.
    pub fn depth(&self) -> u64 {
        self.cached_tokens + self.prompt_tokens + self.generated_tokens
    }

    /// From its first token to its last.
    pub fn ns_per_token(&self) -> Option<u64> {
        (self.duration_ns - self.first_token_ns?).checked_div(self.generated_tokens.checked_sub(1)?)
    }
}

/// A call in which every sequence generated, from the tokens before it to its own.
#[derive(Clone, Copy, Debug, Default)]
pub struct Round {
    pub sequences: u32,
    pub drafted: u64,
    /// All that it ran.
    pub tokens: u64,
    /// The position of its deepest sequence.
    pub depth: u64,
    pub time_ns: u64,
    /// The part of that time in a draft's context.
    pub drafting_ns: u64,
}

#[derive(Clone, Copy, Debug)]
pub enum News {
    /// They come in the order of their numbers.
    Request(Request),
    Stall(Stall),
    Round(Round),
    /// How many more of a step's tokens than was known were delivered. A draft counts as rejected
    /// until it is checked. `round` is that step's, if it had one.
    Delivered {
        step: u64,
        more: i64,
        round: Option<Round>,
    },
}

/// News of a context, and when what it tells of began.
#[derive(Clone, Copy, Debug)]
pub struct Dated {
    pub context: u32,
    pub time_ns: u64,
    pub news: News,
}

impl Dated {
    /// The request that it tells of, if that began in `window`.
    pub fn request_in(self, window: Window) -> Option<Request> {
        match self.news {
            News::Request(request) if window.holds_time(self.time_ns) => Some(request),
            _ => None,
        }
    }
}

/// Takes every step of one trace, in order.
#[derive(Clone, Default)]
pub struct Rebuilder {
    steps: u64,
    /// By process. A program has one main context at a time.
    processes: HashMap<u32, Serving>,
    outbox: Outbox,
}

#[derive(Clone, Default)]
struct Serving {
    arrivals: Arrivals,
    contexts: BTreeMap<u32, Slots>,
    /// The main context that ran last.
    current: Option<u32>,
}

#[derive(Clone, Default)]
struct Outbox {
    news: Vec<Dated>,
    begun: u64,
    told: u64,
    /// They wait for earlier ones to end.
    ended: BTreeMap<u64, Request>,
}

impl Outbox {
    fn next_number(&mut self) -> u64 {
        self.begun += 1;
        self.begun - 1
    }

    fn tell(&mut self, context: u32, time_ns: u64, news: News) {
        self.news.push(Dated {
            context,
            time_ns,
            news,
        });
    }

    fn end(&mut self, request: Request) {
        self.ended.insert(request.request, request);
        while let Some(request) = self.ended.remove(&self.told) {
            self.told += 1;
            self.tell(request.context, request.time_ns, News::Request(request));
        }
    }
}

impl Rebuilder {
    pub fn add(&mut self, step: &Step, info: &Info) -> impl Iterator<Item = Dated> {
        let (number, context) = (self.steps, info.context_of(step));
        self.steps += 1;
        let early = step
            .events
            .partition_point(|event| event.time_ns <= step.time_ns);
        let is_counted = !matches!(step.phase, Phase::Load | Phase::Warmup);
        let serving = self.processes.entry(context.process).or_default();
        let is_main = is_counted && !info.is_draft(step) && !step.batch.is_empty();
        let outbox = &mut self.outbox;
        for event in &step.events[..early] {
            serving.take(event.what, event.time_ns, info, outbox);
        }
        if is_main {
            serving.current = Some(step.context);
            let slots = (serving.contexts.entry(step.context))
                .or_insert_with(|| Slots::new(step.context, info));
            slots.add_step(number, step, &mut serving.arrivals, outbox);
        } else if is_counted
            && let Some(slots) = serving.current.and_then(|it| serving.contexts.get_mut(&it))
        {
            slots.add_other_step(step, info.is_draft(step));
        }
        for event in &step.events[early..] {
            serving.take(event.what, event.time_ns, info, outbox);
        }
        if outbox.ended.len() > MOST_WAITING {
            for serving in self.processes.values_mut() {
                let others = serving
                    .contexts
                    .iter_mut()
                    .filter(|(context, _)| **context != step.context);
                others.for_each(|(_, slots)| slots.end(&mut serving.arrivals, outbox));
            }
        }
        outbox.news.drain(..)
    }

    /// What is left to tell if the trace ends here.
    pub fn end(mut self) -> Vec<Dated> {
        for serving in self.processes.values_mut() {
            for slots in serving.contexts.values_mut() {
                slots.end(&mut serving.arrivals, &mut self.outbox);
            }
        }
        self.outbox.news
    }

    /// The number of the first step that may yet get [`News::Delivered`].
    pub(crate) fn first_unsettled_step(&self) -> Option<u64> {
        let contexts = self.processes.values().flat_map(|it| it.contexts.values());
        let unsettled = contexts.filter_map(Slots::first_unsettled_step);
        unsettled
            .filter(|step| step + PATIENCE_STEPS > self.steps)
            .min()
    }
}

impl Serving {
    fn take(&mut self, what: Happening, time_ns: u64, info: &Info, outbox: &mut Outbox) {
        let context = match what {
            Happening::Arrived { tokens } => return self.arrivals.add(tokens, time_ns),
            Happening::Cores(_) | Happening::Paged(_) => None,
            Happening::Sampled => self.current,
            Happening::Prompted(part) => Some(part.context),
            Happening::Checked(checked) => Some(checked.context),
        };
        if let Some(context) = context.filter(|&it| (it as usize) < info.contexts.len()) {
            let slots = self
                .contexts
                .entry(context)
                .or_insert_with(|| Slots::new(context, info));
            slots.add_event(what, time_ns, &mut self.arrivals, outbox);
        }
    }
}

/// What the program that ran a context does.
pub(crate) fn role_of(context: u32, info: &Info) -> Option<Role> {
    let process = info.contexts[context as usize].process;
    info.processes[process as usize].command_line().role()
}
