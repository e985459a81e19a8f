//! What happened around the steps: a server's dealings with its requests, and the machine's state.

use serde::{Deserialize, Serialize};

/// The order of the fields, and that of the variants below, is part of the file format.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Event {
    pub time_ns: u64,
    pub what: Happening,
}

/// It concerns the process of the step that carries it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Happening {
    /// The server had the text of a prompt, before it had a slot for it.
    Arrived {
        tokens: u32,
    },
    /// The next tokens of this sequence are a prompt's. Each part of a long one has such an event.
    Prompted(Prompted),
    /// The first token was taken from the last call's outputs.
    Sampled,
    Checked(Checked),
    Cores(Cores),
    Paged(Paged),
}

/// What keeping a budget came to in the step.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Paged {
    pub budget: u64,
    /// The weights that the step needed and the policy had not kept.
    pub missed_bytes: u64,
    /// For the disk, by the mean worker. `None` if experts came through the page cache.
    pub waited_ns: Option<u64>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Prompted {
    pub context: u32,
    pub sequence: u32,
    /// The tokens that the sequence kept.
    pub kept: u32,
    /// How many of the tokens, from the first on, were computed at the same positions before.
    pub repeated_in_place: u32,
    /// How many of them an earlier request had, at any position.
    pub repeated: u32,
}

/// The server has judged a draft.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Checked {
    pub context: u32,
    pub sequence: u32,
    /// The tokens that the sequence kept.
    pub kept: u32,
    /// Fewer than were accepted, if the reply ended among them.
    pub delivered: u32,
}

/// How the CPUs that a process may use were shared, over a stretch in which it was busy.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Cores {
    pub span_ns: u64,
    pub cpus: u32,
    /// This and the rest are sums over threads or CPUs.
    pub running_ns: u64,
    /// Ready to run, but without a CPU.
    pub waiting_ns: u64,
    /// Given to other programs.
    pub others_ns: u64,
    /// Withheld by the host of a virtual machine.
    pub stolen_ns: u64,
}
