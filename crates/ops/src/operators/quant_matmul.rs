//! int8 rows times int8 weights: exact sums, then scaled.

use super::prelude::*;
use super::repeating::{Product, left_operand, product};

/// One more, and a sum could overflow an `int32`.
pub(super) const MAX_DEPTH: usize = (1 << 17) - 1;

pub(super) const QUANT_MATMUL: Operator = Operator {
    name: "quant_matmul",
    group: Group::Model,
    params: &[
        Param::optional_choice("dtype", &["int8"], "int8"),
        Param::optional_choice("dst_dtype", FLOATS, "bfloat16"),
        Param::size("num_tokens", 1024),
        Param::size("hidden_size", 4096),
        Param::size("new_hidden_size", 4096),
    ],
    define: |args| {
        let shape = args.counts(["num_tokens", "hidden_size", "new_hidden_size"]);
        define(args.dtype("dst_dtype"), shape)
    },
};

/// About what quantising unit-sized values gives, so that results fit in float16.
pub(super) fn scales(name: &'static str, shape: &[usize]) -> Spec {
    let fill = Fill::Uniform(0.5 / 127.0, 1.5 / 127.0);
    Spec::new(name, Dtype::Float32, shape, fill)
}

pub(super) fn define(dst_dtype: Dtype, shape: [usize; 3]) -> Definition {
    let [rows, depth, width] = shape;
    require(
        depth <= MAX_DEPTH,
        "hidden_size or K must be at most 131071, or int32 sums could overflow",
    )?;
    let inputs = vec![
        left_operand("a", Dtype::Int8, [rows, depth]),
        scales("per_token_scale", &[rows]),
        Spec::new("weight", Dtype::Int8, &[depth, width], Fill::AnyInt8),
        scales("weight_scale", &[width]),
    ];
    let outputs = vec![Spec::unwritten("c", dst_dtype, &[rows, width])];
    let problem = Problem::new(inputs, outputs, verify);
    Ok(product(problem, Dtype::Int8, shape))
}

fn verify(inputs: &Tensors, checker: &Checker) -> Verdict {
    let product = Product::new(&inputs["a"], &inputs["weight"], false);
    let (row_scales, column_scales) = (&inputs["per_token_scale"], &inputs["weight_scale"]);
    checker.rows("c", |row, expected| {
        for (column, (sum, typical)) in product.row(row).enumerate() {
            let scale = row_scales.at(row) * column_scales.at(column);
            expected[column] = checker.signed_sum(sum * scale, typical * scale, 1);
        }
    })
}
