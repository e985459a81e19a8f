//! Which of a model's weights one step read.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Weak};

use serde::Serialize;
use tokenroof_trace::{Extent, Graph, Miss, Step};

/// What a graph reads whatever the routing, and which tensors the routing picks slices of.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize)]
pub struct Pattern {
    /// Tensors and the bytes read of them.
    pub fixed: BTreeMap<u32, u64>,
    /// For each of [`Step::routing`], a tensor each time that a node reads its chosen slices.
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

#[derive(Default)]
pub(super) struct Patterns {
    pub(super) all: Vec<Pattern>,
    numbers: HashMap<Pattern, usize>,
    last: Option<(Weak<Graph>, usize)>,
}

impl Patterns {
    /// The number of the step's pattern, counting only the weights of `model`.
    pub(super) fn number(&mut self, step: &Step, model: u32) -> usize {
        if let Some((graph, number)) = &self.last
            && graph.as_ptr() == Arc::as_ptr(&step.graph)
        {
            return *number;
        }
        let entry = self.numbers.entry(pattern_of(&step.graph, model));
        let number = *entry.or_insert_with_key(|pattern| {
            self.all.push(pattern.clone());
            self.all.len() - 1
        });
        self.last = Some((Arc::downgrade(&step.graph), number));
        number
    }
}

fn pattern_of(graph: &Graph, model: u32) -> Pattern {
    let mut pattern = Pattern::default();
    for node in &graph.nodes {
        for (source, weight) in node.weights().filter(|(_, weight)| weight.model == model) {
            if weight.extent != Extent::Experts {
                let bytes = pattern.fixed.entry(weight.tensor).or_default();
                *bytes = bytes.saturating_add(source.bytes);
            } else if let Some(routing) = node.routing.map(|index| index as usize) {
                if pattern.routed.len() <= routing {
                    pattern.routed.resize(routing + 1, Vec::new());
                }
                pattern.routed[routing].push(weight.tensor);
            }
        }
    }
    pattern
}

/// Replaces `chosen` with the step's, reusing its memory.
pub(super) fn choose(step: &Step, chosen: &mut Vec<Chosen>) {
    chosen.resize_with(step.routing.len(), || Chosen {
        experts: Vec::new(),
        complete: false,
    });
    for (each, routing) in chosen.iter_mut().zip(&step.routing) {
        each.experts.clone_from(&routing.experts);
        each.experts.sort_unstable();
        each.experts.dedup();
        each.complete = routing.complete;
    }
}
