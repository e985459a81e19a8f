//! Follows a scheduler's graph from planning to running, so that a reused graph is not read again.

use std::collections::BTreeSet;

use super::describe;
use super::ggml::{self, Ggml};
use super::link::Call;
use super::recorder::{self, Recorder};
use super::survey::Survey;
use crate::records::{Address, Graph, Node, Record};

/// A server alternates between a few batch shapes.
const GRAPH_SLOTS: usize = 16;

#[derive(Default)]
pub(super) struct Scheduler {
    /// The graph that has memory.
    pub(super) plan: Option<Plan>,
    /// The flags to put back once memory is planned.
    former_flags: Vec<(Address, i32)>,
    slots: [Vec<Node>; GRAPH_SLOTS],
    next_slot: usize,
}

#[derive(Default)]
pub(super) struct Plan {
    pub(super) graph: Address,
    pub(super) survey: Survey,
    /// Whether the expert ids outlast the step.
    pub(super) keeps_routers: bool,
    /// Where the graph was recorded.
    slot: Option<u32>,
}

impl Scheduler {
    pub(super) fn forget_graphs(&mut self) {
        self.slots = Default::default();
        self.plan.iter_mut().for_each(|plan| plan.slot = None);
    }
}

impl Recorder {
    /// Takes the plan of a graph that is about to run, with the slot in which the graph is recorded.
    pub(super) fn take_plan(
        &mut self,
        ggml: &Ggml,
        address: Address,
        graph: Address,
    ) -> (Plan, u32) {
        let scheduler = self.schedulers.entry(address).or_default();
        let planned = scheduler.plan.take().filter(|plan| plan.graph == graph);
        // Without a plan the graph has no memory yet, and its address will not say when it changes.
        let mut plan = planned.unwrap_or_else(|| Plan {
            survey: Survey::of(ggml, graph),
            ..Plan::default()
        });
        let slot = plan.slot.unwrap_or_else(|| {
            self.record_graph(ggml, address, describe::nodes(ggml, graph, &plan.survey))
        });
        plan.slot = Some(slot);
        (plan, slot)
    }

    fn record_graph(&mut self, ggml: &Ggml, address: Address, nodes: Vec<Node>) -> u32 {
        let scheduler = self.schedulers.entry(address).or_default();
        if let Some(slot) = scheduler.slots.iter().position(|known| *known == nodes) {
            return slot as u32;
        }
        let slot = scheduler.next_slot;
        scheduler.next_slot = (slot + 1) % GRAPH_SLOTS;
        scheduler.slots[slot].clone_from(&nodes);
        let operands = nodes
            .iter()
            .flat_map(|node| node.sources.iter().chain([&node.result]));
        let buffers: BTreeSet<_> = operands
            .filter_map(|operand| Some(operand.stored.as_ref()?.buffer))
            .collect();
        let graph = Graph {
            scheduler: address,
            slot: slot as u32,
            buffers: buffers
                .into_iter()
                .map(|buffer| self.describe_buffer(ggml, buffer))
                .collect(),
            compute_buffers: ggml.compute_buffers(address),
            nodes,
        };
        self.named.insert(address);
        self.hold(&Record::Graph(graph));
        slot as u32
    }
}

/// Plans a graph's memory, with the expert ids kept if a device may compute them.
fn plan_memory(call: &Call, will_run: bool) -> usize {
    let [address, graph, ..] = call.arguments;
    recorder::guarded_with(|recorder| {
        recorder.end_loading();
        let ggml = recorder.ggml(call)?;
        let scheduler = recorder.schedulers.entry(address).or_default();
        let (survey, keeps_routers) = (Survey::of(ggml, graph), ggml.has_device(address));
        scheduler.former_flags = if keeps_routers {
            survey.keep_routers()
        } else {
            Vec::new()
        };
        scheduler.plan = will_run.then_some(Plan {
            graph,
            survey,
            keeps_routers,
            slot: None,
        });
        Some(())
    });
    let result = call.pass_on();
    recorder::guarded_with(|recorder| {
        for (tensor, flags) in recorder
            .schedulers
            .get_mut(&address)?
            .former_flags
            .drain(..)
        {
            ggml::replace_flags(tensor, flags);
        }
        Some(())
    });
    result
}

/// The memory plan made here is reused for every later graph that fits it.
pub(super) fn on_reserve(call: &Call) -> usize {
    plan_memory(call, false)
}

pub(super) fn on_allocate(call: &Call) -> usize {
    plan_memory(call, true)
}

pub(super) fn on_reset(call: &Call) -> usize {
    recorder::guarded_with(|recorder| recorder.schedulers.get_mut(&call.arguments[0])?.plan.take());
    call.pass_on()
}
