//! `silu(gate) * up`, where a row holds the gate and then `up`.

use super::elementwise::silu;
use super::prelude::*;

pub(super) const SWIGLU: Operator = Operator::model("swiglu", PARAMS, define);

const PARAMS: &[Param] = &[
    Param::choice("dtype", FLOATS, "bfloat16"),
    Param::size("num_tokens", 4096),
    Param::size("hidden_size", 4096),
];

/// A float16 SiLU below this has lost digits by the time that it is multiplied.
const SMALL: f64 = 1e-4;

fn define(args: Args) -> Definition {
    let dtype = args.dtype("dtype");
    let [rows, width] = args.counts(["num_tokens", "hidden_size"]);
    let inputs = vec![Spec::normal("src", dtype, &[rows, 2 * width])];
    let outputs = vec![Spec::unwritten("dst", dtype, &[rows, width])];
    Ok(Problem::new(inputs, outputs, verify).evaluating(EXP_MULTIPLICATIONS + 2.0))
}

/// Each activated gate of a row, with its `up`.
pub(super) fn factors(src: &Tensor, row: usize) -> impl Iterator<Item = (f64, f64)> {
    let width = src.width() / 2;
    let gates = 2 * row * width..(2 * row + 1) * width;
    gates.map(move |at| (silu(src.at(at)), src.at(at + width)))
}

fn verify(inputs: &Tensors, checker: &Checker) -> Verdict {
    let src = &inputs["src"];
    checker.rows("dst", |row, expected| {
        for (expected, (gate, up)) in expected.iter_mut().zip(factors(src, row)) {
            *expected = Expected::Computed {
                value: gate * up,
                magnitude: (gate.abs() + SMALL) * up.abs(),
            };
        }
    })
}
