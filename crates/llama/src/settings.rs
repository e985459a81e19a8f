//! A model's hyperparameters, whether GGUF keys or a `config.json` hold them.

use serde::Serialize;
use tokenroof_model::{Model, Value};

use crate::architecture::{Quirk, quirks};

/// No real model has a tenth as many, and a corrupt count must not drive a loop.
const MAX_LAYERS: u64 = 4096;

/// The end of a GGUF key, and the names that a `config.json` may have for the same thing.
#[derive(Clone, Copy)]
pub(crate) struct Name(pub(crate) &'static str, pub(crate) &'static [&'static str]);

const LAYERS: Name = Name(
    "block_count",
    &["num_hidden_layers", "n_layer", "num_layers"],
);
const CONTEXT: Name = Name(
    "context_length",
    &["max_position_embeddings", "n_positions"],
);
pub(crate) const WIDTH: Name = Name("embedding_length", &["hidden_size", "n_embd", "d_model"]);
pub(crate) const HEADS: Name = Name(
    "attention.head_count",
    &["num_attention_heads", "n_head", "num_heads"],
);
const KV_HEADS: Name = Name(
    "attention.head_count_kv",
    &[
        "num_key_value_heads",
        "num_kv_heads",
        "multi_query_group_num",
    ],
);
const EXPERTS: Name = Name(
    "expert_count",
    &[
        "num_local_experts",
        "num_experts",
        "n_routed_experts",
        "moe_num_experts",
    ],
);
const EXPERTS_USED: Name = Name(
    "expert_used_count",
    &[
        "num_experts_per_tok",
        "experts_per_token",
        "top_k_experts",
        "moe_topk",
        "moe_k",
    ],
);

/// What the metadata says of the network. Where layers differ, the largest.
#[derive(Clone, Debug, Serialize)]
pub struct Shape {
    pub layers: Option<u32>,
    pub width: Option<u64>,
    pub heads: Option<u64>,
    pub kv_heads: Option<u64>,
    pub experts: Option<u64>,
    pub experts_used: Option<u64>,
    pub trained_context: Option<u64>,
}

/// A whole number, however the program that wrote it chose to store it: `3`, `3.0` or `"3"`.
pub(crate) fn count(value: &Value) -> Option<u64> {
    let number = match value {
        Value::F32(number) => f64::from(*number),
        Value::F64(number) => *number,
        Value::Text(text) => text.trim().parse().ok()?,
        other => return other.as_u64(),
    };
    (number as u64 as f64 == number).then_some(number as u64)
}

pub struct Settings<'a> {
    model: &'a Model,
    pub(crate) quirks: &'static [Quirk],
}

impl<'a> Settings<'a> {
    pub fn of(model: &'a Model) -> Self {
        let quirks = quirks(model.architecture().unwrap_or_default());
        Self { model, quirks }
    }

    pub fn shape(&self) -> Shape {
        let (layers, kv_heads) = (self.layers(), self.kv_heads());
        let kv_heads = (0..layers.unwrap_or(1)).filter_map(|layer| kv_heads.at(layer));
        Shape {
            layers,
            width: self.positive(WIDTH),
            heads: self.positive(HEADS),
            kv_heads: kv_heads.max().filter(|&heads| heads > 0),
            experts: self.positive(EXPERTS),
            experts_used: self.positive(EXPERTS_USED),
            trained_context: self.positive(CONTEXT),
        }
    }

    pub(crate) fn value(&self, Name(gguf, config): Name) -> Option<&'a Value> {
        let in_config = |name| {
            let text_model = self.model.value(&format!("config.text_config.{name}"));
            text_model.or_else(|| self.model.value(&format!("config.{name}")))
        };
        let architecture = self.model.architecture().unwrap_or_default();
        let in_gguf = self.model.value(&format!("{architecture}.{gguf}"));
        in_gguf.or_else(|| config.iter().find_map(in_config))
    }

    /// The largest, if each layer has its own.
    pub(crate) fn number(&self, name: Name) -> Option<u64> {
        match self.value(name)? {
            Value::Array { items, .. } => items.iter().filter_map(count).max(),
            other => count(other),
        }
    }

    pub(crate) fn positive(&self, name: Name) -> Option<u64> {
        self.number(name).filter(|&number| number > 0)
    }

    pub(crate) fn is(&self, name: Name, truth: bool) -> bool {
        self.value(name) == Some(&Value::Bool(truth))
    }

    pub fn heads(&self) -> PerLayer<'a> {
        PerLayer(self.value(HEADS))
    }

    pub(crate) fn experts_used(&self) -> PerLayer<'a> {
        PerLayer(self.value(EXPERTS_USED))
    }

    /// How many of a head's values RoPE turns.
    pub fn rotated(&self, head_dim: u64) -> u64 {
        let by_share = match self.value(Name("", &["partial_rotary_factor"])) {
            Some(Value::F64(share)) => (head_dim as f64 * share) as u64,
            _ => head_dim,
        };
        let stated = self.positive(Name("rope.dimension_count", &["rotary_dim"]));
        stated.unwrap_or(by_share).min(head_dim) / 2 * 2
    }

    /// Whether a token passes some layers more than once.
    pub fn loops(&self) -> bool {
        let mut keys = ["num_loops", "loop.count"].into_iter();
        keys.any(|key| self.number(Name(key, &[])) > Some(1))
    }

    /// The layers that every token passes. GGUF counts those for drafting too.
    pub fn layers(&self) -> Option<u32> {
        let drafting = self.number(Name("nextn_predict_layers", &[]));
        let all = self.number(LAYERS).filter(|&count| count <= MAX_LAYERS)?;
        Some(all.saturating_sub(drafting.unwrap_or(0)) as u32)
    }

    pub fn kv_heads(&self) -> PerLayer<'a> {
        let one_shared = self.is(Name("", &["multi_query"]), true)
            && !self.is(Name("", &["new_decoder_architecture"]), true);
        if one_shared {
            return PerLayer(Some(&Value::Natural(1)));
        }
        PerLayer(self.value(KV_HEADS).or_else(|| self.value(HEADS)))
    }
}

/// A setting that is one number, or one for each layer.
#[derive(Clone, Copy)]
pub struct PerLayer<'a>(Option<&'a Value>);

impl PerLayer<'_> {
    pub fn at(self, layer: u32) -> Option<u64> {
        match self.0? {
            Value::Array { items, .. } => count(items.get(layer as usize)?),
            other => count(other),
        }
    }
}
