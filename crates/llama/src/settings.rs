//! A model's hyperparameters, whether GGUF keys or a `config.json` hold them.

use serde::Serialize;
use tokenroof_model::{Format, Model, Value};

use crate::architecture::{Quirk, quirks};

/// No real model has a tenth as many, and a corrupt count must not drive a loop.
const MAX_LAYERS: u64 = 4096;

/// The end of a GGUF key, and the names that a `config.json` may have for the same thing.
#[derive(Clone, Copy)]
pub(crate) struct Name(pub(crate) &'static str, pub(crate) &'static [&'static str]);

const LAYERS: Name = Name(
    "block_count",
    &[
        "num_hidden_layers",
        "n_layer",
        "n_layers",
        "num_layers",
        "num_transformer_layers",
    ],
);
pub(crate) const CONTEXT: Name = Name(
    "context_length",
    &[
        "max_position_embeddings",
        "n_positions",
        "max_seq_len",
        "seq_length",
    ],
);
pub(crate) const WIDTH: Name = Name(
    "embedding_length",
    &["hidden_size", "n_embd", "d_model", "model_dim"],
);
pub(crate) const HEADS: Name = Name(
    "attention.head_count",
    &["num_attention_heads", "n_head", "n_heads", "num_heads"],
);
pub(crate) const KV_HEADS: Name = Name(
    "attention.head_count_kv",
    &[
        "num_key_value_heads",
        "num_kv_heads",
        "multi_query_group_num",
    ],
);
pub(crate) const KEY_LENGTH: Name = Name("attention.key_length", &["head_dim", "d_kv"]);
pub(crate) const VALUE_LENGTH: Name = Name(
    "attention.value_length",
    &["v_head_dim", "head_dim", "d_kv"],
);
const WINDOW: Name = Name(
    "attention.sliding_window",
    &["sliding_window", "attention_chunk_size"],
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
        "num_experts_per_token",
        "experts_per_token",
        "top_k_experts",
        "moe_topk",
        "moe_top_k",
        "moe_k",
    ],
);
/// Where a `config.json` may hold the text model's settings.
const CONFIG_PREFIXES: [&str; 5] = [
    "config.text_config",
    "config.llm_config",
    "config.language_config",
    "config.thinker_config.text_config",
    "config",
];
/// By the end of the GGUF key. They are those of llama.cpp's converter.
static GEMMA3_DEFAULTS: [(&str, Value); 5] = [
    (CONTEXT.0, Value::Natural(131_072)),
    (HEADS.0, Value::Natural(8)),
    (KV_HEADS.0, Value::Natural(4)),
    (KEY_LENGTH.0, Value::Natural(256)),
    (VALUE_LENGTH.0, Value::Natural(256)),
];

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
            let below = |prefix| self.model.value(&format!("{prefix}.{name}"));
            CONFIG_PREFIXES.iter().find_map(below)
        };
        if matches!(self.model.files()[0].format, Format::Gguf { .. }) {
            let architecture = self.model.architecture().unwrap_or_default();
            return self.model.value(&format!("{architecture}.{gguf}"));
        }
        let usual = GEMMA3_DEFAULTS.iter().find(|(key, _)| *key == gguf);
        let usual = usual.filter(|_| self.has(Quirk::Gemma3Defaults));
        config.iter().find_map(in_config).or(usual.map(|it| &it.1))
    }

    pub(crate) fn has(&self, quirk: Quirk) -> bool {
        self.quirks.contains(&quirk)
    }

    pub(crate) fn per_layer(&self, name: Name) -> PerLayer<'a> {
        PerLayer(self.value(name))
    }

    /// `None` unless the setting is a list.
    pub(crate) fn numbers(&self, name: Name) -> Option<Vec<u64>> {
        match self.value(name)? {
            Value::Array { items, .. } => Some(items.iter().filter_map(count).collect()),
            _ => None,
        }
    }

    /// As the header states it. 0 is none.
    pub(crate) fn stated_window(&self) -> Option<u64> {
        self.number(WINDOW)
    }

    pub(crate) fn window(&self) -> Option<u64> {
        self.positive(WINDOW)
    }

    /// In tokens, if the model has tables that it looks up by n-gram.
    pub(crate) fn longest_ngram(&self) -> Option<u64> {
        self.positive(Name(
            "ple.ngram_size",
            &["ngram_size", "engram_max_ngram_size"],
        ))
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

    /// The layers that every token passes. GGUF counts those for drafting too.
    pub fn layers(&self) -> Option<u32> {
        let drafting = self.number(Name("nextn_predict_layers", &[]));
        let listed = || match self.value(Name("", &["layers_block_type", "layer_types"]))? {
            Value::Array { len, .. } => Some(*len),
            _ => None,
        };
        let all = self.number(LAYERS).or_else(listed);
        let all = all.filter(|&count| count <= MAX_LAYERS)?;
        Some(all.saturating_sub(drafting.unwrap_or(0)) as u32)
    }

    /// From it on, each layer reads the cache of an earlier one.
    pub(crate) fn first_shared_layer(&self) -> Option<u64> {
        let fixed = self.quirks.iter().find_map(|quirk| match quirk {
            Quirk::SharesCacheFrom(layer) => Some(*layer),
            _ => None,
        });
        let sharing = Name("attention.shared_kv_layers", &["num_kv_shared_layers"]);
        fixed.or_else(|| Some(u64::from(self.layers()?).saturating_sub(self.positive(sharing)?)))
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

impl<'a> PerLayer<'a> {
    pub fn at(self, layer: u32) -> Option<u64> {
        count(self.value(layer)?)
    }

    pub(crate) fn value(self, layer: u32) -> Option<&'a Value> {
        match self.0? {
            Value::Array { items, .. } => items.get(layer as usize),
            other => Some(other),
        }
    }

    /// Writers store a truth as such, as a number, or as `full` in place of `shared`.
    pub(crate) fn flag(self, layer: u32) -> Option<bool> {
        Some(match self.value(layer)? {
            Value::Bool(truth) => *truth,
            Value::Text(word) => word == "full",
            other => count(other)? > 0,
        })
    }

    pub(crate) fn or(self, other: Self) -> Self {
        Self(self.0.or(other.0))
    }
}
