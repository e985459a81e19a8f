//! The size of the KV cache for one sequence, laid out as llama.cpp lays it out.

use std::fmt;
use std::str::FromStr;

use serde::{Serialize, Serializer};
use tokenroof_model::Model;

use super::settings::{HEADS, Name, Settings, WIDTH};
use super::usage;
use super::windows::Windows;

/// llama.cpp rounds each cache up to a multiple of this many tokens.
const CELL_STEP: u64 = 256;
/// A windowed cache also holds one micro-batch, and this is llama.cpp's default.
const MICRO_BATCH: u64 = 512;
const BLOCK_VALUES: u64 = 32;
/// The types that llama.cpp takes for its cache, and the bytes of [`BLOCK_VALUES`] values.
const TYPES: [KvType; 9] = [
    KvType("f16", 64),
    KvType("bf16", 64),
    KvType("f32", 128),
    KvType("q8_0", 34),
    KvType("q5_1", 24),
    KvType("q5_0", 22),
    KvType("q4_1", 20),
    KvType("q4_0", 18),
    KvType("iq4_nl", 18),
];

/// How keys or values are stored. Parses from a name such as `q8_0`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct KvType(&'static str, u64);

/// Parses from `TYPE` or `KEYS,VALUES`. The default is f16.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct KvTypes {
    pub key_type: KvType,
    pub value_type: KvType,
}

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
    /// Why the size may be off.
    pub notes: Vec<String>,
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

/// `None` if the model generates no text, or its metadata lacks the shape of its attention.
pub fn kv_cache(model: &Model, context: u64, types: KvTypes) -> Option<KvCache> {
    if !model.tensors().is_empty() && !usage::generates(model) {
        return None;
    }
    let settings = Settings::of(model);
    let count = settings.layers()?;
    let parts = Parts::by_layer(model, count);
    let windows = Windows::of(&settings);
    let cell = Cell::of(&settings, types);
    let first_shared = match settings.number(Name(
        "attention.shared_kv_layers",
        &["num_kv_shared_layers"],
    )) {
        _ if settings.architecture == "gemma3n" => 20,
        shared => u64::from(count).saturating_sub(shared.unwrap_or(0)),
    };
    let any_attends = parts.iter().any(|parts| parts.keys);
    let side_by_side = matches!(settings.architecture, "falcon-h1" | "falcon_h1" | "zaya1");
    let kv_heads = settings.kv_heads();

    let mut layers = Vec::new();
    for (layer_id, parts) in (0..).zip(&parts) {
        let window = windows.at(layer_id);
        let attention = match window {
            _ if parts.recurrent && !side_by_side => Attention::Recurrent,
            _ if u64::from(layer_id) >= first_shared => Attention::Shared,
            _ if kv_heads.at(layer_id)? == 0 => Attention::None,
            _ if any_attends && parts.present && !parts.keys => Attention::None,
            Some(_) => Attention::SlidingWindow,
            None if cell.latent.is_some() => Attention::Latent,
            None => Attention::Full,
        };
        let room = window.map_or(context, |window| {
            context.min(window.saturating_add(MICRO_BATCH))
        });
        let seen = window.map_or(context, |window| context.min(window));
        let (cells, cell_bytes) = match attention {
            Attention::Recurrent | Attention::None => (0, 0),
            _ => {
                let bytes = cell.bytes(kv_heads.at(layer_id)?, window.is_some())?;
                let cells = room.checked_next_multiple_of(CELL_STEP)?;
                (
                    if attention == Attention::Shared {
                        0
                    } else {
                        cells
                    },
                    bytes,
                )
            }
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
    let recurrent_bytes = match parts.iter().filter(|parts| parts.recurrent).count() {
        0 => Some(0),
        count => recurrent_state(&settings).and_then(|bytes| bytes.checked_mul(count as u64)),
    };
    let doubts = [
        (
            matches!(windows, Windows::Unplaced),
            "The model has a sliding window but does not say in which layers, so the KV cache is \
             given at its full size.",
        ),
        (
            parts.iter().any(|parts| parts.sparse),
            "The model has sparse or compressed attention. The KV cache is given as for plain \
             attention, without the indexer's, and may be far off.",
        ),
        (
            parts.iter().any(|parts| parts.cross),
            "The KV cache leaves out cross attention, which grows with the encoder's input.",
        ),
    ];
    Some(KvCache {
        context,
        types,
        size_bytes: sum(|layer| layer.size_bytes)?,
        bytes_per_token: sum(|layer| layer.bytes_per_token)?,
        recurrent_bytes,
        layers,
        notes: doubts
            .iter()
            .filter(|doubt| doubt.0)
            .map(|doubt| doubt.1.to_owned())
            .collect(),
    })
}

/// What the tensors of a layer show it to have.
#[derive(Clone, Copy, Default)]
struct Parts {
    present: bool,
    keys: bool,
    recurrent: bool,
    sparse: bool,
    cross: bool,
}

impl Parts {
    fn by_layer(model: &Model, count: u32) -> Vec<Self> {
        let mut layers = vec![Self::default(); count as usize];
        for tensor in model.tensors() {
            let Some(parts) = tensor
                .layer
                .and_then(|layer| layers.get_mut(layer as usize))
            else {
                continue;
            };
            let label = tensor.component.to_string();
            let label = label.strip_prefix("Decoder ").unwrap_or(&label);
            let is = |starts: &[&str]| starts.iter().any(|start| label.starts_with(start));
            parts.present = true;
            // A tensor of unknown purpose may be attention.
            parts.keys |= is(&["Attention K", "Attention QKV", "MLA K", "Other"]);
            parts.recurrent |= is(&["SSM ", "RWKV Time", "Short Convolution"]);
            parts.sparse |= is(&["Attention Indexer", "Attention Compressor"]);
            parts.cross |= is(&["Cross Attention"]);
        }
        layers
    }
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
        let value = number(
            "attention.value_length",
            &["v_head_dim", "head_dim", "d_kv"],
        )
        .or_else(even_share);
        // Older GGUF files of these models lack this key, and llama.cpp then caches every head.
        let latent = number("attention.key_length_mla", &[])
            .and(key)
            .or_else(|| {
                number("", &["kv_lora_rank"])?
                    .checked_add(number("", &["qk_rope_head_dim"]).unwrap_or(0))
            });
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
            latent,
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
        Some(u128::from(
            u32::try_from(settings.positive(Name(key, &[]))?).ok()?,
        ))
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

impl KvType {
    fn bytes(self, values: u64) -> Option<u64> {
        Some(values.checked_mul(self.1)?.div_ceil(BLOCK_VALUES))
    }
}

impl FromStr for KvType {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        let found = TYPES
            .into_iter()
            .find(|known| known.0.eq_ignore_ascii_case(name.trim()));
        found.ok_or_else(|| format!("the types are {}", TYPES.map(|known| known.0).join(", ")))
    }
}

impl fmt::Display for KvType {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(self.0)
    }
}

impl Serialize for KvType {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.0)
    }
}

impl Default for KvTypes {
    fn default() -> Self {
        Self {
            key_type: TYPES[0],
            value_type: TYPES[0],
        }
    }
}

impl FromStr for KvTypes {
    type Err = String;

    fn from_str(names: &str) -> Result<Self, String> {
        let (keys, values) = names.split_once(',').unwrap_or((names, names));
        Ok(Self {
            key_type: keys.parse()?,
            value_type: values.parse()?,
        })
    }
}

impl fmt::Display for KvTypes {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.key_type == self.value_type {
            self.key_type.fmt(formatter)
        } else {
            write!(formatter, "{},{}", self.key_type, self.value_type)
        }
    }
}
