//! What is planned for: a model, how it is read, and what a trace measured of it.

use std::collections::BTreeMap;

use tokenroof_llama::command::CommandLine;
use tokenroof_llama::kv_cache::kv_cache;
use tokenroof_llama::kv_type::KvTypes;
use tokenroof_llama::usage::ties_embeddings;
use tokenroof_model::{Component, Model};
use tokenroof_trace::{Machine, ModelTable, TensorRow};

use super::session::{Session, total};
use super::{Caveat, Error, Speeds};
use crate::cache::{AccessLog, Items};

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
    pub(super) command: CommandLine,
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
    pub(super) runs: Vec<AccessLog>,
    pub(super) sites: BTreeMap<Site, Usage>,
    /// For each tensor.
    pub(super) site_of: Vec<Site>,
    pub(super) session: Session,
    pub(super) traced: Option<Traced>,
    pub(super) caveats: Vec<Caveat>,
}

impl Site {
    pub(super) fn of_tensors(tensors: &[TensorRow]) -> Vec<Self> {
        let tied = ties_embeddings(tensors.iter().map(TensorRow::typed_component));
        let site = |tensor: &TensorRow| match tensor.layer {
            Some(layer) if tensor.experts.is_some() => Self::Experts(layer),
            Some(layer) => Self::Layer(layer),
            None if tied && tensor.typed_component() == Component::TOKEN_EMBEDDINGS => Self::Output,
            None if tensor.typed_component().is_looked_up() => Self::Input,
            None => Self::Output,
        };
        tensors.iter().map(site).collect()
    }
}

impl Subject {
    /// With each site's weights, and nothing of its time or its KV cache yet.
    pub(super) fn new(
        model: ModelTable,
        items: Items,
        runs: Vec<AccessLog>,
        session: Session,
    ) -> Self {
        let site_of = Site::of_tensors(&model.tensors);
        let tokens = runs.iter().map(AccessLog::generated_tokens).sum::<u64>() as f64;
        let read_bytes = items.generating_bytes(&runs);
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

    /// Sizes a traced KV cache anew. The model's header, if it is at hand, tells which layers have
    /// a window. `command` sets the cache where `context` and `types` do not.
    pub fn resize_cache(
        &mut self,
        model: Option<&Model>,
        command: &CommandLine,
        context: Option<u64>,
        types: Option<KvTypes>,
    ) -> Result<(), Error> {
        let (context, types) = (context.or(command.context()), types.or(command.kv_types()));
        let model = model.filter(|model| self.is_of(model));
        let session = &mut self.session;
        let traced_bytes = total(&session.kv_bytes);
        let new_context = context.unwrap_or(session.context);
        let new_types = types.unwrap_or(session.kv_types);
        let unchanged = new_context == session.context && new_types == session.kv_types;
        let cache = model.and_then(|model| kv_cache(model, new_context, new_types));
        let lacking = model.map_or(Error::NeedsModel, |_| Error::UnknownCache);
        match cache.filter(|_| new_context > 0) {
            Some(cache) => session.kv_bytes = cache.bytes_by_layer(),
            None if new_types != session.kv_types => return Err(lacking),
            None if traced_bytes == 0 || session.context == 0 => {
                self.caveats.push(Caveat::KvUnknown);
            }
            None if unchanged => {}
            // A sliding window's cache does not grow with the context, and only the header tells.
            None => return Err(lacking),
        }
        if !unchanged {
            self.caveats.push(Caveat::TracedDepth);
        } else if traced_bytes > 0 {
            let scale = traced_bytes as f64 / total(&session.kv_bytes).max(1) as f64;
            for bytes in session.kv_bytes.values_mut() {
                *bytes = (*bytes as f64 * scale) as u64;
            }
        }
        (session.context, session.kv_types) = (new_context, new_types);
        session.context_given = context.is_some();
        if let Some(model) = model {
            session.size_shorter_caches(model);
        }
        Ok(())
    }
}
