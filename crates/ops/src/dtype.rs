//! The element types of tensors.

use std::fmt;

use half::{bf16, f16};

use crate::float8;

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Dtype {
    Float32,
    Float16,
    Bfloat16,
    /// Stored as `Float32`, and multiplied with the 10 fraction bits of `Float16`.
    Tfloat32,
    /// E4M3, with no infinity.
    Float8,
    Int8,
    Int32,
    Int64,
}

impl Dtype {
    pub const ALL: [Self; 8] = [
        Self::Float32,
        Self::Float16,
        Self::Bfloat16,
        Self::Tfloat32,
        Self::Float8,
        Self::Int8,
        Self::Int32,
        Self::Int64,
    ];

    /// As PyTorch spells it, or else xpu-perf.
    pub fn name(self) -> &'static str {
        match self {
            Self::Float32 => "float32",
            Self::Float16 => "float16",
            Self::Bfloat16 => "bfloat16",
            Self::Tfloat32 => "tfloat32",
            Self::Float8 => "float8",
            Self::Int8 => "int8",
            Self::Int32 => "int32",
            Self::Int64 => "int64",
        }
    }

    /// Also takes the usual short forms, in any case.
    pub fn from_name(name: &str) -> Option<Self> {
        match name.to_ascii_lowercase().as_str() {
            "f32" | "fp32" | "float" => Some(Self::Float32),
            "f16" | "fp16" | "half" => Some(Self::Float16),
            "bf16" => Some(Self::Bfloat16),
            "tf32" => Some(Self::Tfloat32),
            "f8" | "fp8" | "float8_e4m3" | "float8_e4m3fn" => Some(Self::Float8),
            "i8" => Some(Self::Int8),
            name => Self::ALL.into_iter().find(|dtype| dtype.name() == name),
        }
    }

    pub fn size(self) -> usize {
        match self {
            Self::Int8 | Self::Float8 => 1,
            Self::Float16 | Self::Bfloat16 => 2,
            Self::Float32 | Self::Tfloat32 | Self::Int32 => 4,
            Self::Int64 => 8,
        }
    }

    /// The distance between this type's neighbouring values around `value`.
    pub fn spacing_at(self, value: f64) -> f64 {
        let octave = f64::from_bits(value.to_bits() & f64::INFINITY.to_bits());
        // Hardware may flush what is subnormal in f32.
        let flushed = 2.0 * f64::from(f32::MIN_POSITIVE);
        match self {
            Self::Float8 => (octave / 8.0).max(float8::SMALLEST),
            Self::Float32 | Self::Tfloat32 => (octave * f64::from(f32::EPSILON)).max(flushed),
            Self::Bfloat16 => (octave * bf16::EPSILON.to_f64_const()).max(flushed),
            Self::Float16 => (octave * f16::EPSILON.to_f64_const())
                .max(f16::MIN_POSITIVE_SUBNORMAL.to_f64_const()),
            Self::Int8 | Self::Int32 | Self::Int64 => 1.0,
        }
    }

    /// The float of this type that is nearest to `value`. Integers are left alone.
    pub fn round(self, value: f64) -> f64 {
        match self {
            Self::Float8 => float8::decode(float8::encode(value)),
            Self::Float32 | Self::Tfloat32 => f64::from(value as f32),
            Self::Float16 => f16::from_f32(value as f32).to_f64(),
            Self::Bfloat16 => bf16::from_f32(value as f32).to_f64(),
            Self::Int8 | Self::Int32 | Self::Int64 => value,
        }
    }
}

impl fmt::Display for Dtype {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(self.name())
    }
}
