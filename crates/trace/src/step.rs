//! One run of a graph.

use std::ops::Range;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use tokenroof_model::Component;

use crate::{Event, Graph, Happening, Paged};

/// The order of the stored fields is part of the file format.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Step {
    /// Steps that repeat a graph share it, so `Arc::ptr_eq` tells when work on it can be reused.
    #[serde(skip)]
    pub graph: Arc<Graph>,
    /// One for each of the graph's nodes.
    #[serde(skip)]
    pub timings: Vec<Timing>,
    /// An index into [`Info::contexts`](crate::Info::contexts).
    pub context: u32,
    pub phase: Phase,
    pub tokens: u32,
    /// The number of tokens whose output was wanted.
    pub outputs: u32,
    /// How many of the tokens belong to a prompt. In a mixed step, the rest were generated.
    pub prompt_tokens: u32,
    pub time_ns: u64,
    pub duration_ns: u64,
    /// The time spent in the decoding call but outside the graph: building it, setting inputs and
    /// fetching outputs. llama.cpp's own tokens a second include it.
    pub overhead_ns: Option<u64>,
    pub threads: Option<u32>,
    pub major_faults: Option<u64>,
    pub disk_bytes: Option<u64>,
    /// The bytes of the model's files that were in memory.
    pub resident_bytes: Option<u64>,
    /// One for each token, or empty if the batch was not seen.
    pub batch: Vec<Token>,
    pub routing: Vec<Routing>,
    /// Only with `--record-tokens`.
    pub rows: Vec<Rows>,
    /// `None` if residency could not be observed.
    pub misses: Option<Vec<Miss>>,
    /// This and the rest are stored after the other fields, and an older trace lacks them.
    #[serde(skip)]
    pub stop: Option<Stop>,
    /// Whether its decoding call returned after it. A batch larger than `-ub` takes several steps.
    #[serde(skip)]
    pub ends_call: Option<bool>,
    /// In order. They lie before, during or shortly after the step.
    #[serde(skip)]
    pub events: Vec<Event>,
    /// By back end, where nodes were not timed by [`Timer::Clock`].
    #[serde(skip)]
    pub timers: Vec<(String, Timer)>,
    /// Of the time between nodes, that in which weights were sent to a GPU whose nodes are timed.
    #[serde(skip)]
    pub upload_ns: u64,
    /// Only with `--record-router-weights`: for each routing, the factor of each choice, or none at all.
    #[serde(skip)]
    pub router_weights: Vec<Vec<f32>>,
}

impl Step {
    /// `Some` under `tokenroof run`, if the model did not fit.
    pub fn paged(&self) -> Option<Paged> {
        self.events.iter().find_map(|event| match event.what {
            Happening::Paged(paged) => Some(paged),
            _ => None,
        })
    }

    /// One for each token, if they were recorded. An image's tokens have none.
    pub fn token_ids(&self) -> Option<&[u32]> {
        let ids = self.rows.iter().find(|rows| rows.are_tokens(&self.graph));
        Some(&ids?.numbers[..]).filter(|ids| ids.len() == self.tokens as usize)
    }

    pub fn timer_of(&self, backend: &str) -> Timer {
        let own = self.timers.iter().find(|(name, _)| name == backend);
        own.map_or(Timer::Clock, |&(_, timer)| timer)
    }

    pub fn end_ns(&self) -> u64 {
        self.time_ns + self.duration_ns
    }

    /// When its part of the decoding call began.
    pub fn called_ns(&self) -> u64 {
        self.time_ns.saturating_sub(self.overhead_ns.unwrap_or(0))
    }

    /// The time that llama.cpp counts for it.
    pub fn call_ns(&self) -> u64 {
        self.duration_ns + self.overhead_ns.unwrap_or(0)
    }
}

/// The process was seen stopped, as by Ctrl-Z, while the clock ran on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stop {
    /// Since the end of its last step.
    Before,
    During,
}

#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
#[serde(rename_all = "snake_case")]
pub enum Phase {
    Load,
    Warmup,
    Prompt,
    Generate,
    /// A server's batch with both.
    Mixed,
    #[default]
    Unknown,
}

impl Phase {
    pub fn name(self) -> &'static str {
        match self {
            Self::Load => "load",
            Self::Warmup => "warmup",
            Self::Prompt => "prompt",
            Self::Generate => "generate",
            Self::Mixed => "mixed",
            Self::Unknown => "unknown",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Timing {
    /// `start_ns` counts from the start of the step.
    Measured { start_ns: u64, duration_ns: u64 },
    /// Timed as one with the last measured node before it.
    Fused,
    /// On a back end whose nodes cannot be timed.
    NotMeasured,
}

impl Timing {
    pub fn span(self) -> Option<Range<u64>> {
        match self {
            Self::Measured {
                start_ns,
                duration_ns,
            } => Some(start_ns..start_ns + duration_ns),
            Self::Fused | Self::NotMeasured => None,
        }
    }
}

/// How a node's time was taken. The order is part of the file format.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Timer {
    /// The host's clock, read between nodes.
    Clock,
    /// The device's own.
    Timestamps,
    /// The host's clock, around a few nodes that were run and waited for alone.
    Segments,
    /// Its share of like steps that were timed in one of those two ways.
    Carried,
}

impl Timer {
    pub fn name(self) -> &'static str {
        match self {
            Self::Clock => "clock",
            Self::Timestamps => "timestamps",
            Self::Segments => "segments",
            Self::Carried => "carried",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Token {
    pub sequence: u32,
    pub position: u32,
    pub output: bool,
}

/// One router's choices.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Routing {
    pub layer: Option<u32>,
    /// The number of experts that a token takes; at least 1.
    pub per_token: u32,
    /// Token by token, in the router's order. The last layer may route only the output tokens.
    pub experts: Vec<u32>,
    /// Whether `experts` has every choice. It is empty if none could be seen.
    pub complete: bool,
}

impl Routing {
    /// The experts that any token took: ascending, each once.
    pub fn chosen(&self) -> Vec<u32> {
        let mut experts = self.experts.clone();
        experts.sort_unstable();
        experts.dedup();
        experts
    }
}

/// The row numbers that one node took from an embedding.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Rows {
    pub node: u32,
    pub numbers: Vec<u32>,
}

impl Rows {
    pub(crate) fn are_tokens(&self, graph: &Graph) -> bool {
        let node = graph.nodes.get(self.node as usize);
        let table = node.and_then(|node| node.sources.first());
        table.is_some_and(|it| Component::of_gguf_name(&it.name) == Component::TOKEN_EMBEDDINGS)
    }
}

/// Bytes of one tensor, or of one expert's slice, that came from disk during a step.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Miss {
    pub model: u32,
    pub tensor: u32,
    pub expert: Option<u32>,
    /// The position of the first such byte in the tensor's file.
    pub file_offset: u64,
    pub bytes: u64,
}
