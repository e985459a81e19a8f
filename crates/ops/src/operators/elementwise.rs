//! Functions of each element of one tensor or of two, and casts.

use std::f64::consts::FRAC_1_SQRT_2;

use super::prelude::*;

const fn params(dtype: &'static str, rows: usize) -> [Param; 3] {
    [
        Param::choice("dtype", FLOATS, dtype),
        Param::size("batch_size", rows),
        Param::size("dim_size", 1024),
    ]
}

const PARAMS: &[Param] = &params("bfloat16", 16_384);
/// Half of all outputs would otherwise be NaN, which says nothing of a kernel.
const POSITIVE: Fill = Fill::Uniform(0.01, 8.0);
/// Three to reduce the angle, its square, and three terms.
const SINE: f64 = 7.0;
/// A cubic in the mantissa, and the exponent's share.
const LOGARITHM: f64 = 4.0;
const GATE: f64 = EXP_MULTIPLICATIONS + 1.0;

pub(super) const COS: Operator = Operator::basic("cos", &params("bfloat16", 131_072), |args| {
    unary(args, Fill::Normal, SINE, |x| Expected::near(x.cos()))
});
pub(super) const SIN: Operator = Operator::basic("sin", &params("bfloat16", 131_072), |args| {
    unary(args, Fill::Normal, SINE, |x| Expected::near(x.sin()))
});
pub(super) const EXP: Operator = Operator::basic("exp", &params("float16", 131_072), |args| {
    unary(args, Fill::Normal, EXP_MULTIPLICATIONS, |x| {
        Expected::near(x.exp())
    })
});
pub(super) const LOG: Operator = Operator::basic("log", PARAMS, |args| {
    unary(args, POSITIVE, LOGARITHM, |x| Expected::near(x.ln()))
});
pub(super) const SQRT: Operator = Operator::basic("sqrt", PARAMS, |args| {
    unary(args, POSITIVE, 0.0, |x| Expected::near(x.sqrt()))
});
pub(super) const SILU: Operator = Operator::basic("silu", PARAMS, |args| {
    unary(args, Fill::Normal, GATE, |x| Expected::near(silu(x)))
});
pub(super) const GELU: Operator =
    Operator::basic("gelu", PARAMS, |args| unary(args, Fill::Normal, GATE, gelu));
pub(super) const ADD: Operator = Operator::basic("add", PARAMS, |args| binary(args, |a, b| a + b));
pub(super) const SUB: Operator = Operator::basic("sub", PARAMS, |args| binary(args, |a, b| a - b));
pub(super) const MUL: Operator = Operator::basic("mul", PARAMS, |args| binary(args, |a, b| a * b));
pub(super) const DIV: Operator = Operator::basic("div", PARAMS, |args| binary(args, |a, b| a / b));
pub(super) const CAST: Operator = Operator::basic("cast", PARAMS, cast);

pub(super) fn silu(x: f64) -> f64 {
    x / (1.0 + (-x).exp())
}

/// `1 + erf` cancels below zero, so the error there goes by the size of `x`.
fn gelu(x: f64) -> Expected {
    Expected::Computed {
        value: x.max(f64::MIN) * libm::erfc(-x * FRAC_1_SQRT_2) / 2.0,
        magnitude: x.abs(),
    }
}

fn unary(
    args: Args,
    fill: Fill,
    multiplications: f64,
    function: fn(f64) -> Expected,
) -> Definition {
    let (dtype, shape) = (args.dtype("dtype"), args.counts(["batch_size", "dim_size"]));
    let inputs = vec![Spec::new("src", dtype, &shape, fill)];
    let outputs = vec![Spec::unwritten("dst", dtype, &shape)];
    let problem = Problem::new(inputs, outputs, move |inputs, checker| {
        let src = &inputs["src"];
        checker.elements("dst", |at| function(src.at(at)))
    });
    Ok(problem
        .computing(elements(&shape))
        .evaluating(multiplications)
        .checked_with(CHECKED_AT_ONCE, 0.0))
}

fn binary(args: Args, function: fn(f64, f64) -> f64) -> Definition {
    let (dtype, shape) = (args.dtype("dtype"), args.counts(["batch_size", "dim_size"]));
    let inputs = ["a", "b"].map(|name| Spec::normal(name, dtype, &shape));
    let outputs = vec![Spec::unwritten("c", dtype, &shape)];
    let problem = Problem::new(inputs.into(), outputs, move |inputs, checker| {
        let (a, b) = (&inputs["a"], &inputs["b"]);
        checker.elements("c", |at| Expected::near(function(a.at(at), b.at(at))))
    });
    Ok(problem
        .computing(elements(&shape))
        .checked_with(CHECKED_AT_ONCE, 0.0))
}

/// float32 to bfloat16, or a 16-bit type to float32.
fn cast(args: Args) -> Definition {
    let (dtype, shape) = (args.dtype("dtype"), args.counts(["batch_size", "dim_size"]));
    let dst_dtype = match dtype {
        Dtype::Float32 => Dtype::Bfloat16,
        _ => Dtype::Float32,
    };
    let inputs = vec![Spec::normal("src", dtype, &shape)];
    let outputs = vec![Spec::unwritten("dst", dst_dtype, &shape)];
    let problem = Problem::new(inputs, outputs, move |inputs, checker| {
        let src = &inputs["src"];
        checker.elements("dst", |at| Expected::exactly(dst_dtype.round(src.at(at))))
    });
    Ok(problem.checked_with(CHECKED_AT_ONCE, 0.0))
}
