//! What is remembered of one of ggml's schedulers.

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
    slots: [Vec<Node>; GRAPH_SLOTS],
    next_slot: usize,
}

#[derive(Default)]
pub(super) struct Planned {
    pub(super) graph: Address,
    pub(super) survey: Survey,
    /// Whether the expert ids outlast the step.
    pub(super) keeps_routers: bool,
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
        (slot as u32, true)
    }

    pub(super) fn forget_graphs(&mut self) {
        self.slots = Default::default();
        self.plan.iter_mut().for_each(|plan| plan.slot = None);
    }
}
