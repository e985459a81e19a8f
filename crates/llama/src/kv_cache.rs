//! The size of the KV cache for one sequence, laid out as llama.cpp lays it out.

use std::collections::BTreeMap;

use serde::Serialize;
use tokenroof_model::{Block, Component, Model, Purpose, Tower};

use crate::architecture::Quirk;
use crate::flags::USUAL_MICRO_BATCH;
use crate::kv_type::KvTypes;
use crate::settings::{HEADS, Name, Settings, WIDTH};
use crate::usage::generates;
use crate::windows::windows;

/// Where neither the user nor the model names one.
pub const USUAL_CONTEXT: u64 = 4096;
/// llama.cpp rounds each cache up to a multiple of this many tokens.
const CELL_STEP: u64 = 256;
const SHARED_LAYERS: Name = Name("attention.shared_kv_layers", &["num_kv_shared_layers"]);

#[derive(Clone, Debug, Serialize)]
pub struct KvCache {
    pub context: u64,
    #[serde(flatten)]
    pub types: KvTypes,
    pub size_bytes: u64,
    /// What a token reads from the cache once the context is full.
    pub bytes_per_token: u64,
    /// The state of recurrent layers, which comes on top and does not grow with the context.
    /// `None` if there are such layers and its size is not known.
    pub recurrent_bytes: Option<u64>,
    pub layers: Vec<KvLayer>,
    #[serde(skip)]
    pub doubts: Vec<CacheDoubt>,
}

/// Why the size may be off.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CacheDoubt {
    UnplacedWindow,
    SparseAttention,
    CrossAttention,
}

#[derive(Clone, Copy, Debug, Serialize)]
pub struct KvLayer {
    pub layer_id: u32,
    pub attention: Attention,
    /// The tokens that the layer has room for.
    pub cells: u64,
    pub size_bytes: u64,
    pub bytes_per_token: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Attention {
    Full,
    SlidingWindow,
    Latent,
    /// Reads the cache of an earlier layer.
    Shared,
    Recurrent,
    None,
}

impl KvCache {
    /// With the recurrent state shared among the layers that have no cache.
    pub fn bytes_by_layer(&self) -> BTreeMap<u32, u64> {
        let stateful = self.layers.iter().filter(|layer| layer.size_bytes == 0);
        let state = self.recurrent_bytes.unwrap_or(0) / stateful.count().max(1) as u64;
        let bytes = |bytes| if bytes == 0 { state } else { bytes };
        let entry = |layer: &KvLayer| (layer.layer_id, bytes(layer.size_bytes));
        self.layers.iter().map(entry).collect()
    }
}

/// `None` if the model generates no text, or its metadata lacks the shape of its attention.
pub fn kv_cache(model: &Model, context: u64, types: KvTypes) -> Option<KvCache> {
    if !model.tensors().is_empty() && !generates(model) {
        return None;
    }
    let settings = Settings::of(model);
    let parts = components_by_layer(model, settings.layers()?);
    let (windows, kv_heads) = (windows(&settings), settings.kv_heads());
    let cell = Cell::of(&settings, types);
    let fixed_sharing = settings.quirks.iter().find_map(|quirk| match quirk {
        Quirk::SharesCacheFrom(layer) => Some(*layer),
        _ => None,
    });
    let sharing = settings.number(SHARED_LAYERS).unwrap_or(0);
    let first_shared = fixed_sharing.unwrap_or((parts.len() as u64).saturating_sub(sharing));
    let any_attends = parts.iter().flatten().any(makes_keys);
    let side_by_side = settings.quirks.contains(&Quirk::AttendsBesideState);

    let mut layers = Vec::new();
    for (layer_id, parts) in (0..).zip(&parts) {
        let window = windows.as_ref().and_then(|all| all[layer_id as usize]);
        let lacks_keys = any_attends && !parts.is_empty() && !parts.iter().any(makes_keys);
        let attention = match window {
            _ if parts.iter().any(is_recurrent) && !side_by_side => Attention::Recurrent,
            _ if u64::from(layer_id) >= first_shared => Attention::Shared,
            _ if kv_heads.at(layer_id)? == 0 || lacks_keys => Attention::None,
            Some(_) => Attention::SlidingWindow,
            None if cell.latent.is_some() => Attention::Latent,
            None => Attention::Full,
        };
        let seen = context.min(window.unwrap_or(u64::MAX));
        // A windowed cache also holds one micro-batch.
        let room = context.min(seen.saturating_add(USUAL_MICRO_BATCH));
        let cell_bytes = || cell.bytes(kv_heads.at(layer_id)?, window.is_some());
        let (cells, cell_bytes) = match attention {
            Attention::Recurrent | Attention::None => (0, 0),
            Attention::Shared => (0, cell_bytes()?),
            _ => (room.checked_next_multiple_of(CELL_STEP)?, cell_bytes()?),
        };
        layers.push(KvLayer {
            layer_id,
            attention,
            cells,
            size_bytes: cells.checked_mul(cell_bytes)?,
            bytes_per_token: seen.checked_mul(cell_bytes)?,
        });
    }
    let sum = |part: fn(&KvLayer) -> u64| layers.iter().map(part).try_fold(0, u64::checked_add);
    let recurrent = parts.iter().filter(|parts| parts.iter().any(is_recurrent));
    let recurrent_bytes = match recurrent.count() {
        0 => Some(0),
        count => recurrent_state(&settings).and_then(|bytes| bytes.checked_mul(count as u64)),
    };
    let has = |wanted: fn(&Component) -> bool| parts.iter().flatten().any(wanted);
    let doubts = [
        windows.is_none().then_some(CacheDoubt::UnplacedWindow),
        has(|it| it.purpose() == Purpose::Sparsity).then_some(CacheDoubt::SparseAttention),
        has(|it| it.block() == Block::CrossAttention).then_some(CacheDoubt::CrossAttention),
    ];
    Some(KvCache {
        context,
        types,
        size_bytes: sum(|layer| layer.size_bytes)?,
        bytes_per_token: sum(|layer| layer.bytes_per_token)?,
        recurrent_bytes,
        layers,
        doubts: doubts.into_iter().flatten().collect(),
    })
}

/// Of the stack that generates.
fn components_by_layer(model: &Model, count: u32) -> Vec<Vec<Component>> {
    let mut layers = vec![Vec::new(); count as usize];
    for tensor in model.tensors() {
        if let Some(layer) = tensor.layer.filter(|&layer| layer < count)
            && matches!(tensor.component.tower(), None | Some(Tower::Decoder))
        {
            layers[layer as usize].push(tensor.component);
        }
    }
    layers
}

/// A tensor of unknown purpose may do so.
fn makes_keys(component: &Component) -> bool {
    matches!(
        (component.block(), component.purpose()),
        (
            Block::Attention,
            Purpose::Key | Purpose::KeyNorm | Purpose::Fused
        ) | (Block::LatentAttention | Block::Unknown, _)
    )
}

fn is_recurrent(component: &Component) -> bool {
    matches!(component.block(), Block::StateSpace | Block::Recurrent)
}

/// What a layer stores for one token.
struct Cell {
    types: KvTypes,
    /// The values in a head's key and in its value: without a window, then with one.
    lengths: [[Option<u64>; 2]; 2],
    /// Latent attention stores one vector for all heads, as a key.
    latent: Option<u64>,
}

impl Cell {
    fn of(settings: &Settings, types: KvTypes) -> Self {
        let number = |gguf, config| settings.positive(Name(gguf, config));
        let even_share = || Some(settings.number(WIDTH)? / settings.positive(HEADS)?);
        let key = number("attention.key_length", &["head_dim", "d_kv"]).or_else(even_share);
        let value_names = &["v_head_dim", "head_dim", "d_kv"];
        let value = number("attention.value_length", value_names).or_else(even_share);
        let rope = number("", &["qk_rope_head_dim"]).unwrap_or(0);
        let in_config = number("", &["kv_lora_rank"]).and_then(|rank| rank.checked_add(rope));
        // Older GGUF files of these models lack this key, and llama.cpp then caches every head.
        let in_gguf = number("attention.key_length_mla", &[]).and(key);
        let without_window = number("", &["global_head_dim"]);
        let lengths = [
            [without_window.or(key), without_window.or(value)],
            [
                number("attention.key_length_swa", &[]).or(key),
                number("attention.value_length_swa", &[]).or(value),
            ],
        ];
        Self {
            types,
            lengths,
            latent: in_gguf.or(in_config),
        }
    }

    fn bytes(&self, heads: u64, windowed: bool) -> Option<u64> {
        if let Some(length) = self.latent {
            return self.types.key_type.bytes(length);
        }
        let [key, value] = self.lengths[usize::from(windowed)];
        let keys = self.types.key_type.bytes(key?.checked_mul(heads)?)?;
        keys.checked_add(self.types.value_type.bytes(value?.checked_mul(heads)?)?)
    }
}

/// The bytes that one layer of Mamba, a gated delta network, LFM2 or RWKV keeps, all as f32.
fn recurrent_state(settings: &Settings) -> Option<u64> {
    // Products of three such numbers fit 128 bits.
    let number = |key| {
        let number = u32::try_from(settings.positive(Name(key, &[]))?);
        number.ok().map(u128::from)
    };
    let values = if let Some(head) = number("wkv.head_size") {
        number(WIDTH.0)? * (number("token_shift_count").unwrap_or(2) + head)
    } else if let Some(taps) = number("shortconv.l_cache") {
        number(WIDTH.0)? * (taps - 1)
    } else {
        let (inner, state) = (number("ssm.inner_size")?, number("ssm.state_size")?);
        let convolved = inner + 2 * number("ssm.group_count").unwrap_or(0) * state;
        (number("ssm.conv_kernel")? - 1) * convolved + inner * state
    };
    (4 * values).try_into().ok()
}
