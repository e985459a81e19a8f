//! Findings about requests, each with the flag that bears on it.

use tokenroof_llama::command::CommandLine;
use tokenroof_llama::flags::{Knob, LEAST_BATCH};

use super::{Costly, Finding};
use crate::requests::StallCause;
use crate::serving::{MOST_ADVISED_SLOTS, Serving, Speculation};
use crate::summary::{ModelSummary, Summary, ratio};

/// With fewer tokens in a call, a prompt is much slower.
const LONG_PROMPT_TOKENS: u64 = 4 * LEAST_BATCH;
/// A shorter stall is no finding, and the advice aims at half of it.
const BEARABLE_STALL_NS: u64 = 500_000_000;
/// Of the replies' time. A single stall of four times the bearable length counts however rare it is.
const NOTABLE_FROZEN_SHARE: f64 = 0.01;
const LOSING_SPEED_UP: f64 = 0.9;
const LEAST_DRAFTED: u64 = 16;
/// Of the tokens that were computed, or of the time that requests took.
const NOTABLE_SHARE: f64 = 0.2;
const LARGE_CACHE_BYTES: u64 = 500_000_000;
const LEAST_SLOT_CONTEXT: u64 = 1024;
/// Against a context with twice the room that was needed.
const OVERSIZE: u64 = 8;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct DraftCure {
    /// Those of the command that switch drafting on.
    pub remove: Vec<&'static str>,
    /// The build's flag for the length of a draft, if that sets this kind's.
    pub length_flag: Option<&'static str>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum CacheCure {
    /// The prompts share text, but not their beginning.
    SteadyBeginning,
    AllowReuse,
    LargerCache,
    /// The command does not show why.
    Unclear,
}

fn command(summary: &Summary, model: &ModelSummary) -> CommandLine {
    let pid = model.contexts.first().map(|context| context.pid);
    let process = summary
        .processes
        .iter()
        .find(|process| Some(process.pid) == pid);
    process.map_or_else(CommandLine::default, |it| {
        CommandLine::new(&it.command, it.flags.as_ref())
    })
}

pub(super) fn findings(summary: &Summary, model: &ModelSummary) -> impl Iterator<Item = Costly> {
    let (command, serving) = (command(summary, model), model.serving.as_ref());
    let found = [
        model.speculation.and_then(|it| losing_draft(it, &command)),
        serving.and_then(long_prompt),
        serving.and_then(too_few_slots),
        serving.and_then(|it| cache_misses(it, &command)),
    ];
    found.into_iter().flatten()
}

fn losing_draft(speculation: Speculation, command: &CommandLine) -> Option<Costly> {
    let speed_up = speculation.speed_up.filter(|&it| it < LOSING_SPEED_UP)?;
    let length = command
        .setting(Knob::DraftTokens, 1)
        .filter(|_| speculation.drafting_share.is_some());
    (speculation.drafted_tokens >= LEAST_DRAFTED).then(|| Costly {
        cost: 1.0 - speed_up,
        finding: Finding::LosingDraft {
            speed_up,
            acceptance: speculation.acceptance,
            cure: DraftCure {
                remove: command.drafting_flags(),
                length_flag: length.map(|setting| setting.flag),
            },
        },
    })
}

fn long_prompt(serving: &Serving) -> Option<Costly> {
    let mut by_prompts = serving
        .stalls
        .iter()
        .filter(|it| it.cause == StallCause::Prompt);
    let stall = by_prompts.find(|stall| stall.prompt_tokens >= LONG_PROMPT_TOKENS)?;
    let share = ratio(serving.frozen_ns, serving.replying_ns)?.min(1.0);
    let least_ns = BEARABLE_STALL_NS * if share < NOTABLE_FROZEN_SHARE { 4 } else { 1 };
    let ns_per_token = (stall.duration_ns / stall.prompt_tokens).max(1);
    let tokens = (BEARABLE_STALL_NS / 2 / ns_per_token)
        .max(LONG_PROMPT_TOKENS)
        .min(stall.prompt_tokens / 4);
    let batch = 1 << tokens.ilog2();
    let finding = Finding::LongPrompt {
        stall_ns: stall.duration_ns,
        replies: stall.replies,
        prompt_tokens: stall.prompt_tokens,
        batch,
        stall_with_batch_ns: batch * ns_per_token,
    };
    // Time in one piece is felt more than the same time spread out.
    let cost = share.sqrt();
    (stall.duration_ns >= least_ns).then_some(Costly { cost, finding })
}

fn too_few_slots(serving: &Serving) -> Option<Costly> {
    let (slots, waited) = (serving.slots, serving.waited_for_slot);
    let cost = match serving.slot_wait_ns {
        // Without arrivals, one request that follows another at once may be chance.
        0 => ratio(waited, serving.requests).filter(|_| waited > 1)?,
        wait_ns => ratio(wait_ns, serving.spent_ns)?,
    };
    let finding = Finding::TooFewSlots {
        slots,
        waited,
        requests: serving.requests,
        longest_wait_ns: serving
            .queue_ns
            .filter(|_| serving.slot_wait_ns > 0)
            .map(|it| it.most),
        more_slots: serving
            .most_demand
            .min(MOST_ADVISED_SLOTS)
            .max(slots.saturating_add(1)),
    };
    // A request that is tied to its slot waits while others are free.
    (cost >= NOTABLE_SHARE && serving.most_demand > slots).then_some(Costly { cost, finding })
}

fn cache_misses(serving: &Serving, command: &CommandLine) -> Option<Costly> {
    let (missed, cure) = match serving.moved.tokens > serving.missed.tokens {
        true => (serving.moved, CacheCure::SteadyBeginning),
        false if command.mentions(Knob::NoPromptReuse) => (serving.missed, CacheCure::AllowReuse),
        false if command.mentions(Knob::PromptCache) => (serving.missed, CacheCure::LargerCache),
        false => (serving.missed, CacheCure::Unclear),
    };
    let is_notable =
        missed.requests > 1 && ratio(missed.tokens, serving.prompt_tokens)? >= NOTABLE_SHARE;
    is_notable.then_some(Costly {
        cost: ratio(missed.time_ns, serving.spent_ns)?,
        finding: Finding::PromptCacheMisses {
            requests: missed.requests,
            tokens: missed.tokens,
            time_ns: missed.time_ns,
            cure,
        },
    })
}

pub(super) fn oversized_context(summary: &Summary, model: &ModelSummary) -> Option<Finding> {
    // Another stretch of the trace may have needed it.
    let is_whole = summary.window.is_none() && summary.dropped_until_ns.is_none();
    let context = model
        .context_use
        .filter(|it| is_whole && it.kv_bytes >= LARGE_CACHE_BYTES)?;
    let for_a_slot = (2 * u64::from(context.deepest))
        .next_power_of_two()
        .max(LEAST_SLOT_CONTEXT);
    let enough = for_a_slot.saturating_mul(context.slots.into());
    (u64::from(context.length) / OVERSIZE >= enough).then_some(Finding::OversizedContext {
        length: context.length,
        kv_bytes: context.kv_bytes,
        deepest: context.deepest,
        enough,
        making_ns: model.context_ns,
    })
}
