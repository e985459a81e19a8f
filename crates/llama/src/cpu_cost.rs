//! The arithmetic of ggml's CPU back end, in products of the loop that `machine` times.
//!
//! A cost of 2 for a weight means that ggml takes as long for it as that loop takes for two. The
//! figures are for AVX2, with weights repacked where ggml does that. `scripts/ggml_costs.cpp`
//! measures those of products, and each is the geometric mean of AMD's Zen 1 and Zen 3.

use std::ops::AddAssign;

use crate::kv_type::KvTypes;

const TIMED_COLUMNS: f64 = 2048.0;
/// Starting on a row of weights that are not repacked.
const ROW: f64 = 310.0;
/// Starting on a matrix, with the wait for all threads. Faster arithmetic does not shorten it.
const MATRIX_SECONDS: f64 = 4e-6;
/// With 1 the times would add up, and with a high power the longer would hide the other.
const OVERLAP: f64 = 2.0;

/// For one token.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Work {
    pub generating: f64,
    pub prompting: f64,
    /// Those that a generated token is multiplied with.
    pub matrices: f64,
}

impl AddAssign for Work {
    fn add_assign(&mut self, other: Self) {
        self.generating += other.generating;
        self.prompting += other.prompting;
        self.matrices += other.matrices;
    }
}

/// For a weight in a row of [`TIMED_COLUMNS`]: in generation, in a prompt, and in a prompt as part
/// of an expert. Zen 1 is unusually slow at IQ1's bit shuffling, so those types take the figures
/// of the next, as on Zen 3.
fn costs(data_type: &str) -> [f64; 3] {
    match data_type {
        "F32" => [3.85, 1.25, 2.50],
        "F16" => [3.16, 1.43, 2.62],
        "BF16" => [4.75, 1.89, 4.37],
        "Q4_0" => [2.03, 1.35, 1.79],
        "Q4_1" => [2.40, 2.14, 2.18],
        "Q5_0" => [3.23, 2.18, 3.02],
        "Q5_1" => [3.13, 2.85, 2.87],
        "Q8_0" => [2.28, 1.50, 1.97],
        "Q2_K" => [1.77, 1.31, 1.41],
        "Q3_K" => [2.51, 1.23, 1.35],
        "Q4_K" => [2.03, 1.16, 1.78],
        "Q5_K" => [2.64, 1.17, 1.26],
        "Q6_K" => [2.25, 1.22, 1.36],
        "IQ2_XXS" | "IQ1_S" | "IQ1_M" => [3.27, 1.22, 1.38],
        "IQ2_XS" => [3.90, 1.27, 1.38],
        "IQ3_XXS" => [4.48, 1.24, 1.42],
        "IQ4_NL" => [2.03, 1.35, 1.79],
        "IQ3_S" => [6.02, 1.24, 1.38],
        "IQ2_S" => [3.47, 1.26, 1.39],
        "IQ4_XS" => [2.42, 1.31, 1.42],
        "TQ1_0" => [2.19, 2.00, 2.00],
        "TQ2_0" => [1.16, 0.98, 0.99],
        "MXFP4" => [2.18, 1.36, 1.92],
        "NVFP4" => [3.12, 2.91, 2.91],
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
    Work {
        generating: weights * (generating + for_rows),
        matrices: weights / columns as f64 / rows as f64,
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
        matrices: 0.0,
    }
}

/// Updating a recurrent state. This figure is from the count of operations, and was not timed.
pub fn state(bytes: f64) -> Work {
    Work {
        generating: bytes,
        prompting: bytes,
        matrices: 0.0,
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
pub fn seconds(reading: f64, computing: f64, matrices: f64) -> f64 {
    (reading.powf(OVERLAP) + computing.powf(OVERLAP)).powf(OVERLAP.recip())
        + matrices * MATRIX_SECONDS
}
