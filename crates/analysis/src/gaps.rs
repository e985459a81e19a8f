//! Tells the time that generation spends between steps from the time that a program waits for work.

use std::collections::HashMap;
use std::ops::RangeInclusive;

use tokenroof_trace::{Phase, Step};

#[derive(Clone, Default)]
pub(crate) struct Gaps {
    pub(crate) idle_ns: u64,
    processes: HashMap<u32, Process>,
    latest: HashMap<u32, Latest>,
}

#[derive(Clone, Default)]
struct Process {
    /// When its latest step ended. A draft's steps fill the gaps between the main context's.
    end_ns: Option<u64>,
    /// Whether the main context's latest step had a prompt, which a draft then computes too.
    has_prompt: bool,
    /// The draft's time since that step: on the prompt, and in proposing tokens.
    drafts: Drafts,
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Drafts {
    pub(crate) prompt_ns: u64,
    pub(crate) proposing_ns: u64,
}

/// A context's latest step.
#[derive(Clone, Default)]
struct Latest {
    generated: bool,
    /// Where each of its sequences can go on, as a draft may be rejected.
    next: HashMap<u32, RangeInclusive<u32>>,
}

impl Gaps {
    /// The time since the process's last step, if `step` carries on a generation.
    pub(crate) fn before(&mut self, step: &Step, process: u32) -> Option<u64> {
        let latest = self.latest.entry(step.context).or_default();
        let generates = matches!(step.phase, Phase::Generate | Phase::Mixed);
        let goes_on = |token: &tokenroof_trace::Token| {
            let next = latest.next.get(&token.sequence);
            next.is_some_and(|next| next.contains(&token.position))
        };
        let carries_on = generates
            && latest.generated
            && (step.batch.is_empty() || step.batch.iter().any(goes_on));
        latest.generated = generates;
        latest.next.clear();
        for token in &step.batch {
            let after = token.position.saturating_add(1);
            let widen = |next: &mut RangeInclusive<u32>| *next = *next.start()..=after;
            latest
                .next
                .entry(token.sequence)
                .and_modify(widen)
                .or_insert(after..=after);
        }

        let end_ns = self
            .processes
            .entry(process)
            .or_default()
            .end_ns
            .get_or_insert(step.time_ns);
        let gap_ns = step.called_ns().saturating_sub(*end_ns);
        *end_ns = step.end_ns().max(*end_ns);
        if !carries_on {
            self.idle_ns = self.idle_ns.saturating_add(gap_ns);
        }
        carries_on.then_some(gap_ns)
    }

    /// For a step of the main context, what a draft's context did since the one before.
    pub(crate) fn drafts_before(&mut self, step: &Step, process: u32, is_draft: bool) -> Drafts {
        let process = self.processes.entry(process).or_default();
        let drafts = &mut process.drafts;
        match step.phase {
            Phase::Load | Phase::Warmup => {}
            _ if !is_draft => {
                process.has_prompt = step.prompt_tokens > 0;
                return std::mem::take(drafts);
            }
            Phase::Prompt | Phase::Mixed if process.has_prompt => {
                drafts.prompt_ns = drafts.prompt_ns.saturating_add(step.call_ns());
            }
            _ => drafts.proposing_ns = drafts.proposing_ns.saturating_add(step.call_ns()),
        }
        Drafts::default()
    }
}
