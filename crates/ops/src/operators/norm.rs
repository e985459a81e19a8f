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
        let kind = if args.is("add_residual", "true") {
            Kind::RmsOfSum
        } else {
            Kind::Rms
        };
        define(kind, args, ["batch_size", "dim_size"])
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
    define: |args| define(Kind::SumAndRms, args, ["num_tokens", "hidden_size"]),
};

pub(super) const LAYER_NORM: Operator = Operator {
    name: "layer_norm",
    group: Group::Basic,
    params: &[DTYPE, BATCH_SIZE, DIM_SIZE],
    define: |args| define(Kind::Layer, args, ["batch_size", "dim_size"]),
};

#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    Rms,
    RmsOfSum,
    /// The sum is an output too.
    SumAndRms,
    Layer,
}

struct Norm {
    kind: Kind,
    dtype: Dtype,
    shape: [usize; 2],
}

fn define(kind: Kind, args: Args, shape: [&str; 2]) -> Definition {
    Ok(Box::new(Norm {
        kind,
        dtype: args.dtype("dtype"),
        shape: shape.map(|name| args.count(name)),
    }))
}

impl Norm {
    fn adds(&self) -> bool {
        matches!(self.kind, Kind::RmsOfSum | Kind::SumAndRms)
    }
}

impl Problem for Norm {
    fn inputs(&self) -> Vec<Spec> {
        let rows = |name, fill| Spec::new(name, self.dtype, &self.shape, fill);
        let columns = |name, fill| Spec::new(name, self.dtype, &self.shape[1..], fill);
        // Long rows from N(0, 1) are all but normalised already.
        let mut inputs = vec![
            rows("src", Fill::Uniform(-2.0, 4.0)),
            columns("weight", Fill::Normal),
        ];
        inputs.extend(self.adds().then(|| rows("residual", Fill::Normal)));
        inputs.extend((self.kind == Kind::Layer).then(|| columns("bias", Fill::Normal)));
        inputs
    }

    fn outputs(&self) -> Vec<Spec> {
        let output = |name| Spec::new(name, self.dtype, &self.shape, Fill::Unwritten);
        let mut outputs = vec![output("dst")];
        outputs.extend((self.kind == Kind::SumAndRms).then(|| output("after_res")));
        outputs
    }

    fn work(&self) -> Work {
        self.whole_tensors(0.0)
    }

    fn verify(&self, inputs: &Tensors, checker: &Checker) -> Verdict {
        let (src, weight, width) = (&inputs["src"], &inputs["weight"], self.shape[1]);
        let residual = self.adds().then(|| &inputs["residual"]);
        let bias = (self.kind == Kind::Layer).then(|| &inputs["bias"]);
        let sum = |at: usize| src.at(at) + residual.map_or(0.0, |residual| residual.at(at));
        let verdict = checker.rows("dst", width, |row, expected| {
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
                    magnitude: ((value.abs() + size) / deviation + SMALL) * weight.abs()
                        + bias.abs(),
                };
            }
        });
        if self.kind != Kind::SumAndRms {
            return verdict;
        }
        verdict.and(checker.elements("after_res", |at| Expected::near(sum(at))))
    }
}
