//! RMS and layer normalisation of each row.

use super::prelude::*;

pub const EPSILON: f64 = 1e-5;
/// A float16 value below this has lost digits by the time that it is weighted.
const SMALL: f64 = 1e-3;
const DTYPE: Param = Param::choice("dtype", FLOATS, "bfloat16");
const BATCH_SIZE: Param = Param::size("batch_size", 4096);
const DIM_SIZE: Param = Param::size("dim_size", 4096);

pub(super) const RMS_NORM: Operator = Operator {
    name: "rms_norm",
    group: Group::Basic,
    params: &[
        DTYPE,
        BATCH_SIZE,
        DIM_SIZE,
        Param::optional_choice("add_residual", FLAG, "false"),
    ],
    define: |args| {
        let adds = args.is("add_residual", "true");
        let norm = if adds { Norm::RmsOfSum } else { Norm::Rms };
        define(norm, args, ["batch_size", "dim_size"])
    },
};

pub(super) const ADD_RMS_NORM: Operator = Operator {
    name: "add_rms_norm",
    group: Group::Model,
    params: &[
        DTYPE,
        Param::size("num_tokens", 4096),
        Param::size("hidden_size", 4096),
    ],
    define: |args| define(Norm::SumAndRms, args, ["num_tokens", "hidden_size"]),
};

pub(super) const LAYER_NORM: Operator = Operator {
    name: "layer_norm",
    group: Group::Basic,
    params: &[DTYPE, BATCH_SIZE, DIM_SIZE],
    define: |args| define(Norm::Layer, args, ["batch_size", "dim_size"]),
};

#[derive(Clone, Copy, PartialEq, Eq)]
enum Norm {
    Rms,
    RmsOfSum,
    /// The sum is an output too.
    SumAndRms,
    Layer,
}

fn define(norm: Norm, args: Args, sizes: [&str; 2]) -> Definition {
    let (dtype, shape) = (args.dtype("dtype"), args.counts(sizes));
    // Long rows from N(0, 1) are all but normalised already.
    let mut inputs = vec![
        Spec::new("src", dtype, &shape, Fill::Uniform(-2.0, 4.0)),
        Spec::normal("weight", dtype, &shape[1..]),
    ];
    inputs.extend(match norm {
        Norm::Rms => None,
        Norm::RmsOfSum | Norm::SumAndRms => Some(Spec::normal("residual", dtype, &shape)),
        Norm::Layer => Some(Spec::normal("bias", dtype, &shape[1..])),
    });
    let mut outputs = vec![Spec::unwritten("dst", dtype, &shape)];
    outputs.extend((norm == Norm::SumAndRms).then(|| Spec::unwritten("after_res", dtype, &shape)));
    Ok(Problem::new(inputs, outputs, verify))
}

fn verify(inputs: &Tensors, checker: &Checker) -> Verdict {
    let (src, weight) = (&inputs["src"], &inputs["weight"]);
    let (residual, bias, width) = (inputs.get("residual"), inputs.get("bias"), src.width());
    let sum = |at: usize| src.at(at) + residual.map_or(0.0, |residual| residual.at(at));
    let verdict = checker.rows("dst", |row, expected| {
        let values: Vec<f64> = (row * width..(row + 1) * width).map(sum).collect();
        let mean_of = |term: &dyn Fn(f64) -> f64| {
            values.iter().map(|&value| term(value)).sum::<f64>() / width as f64
        };
        let (mean, size) = bias.map_or((0.0, 0.0), |_| {
            (mean_of(&|value| value), mean_of(&f64::abs))
        });
        let deviation = (mean_of(&|value| (value - mean).powi(2)) + EPSILON).sqrt();
        for (column, (expected, value)) in expected.iter_mut().zip(&values).enumerate() {
            let (weight, bias) = (weight.at(column), bias.map_or(0.0, |bias| bias.at(column)));
            *expected = Expected::Computed {
                value: (value - mean) / deviation * weight + bias,
                magnitude: ((value.abs() + size) / deviation + SMALL) * weight.abs() + bias.abs(),
            };
        }
    });
    match checker.before.get("after_res") {
        Some(_) => verdict.and(checker.elements("after_res", |at| Expected::near(sum(at)))),
        None => verdict,
    }
}
