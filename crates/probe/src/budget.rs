//! What `tokenroof run` asks of the probe.

use crate::policy::Policy;

/// Holds a [`Budget`]. Without it the probe changes nothing about the model's pages.
pub const VARIABLE: &str = "TOKENROOF_PROBE_BUDGET";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Budget {
    /// For the resident pages of all the models that a process maps.
    pub bytes: u64,
    pub policy: Policy,
    /// Otherwise weights are left to page faults.
    pub prefetches: bool,
    /// Looking costs time in proportion to the model, so it is done only for a trace.
    pub records_pages: bool,
}

impl Budget {
    pub fn encode(self) -> String {
        let Self {
            bytes,
            policy,
            prefetches,
            records_pages,
        } = self;
        format!("{bytes},{},{prefetches},{records_pages}", policy.name())
    }

    pub fn decode(text: &str) -> Option<Self> {
        let mut fields = text.split(',');
        Some(Self {
            bytes: fields.next()?.parse().ok()?,
            policy: Policy::named(fields.next()?)?,
            prefetches: fields.next()?.parse().ok()?,
            records_pages: fields.next()?.parse().ok()?,
        })
    }
}
