//! What a trace's steps held, to explain rows that are absent.

use tokenroof_trace::Step;

use super::TraceTable;

#[derive(Default)]
pub struct Coverage {
    pub steps: u64,
    pub skipped_warmup: bool,
    /// Whether a window of time was asked for.
    pub has_window: bool,
    exported: bool,
    sequences: bool,
    token_ids: bool,
    routing: bool,
    unseen_routing: bool,
    unobserved_misses: bool,
}

impl Coverage {
    pub fn add_exported(&mut self, step: &Step) {
        self.exported = true;
        self.sequences |= !step.batch.is_empty();
        self.token_ids |= step.token_ids().is_some();
        self.routing |= !step.routing.is_empty();
        self.unseen_routing |= step.routing.iter().any(|routing| !routing.complete);
        self.unobserved_misses |= step.misses.is_none();
    }

    pub fn gap(&self, table: TraceTable, has_range: bool) -> Option<String> {
        use TraceTable::{Accesses, Experts, Misses, Requests, Tensors, Tokens};
        let gap = match table {
            _ if !self.exported && self.skipped_warmup => {
                "there are only warm-up steps, which are left out; add --warmup"
            }
            _ if !self.exported && self.has_window => {
                "no step begins in this window; times count from the command's start"
            }
            _ if !self.exported && has_range && self.steps > 0 => {
                &format!("--steps is past the last step, {}", self.steps - 1)
            }
            _ if !self.exported => "the trace has no steps",
            Misses if self.unobserved_misses => {
                "residency was not observed in every step, so misses may be missing"
            }
            Requests if !self.sequences => {
                "sequences and positions were not seen, as from Python or an older Ollama, so there are no requests"
            }
            Tokens if !self.token_ids => {
                "the trace has no token ids; record it with --record-tokens"
            }
            Experts if !self.routing => "the model has no experts",
            Experts | Accesses | Tensors if self.unseen_routing => {
                "some routing was not seen, so the experts listed are not all that were read"
            }
            _ => return None,
        };
        Some(gap.into())
    }
}
