//! The state of Mamba, delta networks, linear attention, short convolutions and RWKV.

use tokenroof_model::{Block, Purpose, Tensor, Value};

use super::weights::Weights;
use crate::architecture::{Quirk, State};
use crate::packing::elements;
use crate::settings::{HEADS, KEY_LENGTH, KV_HEADS, Name, Settings, WIDTH, count};

const TAPS: Name = Name(
    "ssm.conv_kernel",
    &["conv_kernel", "mamba_d_conv", "linear_conv_kernel_dim"],
);
const GROUPS: Name = Name(
    "ssm.group_count",
    &["n_groups", "mamba_n_groups", "linear_num_key_heads"],
);
/// The values that each inner channel keeps.
const DEPTH: Name = Name(
    "ssm.state_size",
    &[
        "ssm_state_size",
        "state_size",
        "mamba_d_state",
        "ssm_cfg.d_state",
        "linear_key_head_dim",
        "linear_attn_config.head_dim",
    ],
);
const SHORT_TAPS: Name = Name("shortconv.l_cache", &["conv_L_cache"]);

pub(super) struct States<'a> {
    settings: &'a Settings<'a>,
    kind: Option<State>,
    /// For each layer, whether the keys call it recurrent.
    listed: Vec<bool>,
    /// The values that the keys give to each layer with a state.
    stated: Option<u64>,
    trusts_keys: bool,
}

impl<'a> States<'a> {
    pub(super) fn of(settings: &'a Settings, layers: u32, trusts_keys: bool) -> Self {
        let kind = settings.quirks.iter().find_map(|quirk| match quirk {
            Quirk::Keeps(kind) => Some(*kind),
            _ => None,
        });
        Self {
            settings,
            kind,
            listed: listed(settings, kind, layers),
            stated: stated(settings, kind).and_then(|values| values.try_into().ok()),
            trusts_keys,
        }
    }

    pub(super) fn is_in(&self, layer: u32, weights: &Weights) -> bool {
        self.listed[layer as usize] || weights.is_recurrent()
    }

    /// Whether a layer with a state attends as well.
    pub(super) fn leaves_attention(&self, weights: &Weights) -> bool {
        let projects = |block| weights.has(block, Purpose::Projection);
        self.kind.is_some_and(State::is_beside_attention)
            || (projects(Block::StateSpace) && projects(Block::Attention))
    }

    /// For one slot.
    pub(super) fn values(&self, weights: &Weights) -> Option<u64> {
        let values = match self.trusts_keys {
            true => self.stated.or_else(|| self.seen(weights)),
            false => self.seen(weights).or(self.stated),
        };
        values?.checked_add(self.table_history(weights).unwrap_or(0))
    }

    fn seen(&self, weights: &Weights) -> Option<u64> {
        // The projections around a short convolution have its label, but one dimension less.
        let is_kernel = |it: &(&Tensor, u64)| it.0.dims.len() == 3;
        let kernels = |block| {
            weights
                .playing(block, Purpose::Convolution)
                .filter(is_kernel)
        };
        let kept = |block| {
            kernels(block)
                .map(|it| history(it.0))
                .reduce(u64::saturating_add)
        };
        if let Some(short) = kept(Block::Recurrent) {
            return Some(short);
        }
        let inner = |block| weights.inner_side(block, Purpose::Projection);
        let inner = inner(Block::StateSpace).or_else(|| inner(Block::Attention))?;
        let depth = self.settings.positive(DEPTH);
        let depth = depth.or_else(|| seen_depth(weights, inner))?;
        kept(Block::StateSpace)?.checked_add(inner.checked_mul(depth)?)
    }

    /// What is looked up by n-gram passes a convolution whose taps lie one n-gram apart.
    fn table_history(&self, weights: &Weights) -> Option<u64> {
        let ends = ["ple_conv1d.weight", "ple.conv1d.weight"];
        let is_kernel = |tensor: &&Tensor| ends.iter().any(|end| tensor.name.ends_with(end));
        let kernel = weights.tensors().find(is_kernel)?;
        history(kernel).checked_mul(self.settings.longest_ngram()?)
    }
}

/// A convolution keeps one input less than it has taps, for each channel.
fn history(kernel: &Tensor) -> u64 {
    let channels = kernel.dims.iter().copied().max().unwrap_or(0);
    elements(kernel).saturating_sub(channels)
}

/// Mamba's decay has the shape of its state, and a delta network's norm is one head long.
fn seen_depth(weights: &Weights, inner: u64) -> Option<u64> {
    let mut states = weights.playing(Block::StateSpace, Purpose::State);
    let decay = states.find(|(it, _)| it.name.ends_with("A_log") && it.dims.get(1) == Some(&inner));
    let mut norms = weights.playing(Block::StateSpace, Purpose::Norm);
    let head = norms.find(|&(_, length)| length < inner);
    decay.or(head).and_then(|(it, _)| it.dims.first().copied())
}

fn listed(settings: &Settings, kind: Option<State>, layers: u32) -> Vec<bool> {
    let flags = settings.per_layer(Name("attention.recurrent_layers", &[]));
    let attends = settings.per_layer(Name("", &["attn_type_list"]));
    let kinds = settings.per_layer(Name("", &["layer_types", "layers_block_type"]));
    let interval = settings.positive(Name("full_attention_interval", &[]));
    let is_listed = |layer: u32| {
        let named = kinds.value(layer).and_then(Value::as_str);
        let said = (flags.flag(layer))
            .or(attends.value(layer).map(|it| count(it) == Some(0)))
            .or(named.map(|name| matches!(name, "linear_attention" | "mamba" | "conv")));
        match kind {
            Some(State::Linear { period }) => {
                said.unwrap_or(u64::from(layer + 1) % interval.unwrap_or(period) != 0)
            }
            Some(_) => true,
            None => said.unwrap_or(false),
        }
    };
    (0..layers).map(is_listed).collect()
}

fn stated(settings: &Settings, kind: Option<State>) -> Option<u128> {
    // Products of three such numbers fit 128 bits.
    let number = |name| Some(u128::from(u32::try_from(settings.positive(name)?).ok()?));
    let key = |key| number(Name(key, &[]));
    let head = || number(KEY_LENGTH).or_else(|| Some(number(WIDTH)? / number(HEADS)?));
    let kv_heads = || number(KV_HEADS).or_else(|| number(HEADS));
    let rwkv = |head: u128| Some(number(WIDTH)? * (key("token_shift_count").unwrap_or(2) + head));
    match kind {
        Some(State::Linear { .. }) => return Some(number(HEADS)? * head()?.pow(2)),
        Some(State::Rwkv) => {
            return rwkv(number(Name("wkv.head_size", &["head_size", "head_dim"]))?);
        }
        Some(State::ConvolvedResults) => {
            let keys = kv_heads()? * head()?.max(key("attention.key_length_swa").unwrap_or(0));
            return Some((number(SHORT_TAPS)? - 1) * 2 * (keys + number(WIDTH)?));
        }
        Some(State::ConvolvedQueries) => {
            let convolved = (number(HEADS)? + kv_heads()?) * head()?;
            return Some(2 * (number(TAPS)? - 1) * convolved + kv_heads()? * head()? / 2);
        }
        Some(State::MambaBesideAttention) | None => {}
    }
    if let Some(head) = key("wkv.head_size") {
        return rwkv(head);
    }
    if let Some(taps) = number(SHORT_TAPS) {
        return Some(number(WIDTH)? * (taps - 1));
    }
    if let Some(head) = number(Name("kda.head_dim", &["linear_attn_config.head_dim"])) {
        let taps = number(Name(TAPS.0, &["linear_attn_config.short_conv_kernel_size"]));
        return Some(number(HEADS)? * head * (3 * (taps.unwrap_or(4) - 1) + head));
    }
    let heads = &["linear_num_value_heads", "mamba_num_heads", "mamba_n_heads"];
    let lengths = &["linear_value_head_dim", "mamba_head_dim", "mamba_d_head"];
    let product = |a, b| Some(number(Name("", a))? * number(b)?);
    let inner = key("ssm.inner_size")
        .or_else(|| product(heads, Name("", lengths)))
        .or_else(|| product(&["expand", "mamba_expand"], WIDTH))?;
    let depth = number(DEPTH)?;
    let convolved = inner + 2 * number(GROUPS).unwrap_or(0) * depth;
    Some((number(TAPS)? - 1) * convolved + inner * depth)
}
