//! What a run was given, as far as one phase of its trace shows it.

use std::collections::{BTreeMap, BTreeSet};

use tokenroof_llama::Operator;
use tokenroof_trace::{Info, Node, Place, Process, Role, Step};

use super::sums::Sums;
use crate::cost::{Costs, Holder, Label};

/// A component of one layer.
pub(super) type Slot = (Holder, Option<u32>);

#[derive(Clone, Debug)]
pub(crate) struct Setup {
    pub(crate) process: Process,
    pub(crate) threads: Option<u32>,
    pub(crate) flash_attention: bool,
    pub(crate) kv_types: BTreeSet<String>,
    pub(crate) largest_batch: u32,
    pub(crate) on_gpu: bool,
    pub(crate) all_on_gpu: bool,
    /// Its path: `general.name` is often a hash.
    pub(super) model: String,
    /// The number of weights, which tells models apart whatever their types.
    pub(super) parameters: f64,
    pub(super) model_bytes: f64,
    pub(super) machine: String,
    /// The tokens' mean position.
    pub(super) depth: Option<f64>,
    /// The mean number of tokens in a step, and of drafted ones on top of those.
    pub(super) batch: f64,
    pub(super) drafted: f64,
    pub(super) context_length: Option<u32>,
    /// For a token.
    pub(super) disk_bytes: f64,
    pub(super) weights: BTreeMap<Slot, Weight>,
    /// By operator.
    pub(super) backends: BTreeMap<(String, Slot), String>,
    pub(super) fused: BTreeSet<String>,
}

#[derive(Clone, Debug)]
pub(super) struct Weight {
    pub(super) data_type: String,
    pub(super) backend: String,
    pub(super) place: Place,
    pub(super) bytes: u64,
}

pub(super) fn slot(label: &Label) -> Slot {
    (label.holder, label.layer)
}

impl Setup {
    pub(super) fn of(sample: &Step, sums: &Sums, info: &Info) -> Self {
        let context = info.context_of(sample);
        let model = &info.models[context.model as usize];
        let nodes = &sample.graph.nodes;
        let (mut weights, mut backends) = (BTreeMap::new(), BTreeMap::new());
        let mut fused = BTreeSet::new();
        let mut costs = Costs::default();
        let (costs, labels) = costs.of(sample, info);
        for cost in costs {
            let label = &labels[cost.label];
            backends.insert((label.op.clone(), slot(label)), label.backend.clone());
            fused.extend(label.op.contains('+').then(|| label.op.clone()));
            let read = cost.nodes(&sample.graph).iter().flat_map(Node::weights);
            if let Some((source, weight)) = read.max_by_key(|(source, _)| source.bytes) {
                let weight = Weight {
                    data_type: label.data_type.clone().unwrap_or_default(),
                    backend: label.backend.clone(),
                    place: weight.place,
                    bytes: source.bytes,
                };
                weights.insert(slot(label), weight);
            }
        }
        let sources = nodes.iter().flat_map(|node| &node.sources);
        let caches = sources.filter(|source| source.role == Role::KvCache);
        let count = |dims: &[u64]| dims.iter().map(|&dim| dim as f64).product::<f64>();
        let mut in_layers = weights.iter().filter(|(slot, _)| slot.1.is_some());
        let is_flash = |node: &Node| node.operator() == Operator::FlashAttention;
        let path = model.files.first().map(|file| &file.path);
        Self {
            process: info.processes[context.process as usize].clone(),
            threads: sample.threads,
            flash_attention: nodes.iter().any(is_flash),
            kv_types: caches.map(|cache| cache.data_type.to_uppercase()).collect(),
            largest_batch: sample.tokens,
            on_gpu: weights.values().any(|weight| weight.place == Place::Device),
            all_on_gpu: in_layers.all(|(_, weight)| weight.place == Place::Device),
            model: path.or(model.name.as_ref()).cloned().unwrap_or_default(),
            parameters: model.tensors.iter().map(|tensor| count(&tensor.dims)).sum(),
            model_bytes: model.weight_bytes() as f64,
            machine: info.run.machine.cpu.clone(),
            depth: (!sample.batch.is_empty()).then(|| sums.positions / sums.evaluated),
            batch: (sums.evaluated - sums.drafted) / sums.steps as f64,
            drafted: sums.drafted / sums.steps as f64,
            context_length: context.length,
            disk_bytes: sums.disk_bytes / sums.tokens,
            weights,
            backends,
            fused,
        }
    }
}
