//! softmax along each row, with no mask or scale.

use super::prelude::*;

pub(super) const SOFTMAX: Operator = Operator::basic("softmax", PARAMS, define);

const PARAMS: &[Param] = &[
    Param::choice("dtype", FLOATS, "bfloat16"),
    Param::size("batch_size", 1024),
    Param::size("dim_size", 16_384),
];

fn define(args: Args) -> Definition {
    let (dtype, shape) = (args.dtype("dtype"), args.counts(["batch_size", "dim_size"]));
    let inputs = vec![Spec::normal("src", dtype, &shape)];
    let outputs = vec![Spec::unwritten("dst", dtype, &shape)];
    Ok(Problem::new(inputs, outputs, verify).evaluating(EXP_MULTIPLICATIONS + 1.0))
}

fn verify(inputs: &Tensors, checker: &Checker) -> Verdict {
    let src = &inputs["src"];
    checker.rows("dst", |row, expected| {
        expect_softmax(src.row(row), expected)
    })
}

pub(super) fn expect_softmax(logits: impl Iterator<Item = f64> + Clone, expected: &mut [Expected]) {
    let max = logits.clone().fold(f64::NEG_INFINITY, f64::max);
    let weights = logits.map(|logit| (logit - max).exp());
    let sum: f64 = weights.clone().sum();
    for (expected, weight) in expected.iter_mut().zip(weights) {
        *expected = Expected::near(weight / sum);
    }
}
