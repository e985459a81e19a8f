//! A trace's requests as a load that can be sent again, and the settings to send it to.

use rand::rngs::SmallRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use tokenroof_llama::command::{CommandLine, Setting};
use tokenroof_llama::flags::Knob;

use crate::requests::Request;
use crate::serving::MOST_ADVISED_SLOTS;
use crate::summary::ratio;

/// A time in which the server had no request is cut down to this.
const LONGEST_LULL_NS: u64 = 500_000_000;
const SMALL_BATCHES: [u64; 2] = [256, 64];
const SHORT_DRAFT: u64 = 3;
const WORDS: [&str; 4] = [
    "The farmer|A doctor|My neighbour|The old sailor|Her brother|A young teacher|The baker|One traveller",
    "found|painted|repaired|described|sold|remembered|measured|carried|photographed|lost",
    "a wooden boat|the garden wall|some letters|a small bridge|the clock|three maps|an empty basket",
    "near the river|before dawn|in the rain|after the market|last winter|at the station|with great care",
];

#[derive(Clone, Debug, Default)]
pub struct Load {
    pub orders: Vec<Order>,
    /// As long as it took in the trace.
    pub duration_ns: u64,
    /// Of the traced drafts.
    pub acceptance: Option<f64>,
    most_at_once: u64,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Order {
    /// From the first one's arrival.
    pub time_ns: u64,
    /// The earlier order whose text this one begins with, and for how many tokens.
    pub shared: Option<(usize, u64)>,
    pub new_tokens: u64,
    pub reply_tokens: u64,
}

impl Order {
    pub fn prompt_tokens(&self) -> u64 {
        self.shared.map_or(0, |(_, tokens)| tokens) + self.new_tokens
    }
}

impl Load {
    /// `requests` are in the order in which they began.
    pub fn of(mut requests: Vec<Request>) -> Self {
        requests.retain(|request| request.generated_tokens > 0);
        requests.sort_by_key(Request::arrival_ns);
        let total = |of: fn(&Request) -> u64| requests.iter().map(of).sum();
        let mut load = Self {
            acceptance: ratio(
                total(|it| it.accepted_tokens),
                total(|it| it.drafted_tokens),
            ),
            ..Self::default()
        };
        let mut skipped_ns = requests.first().map_or(0, Request::arrival_ns);
        let mut busy_until_ns = skipped_ns;
        for (index, request) in requests.iter().enumerate() {
            let (earlier, arrival_ns) = (&requests[..index], request.arrival_ns());
            skipped_ns += arrival_ns.saturating_sub(busy_until_ns + LONGEST_LULL_NS);
            busy_until_ns = busy_until_ns.max(request.end_ns());
            let others = earlier.iter().filter(|other| other.end_ns() > arrival_ns);
            load.most_at_once = load.most_at_once.max(others.count() as u64 + 1);
            let holds = |other: &Request| {
                other.depth() >= request.cached_tokens && other.end_ns() <= request.time_ns
            };
            let in_slot = earlier
                .iter()
                .rposition(|other| holds(other) && other.sequence == request.sequence);
            let source = in_slot
                .or(earlier.iter().rposition(holds))
                .filter(|_| request.cached_tokens > 0);
            // What was cached before the trace's window is left out, as it cost next to nothing.
            let shared = source.map(|source| {
                let kept = load.orders[source].prompt_tokens() - load.orders[source].new_tokens;
                let left_out = earlier[source].cached_tokens - kept;
                (source, request.cached_tokens.saturating_sub(left_out))
            });
            load.orders.push(Order {
                time_ns: arrival_ns - skipped_ns,
                shared,
                new_tokens: request.prompt_tokens.max(1),
                reply_tokens: request.generated_tokens,
            });
        }
        load.duration_ns = busy_until_ns - skipped_ns;
        load
    }

    /// Each changes one thing about `command`, a server with `slots` slots.
    pub fn candidates(&self, command: &CommandLine, slots: u64) -> Vec<Vec<Setting>> {
        let mut found = Vec::new();
        let mut add = |settings: &[Option<Setting>]| {
            found.extend(settings.iter().cloned().collect::<Option<Vec<_>>>());
        };
        let wanted = self.most_at_once.min(MOST_ADVISED_SLOTS.into());
        let other_slots = match wanted > slots {
            true => Some(wanted),
            false => Some(wanted / 2).filter(|&fewer| fewer > 0),
        };
        if let Some(count) = other_slots {
            // With one cache for all, the memory stays the same and no request loses room.
            let shared = command.switch(Knob::UnifiedCache).map(Some);
            add(&Vec::from_iter(
                [command.setting(Knob::Slots, count)]
                    .into_iter()
                    .chain(shared),
            ));
        }
        let longest = self
            .orders
            .iter()
            .map(|order| order.new_tokens)
            .max()
            .unwrap_or(0);
        let (batch, micro_batch) = (command.batch(), command.micro_batch());
        for smaller in SMALL_BATCHES {
            if self.most_at_once > 1 && smaller < batch.min(longest) {
                let micro_batch = command.setting(Knob::MicroBatch, smaller.min(micro_batch));
                add(&[command.setting(Knob::Batch, smaller), micro_batch]);
            }
        }
        if longest > micro_batch.min(batch) {
            let larger = 4 * micro_batch.min(batch);
            add(&[
                command.setting(Knob::Batch, larger.max(batch)),
                command.setting(Knob::MicroBatch, larger),
            ]);
        }
        if command.drafting_flags().is_empty() {
            add(&[command.setting(Knob::Speculation, "ngram-simple")]);
        } else {
            add(&[command.setting(Knob::Speculation, "none")]);
        }
        if command.drafts_with_weights()
            && command
                .number(Knob::DraftTokens)
                .is_some_and(|it| it > SHORT_DRAFT)
        {
            add(&[command.setting(Knob::DraftTokens, SHORT_DRAFT)]);
        }
        found
    }
}

/// Sentences of at least `tokens` tokens. Those of two seeds differ from their first word on.
pub fn made_up_text(seed: u64, tokens: u64) -> String {
    let mut random = SmallRng::seed_from_u64(seed);
    let lists = WORDS.map(|list| Vec::from_iter(list.split('|')));
    let mut text = format!("{}. ", random.random_range(100_000..1_000_000));
    // A sentence has more than four words, and a word at least one token.
    for _ in 0..=tokens / 4 {
        let words = lists
            .iter()
            .filter_map(|list| list.choose(&mut random).copied());
        text += &(Vec::from_iter(words).join(" ") + ". ");
    }
    text
}
