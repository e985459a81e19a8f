//! What is planned for: a model, how it is read, and what a trace measured of it.

use std::collections::BTreeMap;
use std::sync::OnceLock;

use tokenroof_llama::command::CommandLine;
use tokenroof_llama::cpu_cost::{self, Work};
use tokenroof_llama::kv_cache::{CacheLayout, CacheSettings};
use tokenroof_llama::session::Session;
use tokenroof_llama::settings::{Settings, Shape};
use tokenroof_llama::usage::ties_embeddings;
use tokenroof_model::{Component, Model};
use tokenroof_trace::{Machine, ModelTable, TensorRow};

use super::layer_cache::Cache;
use super::peaks::Widths;
use super::{Caveat, Speeds};
use crate::cache::{AccessLog, Items};
use crate::model::Note;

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
    /// For one generated token: weights, and the KV cache as far as a trace read it.
    pub(super) read_bytes: f64,
    /// The weights that take part in a token.
    pub(super) active_weights: f64,
    pub(super) work: Work,
    pub(super) largest_tensor_bytes: u64,
    /// For one generated token, if a trace timed it on the CPU.
    pub(super) cpu_seconds: Option<f64>,
    pub(super) traced_on_gpu: bool,
}

/// What only a trace tells. Times are for one generated token.
#[derive(Clone, Debug)]
pub(super) struct Traced {
    pub(super) command: CommandLine,
    pub(super) session: Session,
    pub(super) cache: Cache,
    pub(super) speeds: Speeds,
    pub(super) machine: Machine,
    pub(super) tokens_per_second: f64,
    pub(super) gpu_seconds: f64,
    /// What belongs to no site, such as building the graph.
    pub(super) other_seconds: f64,
    pub(super) copies_weights: bool,
}

#[derive(Clone, Debug)]
pub struct Subject {
    pub(super) model: ModelTable,
    pub(super) items: Items,
    /// For each tensor, the bytes that a generated token reads.
    pub(super) read_bytes: Vec<f64>,
    /// A trace's, or else made up when weights must come from disk.
    pub(super) runs: OnceLock<Vec<AccessLog>>,
    pub(super) sites: BTreeMap<Site, Usage>,
    /// For each tensor.
    pub(super) site_of: Vec<Site>,
    pub(super) widths: Widths,
    /// This and `layout` come from the model's header.
    pub(super) shape: Option<Shape>,
    pub(super) layout: Option<CacheLayout>,
    pub(super) traced: Option<Traced>,
    pub(super) caveats: Vec<Caveat>,
}

impl Site {
    pub(super) fn of_tensors(tensors: &[TensorRow]) -> Vec<Self> {
        let components = Vec::from_iter(tensors.iter().map(TensorRow::typed_component));
        let tied = ties_embeddings(components.iter().copied());
        let site = |(tensor, component): (&TensorRow, Component)| match tensor.layer {
            Some(layer) if tensor.experts.is_some() => Self::Experts(layer),
            Some(layer) => Self::Layer(layer),
            None if tied && component == Component::TOKEN_EMBEDDINGS => Self::Output,
            None if component.is_looked_up() => Self::Input,
            None => Self::Output,
        };
        tensors.iter().zip(components).map(site).collect()
    }
}

impl Subject {
    /// `None` if neither the header nor the trace tells.
    pub(super) fn cache(&self, settings: &CacheSettings) -> Option<Cache> {
        let layout = self.layout.as_ref().filter(|_| settings.context > 0);
        let sized = layout.and_then(|layout| layout.sized(settings));
        let derived = sized.map(|sized| Cache::of(&sized, settings.slots));
        let Some(traced) = self.traced.as_ref().filter(|it| it.cache.bytes() > 0) else {
            return derived;
        };
        let then = &traced.session.cache;
        let Some(mut cache) = derived else {
            // A sliding window's cache does not grow with the context, and only the header tells.
            let is_same = (then.context, then.types) == (settings.context, settings.types);
            return is_same.then(|| traced.cache.clone());
        };
        if then == settings {
            let scale = traced.cache.bytes() as f64 / cache.bytes().max(1) as f64;
            for layer in cache.layers.values_mut() {
                layer.bytes = (layer.bytes as f64 * scale) as u64;
            }
        }
        Some(cache)
    }

    /// With each site's weights, and nothing of its time or its KV cache yet.
    pub(super) fn new(
        model: ModelTable,
        items: Items,
        read_bytes: Vec<f64>,
        widths: Widths,
    ) -> Self {
        let site_of = Site::of_tensors(&model.tensors);
        let mut sites = BTreeMap::<_, Usage>::new();
        for ((tensor, &site), &read_bytes) in model.tensors.iter().zip(&site_of).zip(&read_bytes) {
            if read_bytes > 0.0 {
                let usage = sites.entry(site).or_default();
                let weights: f64 = tensor.dims.iter().map(|&length| length as f64).product();
                let active = weights * read_bytes / tensor.size as f64;
                usage.weight_bytes += tensor.size;
                usage.read_bytes += read_bytes;
                usage.active_weights += active;
                let is_routed = tensor.experts.is_some();
                usage.work += cpu_cost::product(&tensor.data_type, &tensor.dims, active, is_routed);
                usage.largest_tensor_bytes = usage.largest_tensor_bytes.max(tensor.size);
            }
        }
        Self {
            model,
            items,
            read_bytes,
            runs: OnceLock::new(),
            sites,
            site_of,
            widths,
            shape: None,
            layout: None,
            traced: None,
            caveats: Vec::new(),
        }
    }

    /// With the header, a KV cache can be sized for other settings than the traced ones.
    pub fn learn_header(&mut self, model: &Model) {
        self.shape = Some(Settings::of(model).shape());
        self.layout = CacheLayout::of(model);
    }

    /// As llama.cpp counts them, with any that only draft tokens.
    pub(super) fn layers(&self) -> u32 {
        let layers = self.model.tensors.iter().filter_map(|tensor| tensor.layer);
        layers.max().map_or(0, |last| last + 1)
    }

    pub(super) fn trained_context(&self) -> Option<u64> {
        self.shape.as_ref()?.trained_context
    }

    /// Such a model makes many tokens in each of many passes, so a token has no time of its own.
    pub(super) fn denoises(&self) -> bool {
        self.caveats.contains(&Caveat::Header(Note::Diffusion))
    }

    pub(super) fn has_experts(&self) -> bool {
        self.sites.keys().any(|it| matches!(it, Site::Experts(_)))
    }

    pub(super) fn copies_weights(&self) -> bool {
        self.traced.iter().any(|traced| traced.copies_weights)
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
    pub(super) fn speeds(&self) -> Speeds {
        self.traced.as_ref().map(|it| it.speeds).unwrap_or_default()
    }
}
