//! int8 rows times int8 weights: exact sums, then scaled.

use super::moe_gemm::MAX_DEPTH;
use super::prelude::*;
use super::repeating::{Product, left_operand};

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
        let shape = ["num_tokens", "hidden_size", "new_hidden_size"].map(|name| args.count(name));
        define(args.dtype("dst_dtype"), shape)
    },
};

struct QuantMatmul {
    dst_dtype: Dtype,
    rows: usize,
    depth: usize,
    width: usize,
}

pub(super) fn define(dst_dtype: Dtype, [rows, depth, width]: [usize; 3]) -> Definition {
    require(
        depth <= MAX_DEPTH,
        "hidden_size or K must be at most 131071, or int32 sums could overflow",
    )?;
    Ok(Box::new(QuantMatmul {
        dst_dtype,
        rows,
        depth,
        width,
    }))
}

impl Problem for QuantMatmul {
    fn inputs(&self) -> Vec<Spec> {
        // About what quantising unit-sized values gives, so that results fit in float16.
        let scales = |name, len| {
            Spec::new(
                name,
                Dtype::Float32,
                &[len],
                Fill::Uniform(0.5 / 127.0, 1.5 / 127.0),
            )
        };
        vec![
            Spec::new(
                "a",
                Dtype::Int8,
                &[self.rows, self.depth],
                left_operand(Dtype::Int8, self.depth),
            ),
            scales("per_token_scale", self.rows),
            Spec::new(
                "weight",
                Dtype::Int8,
                &[self.depth, self.width],
                Fill::AnyInt8,
            ),
            scales("weight_scale", self.width),
        ]
    }

    fn outputs(&self) -> Vec<Spec> {
        vec![Spec::new(
            "c",
            self.dst_dtype,
            &[self.rows, self.width],
            Fill::Unwritten,
        )]
    }

    fn work(&self) -> Work {
        self.whole_tensors(2.0 * self.rows as f64 * self.depth as f64 * self.width as f64)
    }

    fn matrix_dtype(&self) -> Option<Dtype> {
        Some(Dtype::Int8)
    }

    fn longest_row(&self) -> usize {
        Product::footprint(self.depth, self.width)
    }

    fn verify(&self, inputs: &Tensors, checker: &Checker) -> Verdict {
        let product = Product::new(&inputs["a"], &inputs["weight"], false);
        let (row_scales, column_scales) = (&inputs["per_token_scale"], &inputs["weight_scale"]);
        checker.rows("c", self.width, |row, expected| {
            for (column, (expected, (sum, typical))) in
                expected.iter_mut().zip(product.row(row)).enumerate()
            {
                let scale = row_scales.at(row) * column_scales.at(column);
                *expected = checker.signed_sum(sum * scale, typical * scale, 1);
            }
        })
    }
}
