//! How the KV cache is stored.

use std::fmt;
use std::str::FromStr;

use serde::Serialize;

const BLOCK_VALUES: u64 = 32;
/// The types that llama.cpp takes for its cache, and the bytes of [`BLOCK_VALUES`] values.
const TYPES: [KvType; 9] = [
    KvType::F16,
    KvType("bf16", 64),
    KvType("f32", 128),
    KvType::Q8_0,
    KvType("q5_1", 24),
    KvType("q5_0", 22),
    KvType("q4_1", 20),
    KvType::Q4_0,
    KvType("iq4_nl", 18),
];

/// Parses from a name such as `q8_0`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(transparent)]
pub struct KvType(&'static str, #[serde(skip)] u64);

/// Parses from `TYPE` or `KEYS,VALUES`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct KvTypes {
    pub key_type: KvType,
    pub value_type: KvType,
}

impl KvType {
    pub const F16: Self = Self("f16", 64);
    pub const Q8_0: Self = Self("q8_0", 34);
    pub const Q4_0: Self = Self("q4_0", 18);

    pub fn name(self) -> &'static str {
        self.0
    }

    pub fn is_quantised(self) -> bool {
        self.1 < Self::F16.1
    }

    /// Whether a head of this many values is made of whole blocks.
    pub(crate) fn holds(self, values: u64) -> bool {
        !self.is_quantised() || values.is_multiple_of(BLOCK_VALUES)
    }

    pub(crate) fn bytes(self, values: u64) -> Option<u64> {
        Some(values.checked_mul(self.1)?.div_ceil(BLOCK_VALUES))
    }
}

impl KvTypes {
    pub fn both(kind: KvType) -> Self {
        Self {
            key_type: kind,
            value_type: kind,
        }
    }

    /// For a value, in the mean of keys and values.
    pub fn bits(self) -> f64 {
        (4 * (self.key_type.1 + self.value_type.1)) as f64 / BLOCK_VALUES as f64
    }

    /// llama.cpp refuses quantised values without it.
    pub fn need_flash_attention(self) -> bool {
        self.value_type.is_quantised()
    }
}

impl Default for KvType {
    fn default() -> Self {
        Self::F16
    }
}

impl FromStr for KvType {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        let is_named = |known: &Self| known.0.eq_ignore_ascii_case(name.trim());
        let found = TYPES.into_iter().find(is_named);
        found.ok_or_else(|| format!("the types are {}", TYPES.map(Self::name).join(", ")))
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
        match self.key_type == self.value_type {
            true => formatter.pad(self.key_type.0),
            false => write!(formatter, "{},{}", self.key_type.0, self.value_type.0),
        }
    }
}
