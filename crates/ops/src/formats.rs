//! ggml's types for weights, decoded from their layouts alone.

use half::f16;

use crate::dtype::Dtype;
use crate::fill::Fill;
use crate::params::{ParamError, require};
use crate::tensor::{Spec, Tensor};

/// As a case spells them.
pub const NAMES: &[&str] = &[
    "float32", "float16", "bfloat16", "q4_0", "q4_1", "q5_0", "q5_1", "q8_0", "q2_k", "q3_k",
    "q4_k", "q5_k", "q6_k", "iq4_nl", "iq4_xs", "mxfp4",
];
const IQ4_LEVELS: [i8; 16] = [
    -127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113,
];
const E2M1: [f64; 8] = [0.0, 0.5, 1.0, 1.5, 2.0, 3.0, 4.0, 6.0];

#[derive(Clone, Copy)]
pub(crate) enum Format {
    Float(Dtype),
    Blocks(Blocks),
}

#[derive(Clone, Copy)]
pub(crate) struct Blocks {
    elements: usize,
    bytes: usize,
    scales: Scales,
    /// Gives a block's element by its place.
    decode: fn(&[u8], usize) -> f64,
}

#[derive(Clone, Copy)]
enum Scales {
    /// The places of its 16-bit floats.
    Halves(&'static [usize]),
    /// One such float, and then bytes that are never -128.
    HalfAndBytes,
    Exponent,
}

fn half_at(block: &[u8], at: usize) -> f64 {
    f16::from_le_bytes([block[at], block[at + 1]]).to_f64_const()
}

fn bits(byte: u8, from: usize, count: usize) -> u8 {
    byte >> from & ((1 << count) - 1)
}

/// Of 32 in 16 bytes, the low halves come first.
fn nibble(bytes: &[u8], at: usize) -> u8 {
    bits(bytes[at % 16], at / 16 * 4, 4)
}

/// Four bytes with each element's fifth bit, and then the nibbles.
fn five_bits(bytes: &[u8], at: usize) -> f64 {
    f64::from(nibble(&bytes[4..], at) | bits(bytes[at / 8], at % 8, 1) << 4)
}

/// Each 32 bytes hold four runs of 32 elements.
fn two_bits(bytes: &[u8], at: usize) -> u8 {
    bits(bytes[at / 128 * 32 + at % 32], at % 128 / 32 * 2, 2)
}

fn q2_k(block: &[u8], at: usize) -> f64 {
    let (scale, least) = (block[at / 16] & 15, block[at / 16] >> 4);
    half_at(block, 80) * f64::from(scale * two_bits(&block[16..], at))
        - half_at(block, 82) * f64::from(least)
}

fn q3_k(block: &[u8], at: usize) -> f64 {
    let (group, scales) = (at / 16, &block[96..]);
    let scale = bits(scales[group % 8], group / 8 * 4, 4)
        | bits(scales[8 + group % 4], group / 4 * 2, 2) << 4;
    let level = two_bits(&block[32..], at) | bits(block[at % 32], at / 32, 1) << 2;
    half_at(block, 108) * (f64::from(scale) - 32.0) * (f64::from(level) - 4.0)
}

/// Q4_K and Q5_K, whose nibbles begin at `nibbles`.
fn with_least(block: &[u8], at: usize, nibbles: usize, fifth_bit: u8) -> f64 {
    let (group, packed) = (at / 32, &block[4..]);
    let six_bits = |which: usize| match group.checked_sub(4) {
        None => packed[group + 4 * which] & 63,
        Some(late) => bits(packed[late + 8], 4 * which, 4) | packed[late + 4 * which] >> 6 << 4,
    };
    let level = bits(block[nibbles + at / 64 * 32 + at % 32], group % 2 * 4, 4) | fifth_bit << 4;
    half_at(block, 0) * f64::from(six_bits(0)) * f64::from(level)
        - half_at(block, 2) * f64::from(six_bits(1))
}

fn q6_k(block: &[u8], at: usize) -> f64 {
    let low = bits(block[at / 128 * 64 + at % 64], at % 128 / 64 * 4, 4);
    let level = f64::from(low | two_bits(&block[128..], at) << 4) - 32.0;
    half_at(block, 208) * f64::from(block[192 + at / 16] as i8) * level
}

fn iq4_level(nibbles: &[u8], at: usize) -> f64 {
    IQ4_LEVELS[usize::from(nibble(nibbles, at))].into()
}

fn iq4_xs(block: &[u8], at: usize) -> f64 {
    let group = at / 32;
    let scale = bits(block[4 + group / 2], group % 2 * 4, 4)
        | bits(block[2 + group / 4], group % 4 * 2, 2) << 4;
    half_at(block, 0) * (f64::from(scale) - 32.0) * iq4_level(&block[8 + 16 * group..], at % 32)
}

fn mxfp4(block: &[u8], at: usize) -> f64 {
    let code = usize::from(nibble(&block[1..], at));
    let size = E2M1[code & 7] * 2_f64.powi(i32::from(block[0]) - 127);
    if code < 8 { size } else { -size }
}

impl Format {
    pub(crate) fn named(name: &str) -> Option<Self> {
        use Scales::{Exponent, HalfAndBytes, Halves};
        let (elements, bytes, scales, decode): (_, _, _, fn(&[u8], usize) -> f64) = match name {
            "q4_0" => (32, 18, Halves(&[0]), |it, at| {
                half_at(it, 0) * (f64::from(nibble(&it[2..], at)) - 8.0)
            }),
            "q4_1" => (32, 20, Halves(&[0, 2]), |it, at| {
                half_at(it, 0) * f64::from(nibble(&it[4..], at)) + half_at(it, 2)
            }),
            "q5_0" => (32, 22, Halves(&[0]), |it, at| {
                half_at(it, 0) * (five_bits(&it[2..], at) - 16.0)
            }),
            "q5_1" => (32, 24, Halves(&[0, 2]), |it, at| {
                half_at(it, 0) * five_bits(&it[4..], at) + half_at(it, 2)
            }),
            "q8_0" => (32, 34, HalfAndBytes, |it, at| {
                half_at(it, 0) * f64::from(it[2 + at] as i8)
            }),
            "q2_k" => (256, 84, Halves(&[80, 82]), q2_k),
            "q3_k" => (256, 110, Halves(&[108]), q3_k),
            "q4_k" => (256, 144, Halves(&[0, 2]), |it, at| {
                with_least(it, at, 16, 0)
            }),
            "q5_k" => (256, 176, Halves(&[0, 2]), |it, at| {
                with_least(it, at, 48, bits(it[16 + at % 32], at / 32, 1))
            }),
            "q6_k" => (256, 210, Halves(&[208]), q6_k),
            "iq4_nl" => (32, 18, Halves(&[0]), |it, at| {
                half_at(it, 0) * iq4_level(&it[2..], at)
            }),
            "iq4_xs" => (256, 136, Halves(&[0]), iq4_xs),
            "mxfp4" => (32, 17, Exponent, mxfp4),
            _ => return Dtype::from_name(name).map(Self::Float),
        };
        Some(Self::Blocks(Blocks {
            elements,
            bytes,
            scales,
            decode,
        }))
    }

    /// A matrix with random contents. One in blocks is held as bytes.
    pub(crate) fn spec(
        self,
        name: &'static str,
        [rows, width]: [usize; 2],
    ) -> Result<Spec, ParamError> {
        let blocks = match self {
            Self::Float(dtype) => return Ok(Spec::normal(name, dtype, &[rows, width])),
            Self::Blocks(blocks) => blocks,
        };
        let Blocks {
            elements, bytes, ..
        } = blocks;
        let rule = format!("this type's rows must be a multiple of {elements} long, not {width}");
        require(width.is_multiple_of(elements), &rule)?;
        let shape = [rows, width / elements * bytes];
        let fill = Fill::Settled(Box::new(move |bytes| blocks.settle(bytes)));
        Ok(Spec::new(name, Dtype::Int8, &shape, fill))
    }

    pub(crate) fn row(self, matrix: &Tensor, row: usize) -> Vec<f64> {
        let Self::Blocks(blocks) = self else {
            return matrix.row(row).collect();
        };
        let bytes = &matrix.bytes()[row * matrix.width()..][..matrix.width()];
        let decode = |block| (0..blocks.elements).map(move |at| (blocks.decode)(block, at));
        bytes.chunks(blocks.bytes).flat_map(decode).collect()
    }
}

impl Blocks {
    /// Turns random bytes into blocks that a quantiser could have written, with scales near 2⁻⁸.
    fn settle(self, bytes: &mut [u8]) {
        let shrink = |byte: &mut u8| *byte = *byte & 0x83 | 0x18;
        for block in bytes.chunks_mut(self.bytes) {
            match self.scales {
                Scales::Halves(places) => places.iter().for_each(|at| shrink(&mut block[at + 1])),
                Scales::HalfAndBytes => {
                    shrink(&mut block[1]);
                    (block[2..].iter_mut()).for_each(|it| *it = (*it as i8).max(-127) as u8);
                }
                Scales::Exponent => block[0] = 124 + block[0] % 4,
            }
        }
    }
}
