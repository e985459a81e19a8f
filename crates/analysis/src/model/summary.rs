//! A model's parameters and bytes: in all, and by layer, component and type.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use serde::Serialize;
use tokenroof_llama::kv_cache::CacheDoubt;
use tokenroof_llama::packing::{UnknownPacking, unknown_packing};
use tokenroof_llama::settings::{Settings, Shape};
use tokenroof_llama::usage::{self, TensorUse};
use tokenroof_model::{Block, Model, Tensor, Tower};

const LARGEST: usize = 10;

#[derive(Clone, Debug, Serialize)]
pub struct Summary {
    pub name: Option<String>,
    pub architecture: Option<String>,
    pub shape: Shape,
    #[serde(rename = "tensor_count")]
    pub tensors: u64,
    pub size_bytes: u64,
    pub parameters: u64,
    pub bits_per_weight: Option<f64>,
    /// `None`, like `bytes_per_token`, if the model makes no tokens or does not say enough.
    pub active_parameters: Option<u64>,
    /// The bytes of weights that one generated token reads.
    pub bytes_per_token: Option<u64>,
    /// In order, beginning with what lies outside the layers.
    pub layers: Vec<Layer>,
    /// The largest first, like `types`.
    pub components: Vec<Group>,
    pub types: Vec<Group>,
    pub largest_tensors: Vec<Large>,
    #[serde(skip)]
    pub notes: Vec<Note>,
}

/// Why a figure is missing or in doubt.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Note {
    UnknownReads(UnknownReads),
    UnknownPacking(UnknownPacking),
    UnknownTensors(Totals),
    Diffusion,
    UnknownCache,
    RefusedCacheTypes,
    Cache(CacheDoubt),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum UnknownReads {
    #[error("Only some shards were read, so the figures cover a part of the model.")]
    SomeShards,
    #[error(
        "This is not a model that generates text token by token, so it has no bytes per token."
    )]
    NoTokens,
    #[error(
        "The metadata does not say how many experts a token uses, so bytes per token are unknown."
    )]
    ExpertsUsed,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Totals {
    #[serde(rename = "tensor_count")]
    pub tensors: u64,
    pub parameters: u64,
    pub size_bytes: u64,
    /// The part of `size_bytes` that is routed experts.
    pub expert_bytes: u64,
    pub bytes_per_token: Option<u64>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Layer {
    /// A stack of layers beside the main one, such as `Vision`.
    pub tower: Option<&'static str>,
    /// -1 for what lies outside the layers.
    pub layer_id: i64,
    #[serde(flatten)]
    pub totals: Totals,
}

#[derive(Clone, Debug, Serialize)]
pub struct Group {
    pub name: String,
    #[serde(flatten)]
    pub totals: Totals,
}

#[derive(Clone, Debug, Serialize)]
pub struct Large {
    pub tensor_name: String,
    #[serde(rename = "type")]
    pub data_type: String,
    pub dims: Vec<u64>,
    pub size_bytes: u64,
}

impl Totals {
    pub fn bits_per_weight(&self) -> Option<f64> {
        (self.parameters > 0).then(|| 8.0 * self.size_bytes as f64 / self.parameters as f64)
    }

    fn add(&mut self, tensor: &Tensor, parameters: u64, bytes_per_token: Option<u64>) {
        self.tensors += 1;
        self.parameters = self.parameters.saturating_add(parameters);
        self.size_bytes = self.size_bytes.saturating_add(tensor.size);
        if tensor.component.block() == Block::Experts {
            self.expert_bytes = self.expert_bytes.saturating_add(tensor.size);
        }
        let so_far = self.bytes_per_token.unwrap_or(0);
        self.bytes_per_token = bytes_per_token.map(|bytes| bytes.saturating_add(so_far));
    }
}

pub fn summarize(model: &Model) -> Summary {
    let (shape, uses) = (Settings::of(model).shape(), usage::tensor_uses(model));
    let unknown_reads = unknown_reads(model, &shape);
    let reads_known = unknown_reads.is_none();

    let mut all = Totals::default();
    let (mut layers, mut blocks) = (BTreeMap::new(), BTreeMap::new());
    let (mut components, mut types) = (BTreeMap::new(), BTreeMap::new());
    for (tensor, usage) in model.tensors().iter().zip(&uses) {
        let component = tensor.component.any_expert();
        let groups = [
            &mut all,
            layers.entry((component.tower(), tensor.layer)).or_default(),
            blocks.entry(component.block()).or_default(),
            components.entry(component.to_string()).or_default(),
            types.entry(tensor.data_type.to_string()).or_default(),
        ];
        let bytes_per_token = reads_known.then_some(usage.bytes_per_token);
        for totals in groups {
            totals.add(tensor, usage.parameters, bytes_per_token);
        }
    }
    let active = |sum: u64, usage: &TensorUse| sum.saturating_add(usage.active_parameters);
    let layer = |((tower, layer), totals): ((Option<_>, Option<u32>), _)| Layer {
        tower: tower.map(Tower::label),
        layer_id: layer.map_or(-1, i64::from),
        totals,
    };
    let unknown = blocks.get(&Block::Unknown).filter(|_| reads_known);
    let notes = [
        unknown_reads.map(Note::UnknownReads),
        unknown_packing(model).map(Note::UnknownPacking),
        unknown.copied().map(Note::UnknownTensors),
        usage::denoises(model).then_some(Note::Diffusion),
    ];
    Summary {
        name: model.name().map(str::to_owned),
        architecture: model.architecture().map(str::to_owned),
        shape,
        tensors: all.tensors,
        size_bytes: all.size_bytes,
        parameters: all.parameters,
        bits_per_weight: all.bits_per_weight(),
        active_parameters: reads_known.then(|| uses.iter().fold(0, active)),
        bytes_per_token: all.bytes_per_token,
        layers: layers.into_iter().map(layer).collect(),
        components: largest_first(components),
        types: largest_first(types),
        largest_tensors: largest_tensors(model),
        notes: notes.into_iter().flatten().collect(),
    }
}

fn unknown_reads(model: &Model, shape: &Shape) -> Option<UnknownReads> {
    let share_unknown = |tensor: &Tensor| {
        let counted = shape.experts.is_some() || tensor.expert_count().is_some();
        tensor.component.block() == Block::Experts && !(counted && shape.experts_used.is_some())
    };
    let shards = model.files()[0].shard.map_or(1, |shard| shard.count);
    if model.files().len() < shards as usize {
        Some(UnknownReads::SomeShards)
    } else if !usage::generates(model) && !usage::denoises(model) {
        Some(UnknownReads::NoTokens)
    } else if model.tensors().iter().any(share_unknown) {
        Some(UnknownReads::ExpertsUsed)
    } else {
        None
    }
}

fn largest_first(groups: BTreeMap<String, Totals>) -> Vec<Group> {
    let group = |(name, totals)| Group { name, totals };
    let mut groups: Vec<_> = groups.into_iter().map(group).collect();
    groups.sort_by_key(|group| Reverse(group.totals.size_bytes));
    groups
}

fn largest_tensors(model: &Model) -> Vec<Large> {
    let mut tensors: Vec<_> = model.tensors().iter().collect();
    tensors.sort_by_key(|tensor| Reverse(tensor.size));
    let large = |tensor: &Tensor| Large {
        tensor_name: tensor.name.clone(),
        data_type: tensor.data_type.to_string(),
        dims: tensor.dims.clone(),
        size_bytes: tensor.size,
    };
    tensors.into_iter().take(LARGEST).map(large).collect()
}
