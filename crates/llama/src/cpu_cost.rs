//! The arithmetic of ggml's CPU back end, in products of the loop that `machine` times.
//!
//! A cost of 2 for a weight means that ggml takes as long for it as that loop takes for two. The
//! figures are for AVX2, with weights repacked where ggml does that. `scripts/ggml_costs.cpp`
//! measures those of products.

use std::ops::AddAssign;

use crate::kv_type::KvTypes;

const TIMED_COLUMNS: f64 = 2048.0;
/// Starting on a row of weights that are not repacked.
const ROW: f64 = 310.0;
/// Starting on a matrix, with the wait for all threads.
const MATRIX: f64 = 160_000.0;
/// With 1 the times would add up, and with a high power the longer would hide the other.
const OVERLAP: f64 = 2.0;

/// For one token.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Work {
    pub generating: f64,
    pub prompting: f64,
}

impl AddAssign for Work {
    fn add_assign(&mut self, other: Self) {
        self.generating += other.generating;
        self.prompting += other.prompting;
    }
}

/// For a weight in a row of [`TIMED_COLUMNS`]: in generation, in a prompt, and in a prompt as part
/// of an expert. The timed processor is unusually slow at IQ1's bit shuffling, so those types take
/// the figures of the next.
fn costs(data_type: &str) -> [f64; 3] {
    match data_type {
        "F32" => [2.59, 1.03, 2.13],
        "F16" => [3.00, 1.57, 2.80],
        "BF16" => [4.74, 1.93, 4.56],
        "Q4_0" => [1.91, 1.45, 1.79],
        "Q4_1" => [1.94, 1.79, 1.78],
        "Q5_0" => [2.87, 2.20, 2.74],
        "Q5_1" => [2.69, 2.53, 2.52],
        "Q8_0" => [1.90, 1.60, 1.72],
        "Q2_K" => [1.51, 1.49, 1.54],
        "Q3_K" => [2.23, 1.21, 1.31],
        "Q4_K" => [1.73, 1.18, 1.57],
        "Q5_K" => [2.23, 1.22, 1.29],
        "Q6_K" => [1.87, 1.21, 1.30],
        "IQ2_XXS" | "IQ1_S" | "IQ1_M" => [2.48, 1.22, 1.33],
        "IQ2_XS" => [3.19, 1.22, 1.32],
        "IQ3_XXS" => [3.36, 1.22, 1.32],
        "IQ4_NL" => [1.89, 1.45, 1.79],
        "IQ3_S" => [4.93, 1.21, 1.29],
        "IQ2_S" => [2.58, 1.23, 1.31],
        "IQ4_XS" => [1.89, 1.38, 1.43],
        "TQ1_0" => [1.88, 1.74, 1.74],
        "TQ2_0" => [1.00, 0.88, 0.88],
        "MXFP4" => [1.95, 1.45, 1.83],
        "NVFP4" => [2.46, 2.33, 2.32],
        // In the middle of the others.
        _ => [2.2, 1.6, 1.8],
    }
}

/// A token's product with a tensor of `dims`, of which it uses `weights`.
pub fn product(data_type: &str, dims: &[u64], weights: f64, is_routed: bool) -> Work {
    let &[columns @ (1..), rows @ (1..), ..] = dims else {
        return Work::default();
    };
    let [generating, dense, routed] = costs(data_type);
    let is_repacked = matches!(data_type, "Q4_0" | "Q4_K" | "IQ4_NL" | "MXFP4");
    let more_rows = (columns as f64).recip() - TIMED_COLUMNS.recip();
    let for_rows = if is_repacked { 0.0 } else { ROW * more_rows };
    let matrices = weights / columns as f64 / rows as f64;
    Work {
        generating: weights * (generating + for_rows) + matrices * MATRIX,
        prompting: weights
            * if is_routed {
                routed + for_rows / 2.0
            } else {
                dense
            },
    }
}

/// A layer's norms, sums and other small operators, over a token's `activations`.
pub fn rest_of_layer(activations: f64) -> Work {
    Work {
        generating: 245.0 * activations,
        prompting: 31.0 * activations,
    }
}

/// Updating a recurrent state. This figure is from the count of operations, and was not timed.
pub fn state(bytes: f64) -> Work {
    Work {
        generating: bytes,
        prompting: bytes,
    }
}

/// A generated token's attention over `bytes` of cache, each of which `readers` heads use.
pub fn attention(types: KvTypes, bytes: f64, readers: f64) -> f64 {
    let for_a_value = match types.bits() {
        16.0.. => 15.5,
        8.0.. => 21.0,
        _ => 31.0,
    };
    for_a_value * bytes * 8.0 / types.bits() * readers
}

/// A layer's attention for one token of a prompt of `tokens`.
pub fn prompt_attention(width: f64, tokens: u64) -> f64 {
    2.5 * width * tokens as f64
}

/// The time of work whose reading and arithmetic would take these times alone. A core does only
/// part of one during the other.
pub fn overlapped(reading: f64, computing: f64) -> f64 {
    (reading.powf(OVERLAP) + computing.powf(OVERLAP)).powf(OVERLAP.recip())
}
