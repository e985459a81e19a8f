//! Operators as llama.cpp runs them: weights in ggml's types, and activations in `float32`.

mod attention;
mod products;
mod rows;

pub use self::rows::{CLAMP, ROPE_BASE, SCALE, is_row_op};
use super::prelude::*;
use crate::formats::{Format, NAMES};

pub const GGML: &[&Operator] = &[
    &products::MUL_MAT,
    &products::MUL_MAT_ID,
    &attention::FLASH_ATTN_EXT,
    &rows::ROW_OP,
];

/// The rows of activations repeat after this many, which keeps the references quick.
const PERIOD: usize = 7;

/// The operator that stands for `operator` with these changes: `gemm` on blocks is `mul_mat`.
pub(crate) fn in_place_of(operator: &'static Operator, dtype: Option<&str>) -> &'static Operator {
    let format = dtype.and_then(|name| Format::named(&name.trim().to_ascii_lowercase()));
    match format {
        Some(Format::Blocks(_)) if operator.name == "gemm" => &products::MUL_MAT,
        _ => operator,
    }
}

const fn dtype(standard: &'static str) -> Param {
    Param::choice("dtype", NAMES, standard)
}

fn format_of(args: Args) -> Format {
    Format::named(args.text("dtype")).expect("the parameter is a choice of formats")
}

fn scramble(number: usize) -> u64 {
    let mixed = (number as u64 + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    (mixed ^ mixed >> 29).wrapping_mul(0xbf58_476d_1ce4_e5b9) >> 32
}

/// ggml rounds activations to 8 bits, in blocks of 32 or more, or to 16-bit floats. These lose
/// nothing by either, so that a wrong result cannot hide in the rounding.
fn activation(row: usize, column: usize) -> f64 {
    let level = match column % 32 == row % 32 {
        true => 127.0,
        false => (scramble(row << 32 | column) % 255) as f64 - 127.0,
    };
    level / 64.0
}

/// A sum of terms whose squares add up to `typical²`. Its running total may be held in 16 bits
/// for `half_terms` of them, and a block's own sum is in some types.
fn sum_of_terms(value: f64, typical: f64, half_terms: usize) -> Expected {
    let allowed = (typical + value.abs()) * (0.004 + 0.001 * (half_terms as f64).sqrt());
    Expected::Within { value, allowed }
}
