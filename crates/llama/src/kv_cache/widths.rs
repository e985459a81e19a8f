//! The width of the key and the value that a layer stores for one token.

use tokenroof_model::{Block, Purpose};

use super::Widths;
use super::weights::Weights;
use crate::settings::{HEADS, KEY_LENGTH, Name, PerLayer, Settings, VALUE_LENGTH, WIDTH};

pub(super) struct Heads<'a> {
    /// Each pair is for layers without a window, then with one.
    lengths: [Option<Widths>; 2],
    counts: [PerLayer<'a>; 2],
    /// Latent attention stores one vector for all heads, as a key.
    pub(super) is_latent: bool,
    trusts_keys: bool,
}

impl<'a> Heads<'a> {
    /// llama.cpp sizes its own files by their keys. Other writers give those other meanings.
    pub(super) fn of(settings: &Settings<'a>, trusts_keys: bool) -> Self {
        let number = |gguf, config| settings.positive(Name(gguf, config));
        let even_share = || Some(settings.number(WIDTH)? / settings.positive(HEADS)?);
        let rope = number("", &["qk_rope_head_dim"]).unwrap_or(0);
        let latent = number("", &["kv_lora_rank"]).and_then(|rank| rank.checked_add(rope));
        let key = latent.or(settings.positive(KEY_LENGTH)).or_else(even_share);
        let value = settings.positive(VALUE_LENGTH).or_else(even_share);
        let lengths = |own_key: Option<u64>, own_value: Option<u64>| {
            let (key, value) = own_key.or(key).zip(own_value.or(value))?;
            Some(Widths { key, value })
        };
        let global = number("", &["global_head_dim"]);
        let windowed = lengths(
            number("attention.key_length_swa", &["swa_head_dim"]),
            number("attention.value_length_swa", &["swa_v_head_dim"]),
        );
        let count = |config| settings.per_layer(Name("", config)).or(settings.kv_heads());
        Self {
            lengths: [lengths(global, global), windowed],
            counts: [
                count(&["num_global_key_value_heads"]),
                count(&["swa_num_key_value_heads"]),
            ],
            // Older GGUF files of these models lack this key, and llama.cpp then caches every head.
            is_latent: latent.or(number("attention.key_length_mla", &[])).is_some(),
            trusts_keys,
        }
    }

    pub(super) fn lengths(&self, is_windowed: bool) -> Option<Widths> {
        self.lengths[usize::from(is_windowed)]
    }

    pub(super) fn count(&self, layer: u32, is_windowed: bool) -> Option<u64> {
        self.counts[usize::from(is_windowed)].at(layer)
    }

    pub(super) fn cell(&self, layer: u32, weights: &Weights, is_windowed: bool) -> Option<Widths> {
        let stated = self.stated(layer, is_windowed);
        let seen = || match self.is_latent {
            true => (weights.outputs(Block::LatentAttention, Purpose::Fused)).map(Widths::key_only),
            false => separate(weights, stated).or_else(|| fused(weights, stated)),
        };
        match self.trusts_keys {
            true => stated.or_else(seen),
            false => seen().or(stated),
        }
    }

    fn stated(&self, layer: u32, is_windowed: bool) -> Option<Widths> {
        let head = self.lengths(is_windowed)?;
        if self.is_latent {
            return Some(Widths::key_only(head.key));
        }
        let count = self.count(layer, is_windowed)?;
        Some(Widths {
            key: head.key.checked_mul(count)?,
            value: head.value.checked_mul(count)?,
        })
    }
}

fn separate(weights: &Weights, stated: Option<Widths>) -> Option<Widths> {
    let key = weights.outputs(Block::Attention, Purpose::Key)?;
    let stated_value = stated.filter(|it| it.key == key).map(|it| it.value);
    // A layer may use its keys as values, and llama.cpp still stores both.
    let value = weights.outputs(Block::Attention, Purpose::Value);
    let value = value.or(stated_value).unwrap_or(key);
    Some(Widths { key, value })
}

/// What is left of one matrix for queries, keys and values once the queries are taken away.
fn fused(weights: &Weights, stated: Option<Widths>) -> Option<Widths> {
    let all = weights.inner_side(Block::Attention, Purpose::Fused)?;
    let mixed = weights.inner_side(Block::Attention, Purpose::Projection)?;
    let rest = all.checked_sub(mixed).filter(|&rest| rest > 0)?;
    // With a gate beside the queries, or keys longer than values, the halves are not the widths.
    let explains = |it: &Widths| {
        it.key != it.value || rest.checked_sub(mixed) == Some(it.key.saturating_add(it.value))
    };
    let (key, value) = (rest / 2, rest / 2);
    Some(stated.filter(explains).unwrap_or(Widths { key, value }))
}
