//! Float matrix products: the general one, and a router's.

use super::prelude::*;
use super::quant_matmul;
use super::repeating::{Product, left_operand};

pub(super) const GEMM: Operator = Operator {
    name: "gemm",
    group: Group::Basic,
    params: &[
        Param::choice(
            "dtype",
            &[
                "float32", "float16", "bfloat16", "tfloat32", "float8", "int8",
            ],
            "bfloat16",
        ),
        Param::size("M", 1024),
        Param::size("K", 4096),
        Param::size("N", 4096),
        Param::optional_choice("transpose_b", FLAG, "false"),
    ],
    define: |args| {
        let (dtype, shape) = (
            args.dtype("dtype"),
            ["M", "K", "N"].map(|name| args.count(name)),
        );
        let transposed = args.is("transpose_b", "true");
        let dst_dtype = match dtype {
            Dtype::Int8 => {
                require(!transposed, "in int8, transpose_b must be false")?;
                return quant_matmul::define(Dtype::Bfloat16, shape);
            }
            Dtype::Float8 => Dtype::Bfloat16,
            Dtype::Tfloat32 => Dtype::Float32,
            same => same,
        };
        Ok(Box::new(Gemm {
            dtype,
            dst_dtype,
            shape,
            transposed,
        }))
    },
};

pub(super) const MOE_GATING_GEMM: Operator = Operator {
    name: "moe_gating_gemm",
    group: Group::Model,
    params: &[
        Param::optional_choice("dtype", FLOATS, "float32"),
        Param::optional_choice("dst_dtype", &["float32"], "float32"),
        Param::size("num_tokens", 8192),
        Param::size("hidden_size", 4096),
        Param::size("num_experts", 64),
    ],
    define: |args| {
        Ok(Box::new(Gemm {
            dtype: args.dtype("dtype"),
            dst_dtype: Dtype::Float32,
            shape: ["num_tokens", "hidden_size", "num_experts"].map(|name| args.count(name)),
            transposed: true,
        }))
    },
};

struct Gemm {
    dtype: Dtype,
    dst_dtype: Dtype,
    /// Rows, depth and width.
    shape: [usize; 3],
    transposed: bool,
}

impl Problem for Gemm {
    fn inputs(&self) -> Vec<Spec> {
        let [rows, depth, width] = self.shape;
        let right = if self.transposed {
            [width, depth]
        } else {
            [depth, width]
        };
        vec![
            Spec::new(
                "a",
                self.dtype,
                &[rows, depth],
                left_operand(self.dtype, depth),
            ),
            Spec::new("weight", self.dtype, &right, Fill::Normal),
        ]
    }

    fn outputs(&self) -> Vec<Spec> {
        vec![Spec::new(
            "c",
            self.dst_dtype,
            &[self.shape[0], self.shape[2]],
            Fill::Unwritten,
        )]
    }

    fn work(&self) -> Work {
        self.whole_tensors(
            self.shape
                .iter()
                .fold(2.0, |count, &size| count * size as f64),
        )
    }

    fn matrix_dtype(&self) -> Option<Dtype> {
        Some(self.dtype)
    }

    fn longest_row(&self) -> usize {
        Product::footprint(self.shape[1], self.shape[2])
    }

    fn verify(&self, inputs: &Tensors, checker: &Checker) -> Verdict {
        let product = Product::new(&inputs["a"], &inputs["weight"], self.transposed);
        // Cutting both operands to 10 bits errs about twice as far as rounding one.
        let reach = if self.dtype == Dtype::Tfloat32 {
            2.0
        } else {
            1.0
        };
        checker.rows("c", self.shape[2], |row, expected| {
            for (expected, (sum, typical)) in expected.iter_mut().zip(product.row(row)) {
                *expected = checker.signed_sum(sum, reach * typical, self.shape[1]);
            }
        })
    }
}
