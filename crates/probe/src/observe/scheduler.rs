//! What is remembered of one of ggml's schedulers.

use std::hash::{DefaultHasher, Hash, Hasher};

use super::sampling::Sampler;
use super::survey::Survey;
use crate::records::{Address, Node};

/// A server alternates between a few batch shapes.
const GRAPH_SLOTS: usize = 16;

#[derive(Default)]
pub(super) struct Scheduler {
    /// The graph that has memory.
    pub(super) plan: Option<Planned>,
    /// The flags to put back once memory is planned.
    pub(super) former_flags: Vec<(Address, i32)>,
    pub(super) sampler: Sampler,
    /// Whether its last step was left running on its devices.
    pub(super) is_unfinished: bool,
    slots: [Vec<Node>; GRAPH_SLOTS],
    kinds: [u64; GRAPH_SLOTS],
    pub(super) prints: [Option<u64>; GRAPH_SLOTS],
    next_slot: usize,
}

#[derive(Default)]
pub(super) struct Planned {
    pub(super) graph: Address,
    pub(super) survey: Survey,
    /// Whether the expert ids outlast the step.
    pub(super) keeps_routers: bool,
    /// The same for the survey's weights.
    pub(super) keeps_weights: bool,
    /// Where the graph was recorded.
    pub(super) slot: Option<u32>,
}

impl Scheduler {
    /// The slot that holds this graph, and whether it was only just put there.
    pub(super) fn slot_of(&mut self, nodes: &[Node]) -> (u32, bool) {
        if let Some(slot) = self.slots.iter().position(|known| known == nodes) {
            return (slot as u32, false);
        }
        let slot = self.next_slot;
        self.next_slot = (slot + 1) % GRAPH_SLOTS;
        nodes.clone_into(&mut self.slots[slot]);
        self.kinds[slot] = kind(nodes);
        (slot as u32, true)
    }

    pub(super) fn slot_with(&self, print: u64) -> Option<u32> {
        self.prints
            .iter()
            .position(|&it| it == Some(print))
            .map(|slot| slot as u32)
    }

    pub(super) fn kind_of(&self, slot: u32) -> u64 {
        self.kinds[slot as usize]
    }

    pub(super) fn forget_graphs(&mut self) {
        (self.slots, self.prints) = Default::default();
        self.plan.iter_mut().for_each(|plan| plan.slot = None);
    }
}

/// The same for graphs whose sizes differ by less than a power of two. The names of a node's sources
/// tell its back end.
fn kind(nodes: &[Node]) -> u64 {
    let mut hasher = DefaultHasher::new();
    for node in nodes {
        (node.index, node.op.bytes()).hash(&mut hasher);
        for source in &node.sources {
            let copied_for = source.name.bytes().rsplitn(3, |&byte| byte == b'#').nth(2);
            (copied_for, source.dims.map(|len| len.leading_zeros() as u8)).hash(&mut hasher);
        }
    }
    hasher.finish()
}
