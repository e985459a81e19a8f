//! The steps of one decoding call. A server samples no token until all of them have run.

use indexmap::IndexMap;
use tokenroof_trace::{Phase, Step, Token};

#[derive(Clone)]
pub(super) struct Call {
    pub(super) start_ns: u64,
    pub(super) end_ns: u64,
    pub(super) first_step: u64,
    pub(super) prompt_tokens: u64,
    /// By sequence.
    pub(super) runs: IndexMap<u32, Run>,
    has_ended: Option<bool>,
}

/// One sequence's tokens in a call.
#[derive(Clone, Copy, Debug)]
pub(super) struct Run {
    pub(super) first: u64,
    pub(super) last: u64,
    pub(super) tokens: u64,
    pub(super) outputs: u64,
    pub(super) ends_in_output: bool,
    /// Whether a step that had nothing but prompts ran some of them.
    pub(super) is_prompt: bool,
    /// The last step that did.
    pub(super) step: u64,
}

impl Call {
    pub(super) fn new(number: u64, step: &Step) -> Self {
        Self {
            start_ns: step.called_ns(),
            end_ns: step.time_ns,
            first_step: number,
            prompt_tokens: 0,
            runs: IndexMap::new(),
            has_ended: None,
        }
    }

    /// Where a trace does not say, the overhead of a call's later step reaches back to the one before.
    pub(super) fn goes_on_with(&self, step: &Step) -> bool {
        let needs_sampling = || {
            let follows = |token: &Token| {
                self.runs
                    .get(&token.sequence)
                    .is_some_and(|run| run.ends_in_output && run.tokens == 1)
            };
            step.batch.len() == self.runs.len() && step.batch.iter().all(follows)
        };
        match self.has_ended {
            Some(has_ended) => !has_ended,
            None => step.called_ns() <= self.end_ns && !needs_sampling(),
        }
    }

    pub(super) fn add(&mut self, number: u64, step: &Step) {
        (self.end_ns, self.has_ended) = (self.end_ns.max(step.end_ns()), step.ends_call);
        self.prompt_tokens += u64::from(step.prompt_tokens);
        for token in &step.batch {
            let position = token.position.into();
            let run = self.runs.entry(token.sequence).or_insert(Run {
                first: position,
                last: position,
                tokens: 0,
                outputs: 0,
                ends_in_output: false,
                is_prompt: false,
                step: number,
            });
            (run.last, run.ends_in_output, run.step) = (position, token.output, number);
            run.tokens += 1;
            run.outputs += u64::from(token.output);
            run.is_prompt |= step.phase == Phase::Prompt || !token.output;
        }
    }
}
