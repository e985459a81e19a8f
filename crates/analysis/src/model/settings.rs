//! A model's hyperparameters, whether GGUF keys or a `config.json` hold them.

use tokenroof_model::{Model, Value};

/// No real model has a tenth as many, and a corrupt count must not drive a loop.
const MAX_LAYERS: u64 = 4096;

/// The end of a GGUF key, and the names that a `config.json` may have for the same thing.
#[derive(Clone, Copy)]
pub(super) struct Name(pub(super) &'static str, pub(super) &'static [&'static str]);

const LAYERS: Name = Name(
    "block_count",
    &["num_hidden_layers", "n_layer", "num_layers"],
);
pub(super) const CONTEXT: Name = Name(
    "context_length",
    &["max_position_embeddings", "n_positions"],
);
pub(super) const WIDTH: Name = Name("embedding_length", &["hidden_size", "n_embd", "d_model"]);
pub(super) const HEADS: Name = Name(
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
pub(super) const EXPERTS: Name = Name(
    "expert_count",
    &[
        "num_local_experts",
        "num_experts",
        "n_routed_experts",
        "moe_num_experts",
    ],
);
pub(super) const EXPERTS_USED: Name = Name(
    "expert_used_count",
    &[
        "num_experts_per_tok",
        "experts_per_token",
        "top_k_experts",
        "moe_topk",
        "moe_k",
    ],
);

/// A whole number, however the program that wrote it chose to store it: `3`, `3.0` or `"3"`.
pub(super) fn count(value: &Value) -> Option<u64> {
    let number = match value {
        Value::F32(number) => f64::from(*number),
        Value::F64(number) => *number,
        Value::Text(text) => text.trim().parse().ok()?,
        other => return other.as_u64(),
    };
    (number as u64 as f64 == number).then_some(number as u64)
}

pub(super) struct Settings<'a> {
    model: &'a Model,
    pub(super) architecture: &'a str,
}

impl<'a> Settings<'a> {
    pub(super) fn of(model: &'a Model) -> Self {
        let architecture = model.architecture().unwrap_or_default();
        Self {
            model,
            architecture,
        }
    }

    pub(super) fn value(&self, Name(gguf, config): Name) -> Option<&'a Value> {
        let in_config = |name| {
            let text_model = self.model.value(&format!("config.text_config.{name}"));
            text_model.or_else(|| self.model.value(&format!("config.{name}")))
        };
        let in_gguf = self.model.value(&format!("{}.{gguf}", self.architecture));
        in_gguf.or_else(|| config.iter().find_map(in_config))
    }

    /// The largest, if each layer has its own.
    pub(super) fn number(&self, name: Name) -> Option<u64> {
        match self.value(name)? {
            Value::Array { items, .. } => items.iter().filter_map(count).max(),
            other => count(other),
        }
    }

    pub(super) fn positive(&self, name: Name) -> Option<u64> {
        self.number(name).filter(|&number| number > 0)
    }

    pub(super) fn is(&self, name: Name, truth: bool) -> bool {
        self.value(name) == Some(&Value::Bool(truth))
    }

    pub(super) fn per_layer(&self, name: Name) -> PerLayer<'a> {
        PerLayer(self.value(name))
    }

    /// The layers that every token passes. GGUF counts those for drafting too.
    pub(super) fn layers(&self) -> Option<u32> {
        let drafting = self.number(Name("nextn_predict_layers", &[]));
        let all = self.number(LAYERS).filter(|&count| count <= MAX_LAYERS)?;
        Some(all.saturating_sub(drafting.unwrap_or(0)) as u32)
    }

    pub(super) fn kv_heads(&self) -> PerLayer<'a> {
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
pub(super) struct PerLayer<'a>(Option<&'a Value>);

impl PerLayer<'_> {
    pub(super) fn at(self, layer: u32) -> Option<u64> {
        match self.0? {
            Value::Array { items, .. } => count(items.get(layer as usize)?),
            other => count(other),
        }
    }
}
