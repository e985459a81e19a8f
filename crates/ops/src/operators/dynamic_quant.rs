//! Smooths each row, and quantises it to int8.

use super::prelude::*;

pub(super) const SCALE_DYNAMIC_QUANT: Operator =
    Operator::model("scale_dynamic_quant", PARAMS, define);

const PARAMS: &[Param] = &[
    Param::optional_choice("dtype", FLOATS, "bfloat16"),
    Param::optional_choice("dst_dtype", &["int8"], "int8"),
    Param::size("num_tokens", 4096),
    Param::size("hidden_size", 4096),
];

/// The outputs that hold the int8 rows and their scales.
pub(super) const QUANTIZED: [&str; 2] = ["quant_tokens", "per_token_scale"];

fn define(args: Args) -> Definition {
    let shape = args.counts(["num_tokens", "hidden_size"]);
    let inputs = vec![
        Spec::normal("hidden_states", args.dtype("dtype"), &shape),
        near_one("smooth_scale", &shape[1..]),
    ];
    Ok(Problem::new(inputs, quantized(QUANTIZED, shape), verify).evaluating(2.0))
}

fn verify(inputs: &Tensors, checker: &Checker) -> Verdict {
    let (src, smooth) = (&inputs["hidden_states"], &inputs["smooth_scale"]);
    verify_quantized(checker, QUANTIZED, &|row| {
        let pairs = src.row(row).zip(smooth.row(0));
        Some(pairs.map(|(value, smooth)| value * smooth).collect())
    })
}

/// Factors that smooth or weigh.
pub(super) fn near_one(name: &'static str, shape: &[usize]) -> Spec {
    Spec::new(name, Dtype::Float32, shape, Fill::Uniform(0.5, 1.5))
}

pub(super) fn quantized([values, scales]: [&'static str; 2], shape: [usize; 2]) -> Vec<Spec> {
    vec![
        Spec::unwritten(values, Dtype::Int8, &shape),
        Spec::unwritten(scales, Dtype::Float32, &shape[..1]),
    ]
}

/// Checks int8 rows and their scales against `unquantized`, which gives a row's values if it has any.
pub(super) fn verify_quantized(
    checker: &Checker,
    [values, scales]: [&str; 2],
    unquantized: &(dyn Fn(usize) -> Option<Vec<f64>> + Sync),
) -> Verdict {
    let scale_of = |row: &[f64]| {
        let sizes = row.iter().map(|value| value.abs());
        sizes.max_by(f64::total_cmp).unwrap_or(0.0) / 127.0
    };
    // Near a tie either neighbour is right, but rounding toward zero is not.
    let allowed = 0.75 + 127.0 * checker.slack();
    let of_values = checker.rows(values, |row, expected| {
        let Some(row) = unquantized(row) else { return };
        let scale = scale_of(&row);
        for (expected, value) in expected.iter_mut().zip(row) {
            *expected = if scale > 0.0 && scale.is_finite() {
                Expected::Within {
                    value: value / scale,
                    allowed,
                }
            } else {
                Expected::exactly(0.0)
            };
        }
    });
    of_values.and(checker.rows(scales, |row, expected| {
        if let Some(row) = unquantized(row) {
            expected[0] = Expected::near(scale_of(&row));
        }
    }))
}
