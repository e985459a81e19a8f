//! Follows a scheduler's graph from planning to running, so that a reused graph is not read again.

use std::collections::BTreeSet;

use super::describe;
use super::recorder::{self, Recorder};
use super::scheduler::Planned;
use super::survey::Survey;
use crate::host::ggml::{self, Ggml};
use crate::host::link::Hooked;
use crate::pager;
use crate::records::{Address, Graph, Node, Record};

impl Recorder {
    /// Takes the plan of a graph that is about to run, with the slot in which the graph is recorded.
    pub(super) fn take_plan(
        &mut self,
        ggml: &Ggml,
        address: Address,
        has_scheduler: bool,
        graph: Address,
    ) -> (Planned, u32) {
        let scheduler = self.schedulers.entry(address).or_default();
        let planned = scheduler.plan.take().filter(|plan| plan.graph == graph);
        // Without a plan the graph has no memory yet, and its address will not say when it changes.
        let mut plan = planned.unwrap_or_else(|| Planned {
            survey: Survey::of(ggml, graph),
            ..Planned::default()
        });
        // Without a scheduler every step has a new graph, and describing each would slow the host.
        let print = (!has_scheduler).then(|| describe::fingerprint(ggml, graph));
        let slot = plan
            .slot
            .or_else(|| scheduler.slot_with(print?))
            .unwrap_or_else(|| {
                let slot = self.record_graph(
                    ggml,
                    address,
                    has_scheduler,
                    describe::nodes(ggml, graph, &plan.survey),
                );
                self.schedulers.entry(address).or_default().prints[slot as usize] = print;
                slot
            });
        plan.slot = Some(slot);
        (plan, slot)
    }

    fn record_graph(
        &mut self,
        ggml: &Ggml,
        address: Address,
        has_scheduler: bool,
        nodes: Vec<Node>,
    ) -> u32 {
        let scheduler = self.schedulers.entry(address).or_default();
        let (slot, is_new) = scheduler.slot_of(&nodes);
        if !is_new {
            return slot;
        }
        let operands = nodes
            .iter()
            .flat_map(|it| it.sources.iter().chain([&it.result]));
        let stored = operands.filter_map(|operand| operand.stored.as_ref());
        let buffers: BTreeSet<_> = stored.map(|stored| stored.buffer).collect();
        let describe = |buffer| self.describe_buffer(ggml, buffer);
        let graph = Graph {
            scheduler: address,
            slot,
            buffers: buffers.into_iter().map(describe).collect(),
            compute_buffers: match has_scheduler {
                true => ggml.compute_buffers(address),
                false => Vec::new(),
            },
            nodes,
        };
        self.named.insert(address);
        self.hold(&Record::Graph(graph));
        slot
    }
}

/// Plans a graph's memory, with the expert ids kept if a device may compute them.
fn plan_memory(call: &Hooked, will_run: bool) -> usize {
    let [address, graph, ..] = call.arguments;
    recorder::guarded_with(|recorder| {
        recorder.end_loading();
        let ggml = recorder.ggml(call)?;
        let scheduler = recorder.schedulers.entry(address).or_default();
        // Keeping them moves other tensors, and Vulkan's fusions depend on where those lie.
        let keeps_routers =
            pager::is_traced() && ggml.backends(address).any(|it| ggml.is_device(it));
        let survey = Survey::of(ggml, graph);
        scheduler.former_flags = survey.keep_routers(keeps_routers);
        scheduler.plan = will_run.then_some(Planned {
            graph,
            survey,
            keeps_routers,
            keeps_weights: true,
            slot: None,
        });
        Some(())
    });
    let result = call.pass_on();
    recorder::guarded_with(|recorder| {
        let scheduler = recorder.schedulers.get_mut(&address)?;
        for (tensor, flags) in scheduler.former_flags.drain(..) {
            ggml::replace_flags(tensor, flags);
        }
        Some(())
    });
    result
}

/// The memory plan made here is reused for every later graph that fits it.
pub(crate) fn on_reserve(call: &Hooked) -> usize {
    plan_memory(call, false)
}

pub(crate) fn on_allocate(call: &Hooked) -> usize {
    pager::survey(call);
    plan_memory(call, true)
}

pub(crate) fn on_reset(call: &Hooked) -> usize {
    recorder::guarded_with(|recorder| recorder.schedulers.get_mut(&call.arguments[0])?.plan.take());
    call.pass_on()
}
