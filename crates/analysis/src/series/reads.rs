//! Which of a model's weights one step read.

use std::collections::BTreeMap;

use serde::Serialize;
use tokenroof_trace::{Extent, Graph, Miss, Routing};

use crate::tallies::{entry, grow};

/// What a graph reads whatever the routing, and which tensors the routing picks slices of.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize)]
pub struct Pattern {
    /// Tensors and the bytes read of them.
    pub fixed: BTreeMap<u32, u64>,
    /// For each of a step's routings, a tensor each time that a node reads its chosen slices.
    pub routed: Vec<Vec<u32>>,
}

#[derive(Clone, Debug)]
pub struct Reads {
    pub step: u64,
    /// An index into the model's patterns.
    pub pattern: usize,
    pub routing: Vec<Chosen>,
    pub misses: Vec<Miss>,
}

/// The experts that any of a step's tokens took from one router.
#[derive(Clone, Debug)]
pub struct Chosen {
    /// Ascending, each once.
    pub experts: Vec<u32>,
    /// Whether every choice was seen.
    pub complete: bool,
}

impl Chosen {
    pub(super) fn of(routing: &Routing) -> Self {
        Self {
            experts: routing.chosen(),
            complete: routing.complete,
        }
    }
}

impl Pattern {
    /// Counts only the weights of `model`.
    pub(super) fn of(graph: &Graph, model: u32) -> Self {
        let mut pattern = Pattern::default();
        for node in &graph.nodes {
            for (source, weight) in node.weights().filter(|(_, weight)| weight.model == model) {
                if weight.extent != Extent::Experts {
                    let bytes = pattern.fixed.entry(weight.tensor).or_default();
                    grow(bytes, source.bytes);
                } else if let Some(routing) = node.routing {
                    entry(&mut pattern.routed, routing as usize).push(weight.tensor);
                }
            }
        }
        pattern
    }
}
