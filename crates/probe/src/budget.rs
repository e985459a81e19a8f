//! What `tokenroof run` asks of the probe.

use crate::memory;
use crate::policy::Policy;

/// Holds a [`Budget`]. Without it the probe changes nothing about the model's pages.
pub const VARIABLE: &str = "TOKENROOF_PROBE_BUDGET";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Budget {
    /// The most for the weights of all the models that a process maps. They get less where the
    /// memory does not hold that.
    pub bytes: u64,
    /// What llama.cpp is expected to need beside the weights, which tells whether a model fits.
    pub buffer_bytes: u64,
    pub policy: Policy,
    /// Otherwise weights are left to page faults.
    pub prefetches: bool,
    /// Whether a trace is written. Only then are pages looked at, and a GPU's routing kept.
    pub is_traced: bool,
}

impl Budget {
    pub fn encode(self) -> String {
        let Self {
            bytes,
            buffer_bytes,
            policy,
            prefetches,
            is_traced,
        } = self;
        let policy = policy.name();
        format!("{bytes},{buffer_bytes},{policy},{prefetches},{is_traced}")
    }

    /// What the weights would get now, if llama.cpp has yet to take its buffers.
    pub fn expected(self) -> u64 {
        let left = memory::spare().saturating_sub_unsigned(self.buffer_bytes);
        self.bytes.min(left.max(0) as u64)
    }

    pub fn decode(text: &str) -> Option<Self> {
        let mut fields = text.split(',');
        Some(Self {
            bytes: fields.next()?.parse().ok()?,
            buffer_bytes: fields.next()?.parse().ok()?,
            policy: Policy::named(fields.next()?)?,
            prefetches: fields.next()?.parse().ok()?,
            is_traced: fields.next()?.parse().ok()?,
        })
    }
}
