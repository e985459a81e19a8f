//! How much of each tensor a generated token reads.

use tokenroof_model::{Block, Component, Model, Purpose, Tensor};

use crate::architecture::Quirk;
use crate::idle::Idle;
use crate::ollama::is_embedding_gemma;
use crate::packing::Packing;
use crate::passes::{DepthMemory, passes};
use crate::settings::{Name, PerLayer, Settings};

/// What one tensor adds to the model's figures.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TensorUse {
    pub parameters: u64,
    /// Those that take part in a token. Of experts, the mean share.
    pub active_parameters: u64,
    /// Of experts, the mean share. A layer that is passed twice is read twice.
    pub bytes_per_token: u64,
}

/// Without a matrix of its own, the output is the product with the token embeddings.
pub fn ties_embeddings(mut components: impl Iterator<Item = Component>) -> bool {
    !components.any(|component| component == Component::OUTPUT_PROJECTION)
}

/// One entry for each of the model's tensors, in their order.
pub fn tensor_uses(model: &Model) -> Vec<TensorUse> {
    let (reads, packing) = (Reads::of(model), Packing::of(model));
    let use_of = |tensor| reads.of_tensor(tensor, packing.parameters(tensor));
    model.tensors().iter().map(use_of).collect()
}

/// So many parts of so many.
#[derive(Clone, Copy)]
struct Share(u64, u64);

impl Share {
    const ALL: Self = Self(1, 1);

    fn of(self, whole: u64) -> u64 {
        let Self(taken, parts) = self;
        match taken < parts {
            true => (u128::from(whole) * u128::from(taken) / u128::from(parts)) as u64,
            false => whole,
        }
    }
}

struct Reads<'a> {
    experts: Option<u64>,
    idle: Idle,
    is_tied: bool,
    experts_used: PerLayer<'a>,
    value_experts_used: Option<u64>,
    /// Of a table that is looked up by n-gram, for each layer that it serves.
    ngram_rows: u64,
    ngram_layers: u64,
    passes: Vec<u64>,
    depth_memory: Option<DepthMemory>,
}

impl<'a> Reads<'a> {
    fn of(model: &'a Model) -> Self {
        let settings = Settings::of(model);
        let heads = Name(
            "ple.heads_per_ngram",
            &["heads_per_ngram", "engram_n_heads"],
        );
        let ngrams = settings.longest_ngram().zip(settings.positive(heads));
        let served = settings.numbers(Name("ple.layers", &[]));
        Self {
            experts: settings.shape().experts,
            idle: Idle::of(model, &settings),
            is_tied: ties_embeddings(model.tensors().iter().map(|tensor| tensor.component)),
            experts_used: settings.experts_used(),
            value_experts_used: settings.positive(Name("attention.value_expert_used_count", &[])),
            ngram_rows: ngrams.map_or(1, |(longest, heads)| (longest - 1).saturating_mul(heads)),
            ngram_layers: served.map_or(1, |layers| layers.len().max(1) as u64),
            passes: passes(&settings).unwrap_or_default(),
            depth_memory: DepthMemory::of(&settings),
        }
    }

    fn of_tensor(&self, tensor: &Tensor, parameters: u64) -> TensorUse {
        let share = self.share(tensor);
        let row = Share(1, rows(tensor)).of(tensor.size);
        let bytes = match tensor.component.purpose() {
            Purpose::Tokens if self.is_tied => tensor.size.saturating_add(row),
            Purpose::Tokens | Purpose::Positions => row,
            _ => tensor.size,
        };
        let passes = match tensor.layer {
            Some(layer) => self.passes.get(layer as usize).copied(),
            None => self.depth_memory.and_then(|it| it.uses(&tensor.name)),
        };
        TensorUse {
            parameters,
            active_parameters: share.of(parameters),
            bytes_per_token: share.of(bytes).saturating_mul(passes.unwrap_or(1)),
        }
    }

    /// The token embeddings take part whole, as publishers count them.
    fn share(&self, tensor: &Tensor) -> Share {
        let component = tensor.component;
        let used = self.experts_used.at(tensor.layer.unwrap_or(0));
        let of_experts = |used: Option<u64>| {
            let all = tensor.expert_count().map(u64::from).or(self.experts);
            used.zip(all)
                .map_or(Share::ALL, |(used, all)| Share(used, all))
        };
        match (component.block(), component.purpose()) {
            _ if self.idle.contains(tensor) => Share(0, 1),
            (Block::Experts, Purpose::Value) => of_experts(self.value_experts_used.or(used)),
            (Block::Experts, _) => of_experts(used),
            (Block::Engram, Purpose::Rows) => Share(self.ngram_rows, rows(tensor)),
            (Block::Embeddings, Purpose::Rows) => Share(
                self.ngram_rows.saturating_mul(self.ngram_layers),
                rows(tensor),
            ),
            (_, Purpose::Rows) => Share(1, rows(tensor)),
            // A stack of adapters, of which each token takes one.
            _ if tensor.name.contains(".lora_") => Share(1, *tensor.dims.get(2).unwrap_or(&1)),
            _ => Share::ALL,
        }
    }
}

fn rows(table: &Tensor) -> u64 {
    table.dims.get(1).copied().unwrap_or(1)
}

/// Whether the model makes text a token at a time.
pub fn generates(model: &Model) -> bool {
    let settings = Settings::of(model);
    is_language_model(model)
        && !settings.has(Quirk::NoTokens)
        && !settings.is(Name("attention.causal", &[]), false)
        && !is_embedding_gemma(model)
}

/// Whether the model makes text by diffusion, refining all of its tokens in each step.
pub fn denoises(model: &Model) -> bool {
    is_language_model(model) && Settings::of(model).has(Quirk::Denoises)
}

fn is_language_model(model: &Model) -> bool {
    let kind = model.value("general.type").and_then(|kind| kind.as_str());
    let embeds = |tensor: &Tensor| {
        tensor.component.purpose() == Purpose::Tokens && !tensor.name.contains(".lora_")
    };
    kind.is_none_or(|kind| kind == "model") && model.tensors().iter().any(embeds)
}
