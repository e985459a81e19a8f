//! Checks records once, as they are read, so that analyses can index and add without checking.

use crate::{Extent, Fact, Graph, Happening, Info, Step, TensorRow};

/// 256 TiB, or 78 hours in nanoseconds: above any file, operand or step.
const MAX_AMOUNT: u64 = 1 << 48;
/// 36 years.
const MAX_TIME_NS: u64 = 1 << 60;
const MAX_INDEX: u32 = 1 << 16;

type Checked = Result<(), &'static str>;

fn require(holds: bool, otherwise: &'static str) -> Checked {
    if holds { Ok(()) } else { Err(otherwise) }
}

fn tensor(info: &Info, model: u32, tensor: u32) -> Result<&TensorRow, &'static str> {
    let model = info.models.get(model as usize);
    let row = model.and_then(|model| model.tensors.get(tensor as usize));
    row.ok_or("a record names a tensor that no table has")
}

fn layer_is_plausible(layer: Option<u32>) -> bool {
    layer.is_none_or(|layer| layer < MAX_INDEX)
}

pub(crate) fn fact(info: &Info, fact: &Fact) -> Checked {
    let known = |process: u32, model: u32| {
        let known =
            (process as usize) < info.processes.len() && (model as usize) < info.models.len();
        require(known, "a record names an unknown process or model")
    };
    match fact {
        Fact::Context(context) => {
            let times = [context.made_ns, context.making_ns];
            require(
                times.into_iter().max().flatten() < Some(MAX_TIME_NS),
                "a context has an impossible time",
            )?;
            known(context.process, context.model)
        }
        Fact::Load(load) => {
            require(
                load.time_ns.max(load.duration_ns) < MAX_TIME_NS,
                "a load has an impossible time",
            )?;
            known(load.process, load.model)
        }
        Fact::Model(model) => {
            let mut total = 0;
            model.tensors.iter().try_for_each(|tensor| {
                total = tensor.size.saturating_add(total);
                let plausible = (tensor.file as usize) < model.files.len()
                    && tensor.offset.max(total) < MAX_AMOUNT
                    && layer_is_plausible(tensor.layer)
                    && (1..=MAX_INDEX).contains(&tensor.experts.unwrap_or(1));
                require(plausible, "a tensor table has an impossible entry")
            })
        }
        _ => Ok(()),
    }
}

/// Gives, for each routing that the graph uses, the number of experts to choose from.
pub(crate) fn graph(info: &Info, graph: &Graph) -> Result<Vec<u32>, &'static str> {
    let mut expert_counts = Vec::new();
    let mut total = 0;
    for node in &graph.nodes {
        for operand in node.operands() {
            total = operand.bytes.saturating_add(total);
        }
        let plausible = total < MAX_AMOUNT
            && layer_is_plausible(node.layer)
            && node.routing.is_none_or(|index| index < MAX_INDEX);
        require(plausible, "a graph has an impossible node")?;
        let mut experts = MAX_INDEX;
        for (_, weight) in node.weights() {
            let tensor = tensor(info, weight.model, weight.tensor)?;
            match weight.extent {
                Extent::From(offset) => {
                    require(offset <= tensor.size, "a read lies outside its tensor")?
                }
                Extent::Experts => experts = experts.min(tensor.experts.unwrap_or(MAX_INDEX)),
                Extent::Rows => {}
            }
        }
        if let Some(index) = node.routing.map(|index| index as usize) {
            expert_counts.resize(expert_counts.len().max(index + 1), MAX_INDEX);
            expert_counts[index] = expert_counts[index].min(experts);
        }
    }
    Ok(expert_counts)
}

pub(crate) fn step(info: &Info, step: &Step, expert_counts: &[u32]) -> Checked {
    let is_known = (step.context as usize) < info.contexts.len();
    require(is_known, "a step names an unknown context")?;
    let amounts = [
        Some(step.duration_ns),
        step.overhead_ns,
        step.major_faults,
        step.disk_bytes,
        step.resident_bytes,
    ];
    let plausible = step.time_ns < MAX_TIME_NS
        && amounts.into_iter().max().flatten() < Some(MAX_AMOUNT)
        && step.prompt_tokens <= step.tokens
        && (step.batch.is_empty() || step.batch.len() == step.tokens as usize);
    require(plausible, "a step has an impossible time or count")?;
    for event in &step.events {
        let amount = match event.what {
            Happening::Cores(it) => {
                it.span_ns | it.running_ns | it.waiting_ns | it.others_ns | it.stolen_ns
            }
            Happening::Paged(it) => it.budget | it.missed_bytes | it.waited_ns.unwrap_or(0),
            _ => 0,
        };
        require(
            event.time_ns < MAX_TIME_NS && amount < MAX_AMOUNT,
            "an event has an impossible time",
        )?;
    }
    let fits =
        step.timings.len() == step.graph.nodes.len() && step.routing.len() >= expert_counts.len();
    require(fits, "a step does not fit its graph")?;
    for (index, routing) in step.routing.iter().enumerate() {
        let count = expert_counts.get(index).copied().unwrap_or(MAX_INDEX);
        let plausible = routing.per_token > 0
            && layer_is_plausible(routing.layer)
            && routing.experts.iter().all(|&id| id < count);
        require(plausible, "a step routes to an expert that the model lacks")?;
    }
    step.misses.iter().flatten().try_for_each(|miss| {
        let tensor = tensor(info, miss.model, miss.tensor)?;
        let plausible = miss.bytes <= tensor.size
            && miss.file_offset < MAX_AMOUNT
            && miss.expert.is_none_or(|id| Some(id) < tensor.experts);
        require(plausible, "a miss lies outside its tensor")
    })
}
