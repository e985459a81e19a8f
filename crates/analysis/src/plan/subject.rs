//! What is planned for: a model, how it is read, and what a trace measured of it.

use std::collections::BTreeMap;

use tokenroof_model::Model;
use tokenroof_trace::{Machine, ModelTable, Process, TensorRow};

use super::buffers::Session;
use super::{Caveat, Speeds};
use crate::cache::{Items, Requests, Run};

/// A part of the model that llama.cpp places as one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Site {
    /// Tables that tokens are looked up in. They stay on the CPU.
    Input,
    /// A layer with its KV cache, but without its experts.
    Layer(u32),
    Experts(u32),
    Output,
}

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Usage {
    /// The weights that are read, at some time, other than by the row.
    pub(super) weight_bytes: u64,
    /// Weights and KV cache, for one generated token.
    pub(super) read_bytes: f64,
    pub(super) largest_tensor_bytes: u64,
    /// For one generated token, if a trace timed it on the CPU.
    pub(super) cpu_seconds: Option<f64>,
    pub(super) traced_on_gpu: bool,
}

/// What only a trace tells. Times are for one generated token.
#[derive(Clone, Debug, Default)]
pub(super) struct Traced {
    pub(super) process: Process,
    pub(super) speeds: Speeds,
    pub(super) machine: Machine,
    pub(super) tokens_per_second: f64,
    pub(super) gpu_seconds: f64,
    /// What belongs to no site, such as building the graph.
    pub(super) other_seconds: f64,
    pub(super) copies_weights: bool,
}

pub struct Subject {
    pub(super) model: ModelTable,
    pub(super) items: Items,
    pub(super) runs: Vec<Run>,
    pub(super) sites: BTreeMap<Site, Usage>,
    /// For each tensor.
    pub(super) site_of: Vec<Site>,
    pub(super) session: Session,
    pub(super) traced: Option<Traced>,
    pub(super) caveats: Vec<Caveat>,
}

impl Site {
    pub(super) fn of_tensors(tensors: &[TensorRow]) -> Vec<Self> {
        let tied = !(tensors.iter()).any(|tensor| tensor.component == "Output Projection");
        let site = |tensor: &TensorRow| match tensor.layer {
            Some(layer) if tensor.experts.is_some() => Self::Experts(layer),
            Some(layer) => Self::Layer(layer),
            None if tied && tensor.component == "Token Embeddings" => Self::Output,
            None if tensor.component.ends_with("Embeddings") => Self::Input,
            None => Self::Output,
        };
        tensors.iter().map(site).collect()
    }
}

impl Subject {
    /// With each site's weights, and nothing of its time or its KV cache yet.
    pub(super) fn new(model: ModelTable, items: Items, runs: Vec<Run>, session: Session) -> Self {
        let site_of = Site::of_tensors(&model.tensors);
        let tokens = runs.iter().map(Run::generated_tokens).sum::<u64>() as f64;
        let mut read_bytes = vec![0.0; model.tensors.len()];
        let generating = (runs.iter().flat_map(Run::steps)).filter(|step| step.generates);
        for item in generating
            .flat_map(Requests::uses)
            .map(|used| used.item as usize)
        {
            read_bytes[items.tensors[item] as usize] += items.sizes[item] as f64;
        }
        let mut sites = BTreeMap::<_, Usage>::new();
        for ((tensor, &site), read_bytes) in model.tensors.iter().zip(&site_of).zip(read_bytes) {
            if read_bytes > 0.0 {
                let usage = sites.entry(site).or_default();
                usage.weight_bytes += tensor.size;
                usage.read_bytes += read_bytes / tokens;
                usage.largest_tensor_bytes = usage.largest_tensor_bytes.max(tensor.size);
            }
        }
        Self {
            model,
            items,
            runs,
            sites,
            site_of,
            session,
            traced: None,
            caveats: Vec::new(),
        }
    }

    /// As llama.cpp counts them, with any that only draft tokens.
    pub(super) fn layers(&self) -> u32 {
        let layers = self.model.tensors.iter().filter_map(|tensor| tensor.layer);
        layers.max().map_or(0, |last| last + 1)
    }

    pub fn model(&self) -> &ModelTable {
        &self.model
    }

    pub fn is_of(&self, model: &Model) -> bool {
        ModelTable::from(model).tensors == self.model.tensors
    }

    pub fn traced_machine(&self) -> Option<&Machine> {
        self.traced.as_ref().map(|traced| &traced.machine)
    }

    /// Those of the traced machine.
    pub fn speeds(&self) -> Speeds {
        (self.traced.as_ref()).map_or_else(Speeds::default, |traced| traced.speeds)
    }
}
