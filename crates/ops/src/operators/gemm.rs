//! Float matrix products: the general one, and a router's.

use super::prelude::*;
use super::quant_matmul;
use super::repeating::{Product, left_operand, product};

const DTYPES: &[&str] = &[
    "float32", "float16", "bfloat16", "tfloat32", "float8", "int8",
];

pub(super) const GEMM: Operator = Operator {
    name: "gemm",
    group: Group::Basic,
    params: &[
        Param::choice("dtype", DTYPES, "bfloat16"),
        Param::size("M", 1024),
        Param::size("K", 4096),
        Param::size("N", 4096),
        Param::optional_choice("transpose_b", FLAG, "false"),
    ],
    define: |args| {
        let (dtype, shape) = (args.dtype("dtype"), args.counts(["M", "K", "N"]));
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
        define(dtype, dst_dtype, shape, transposed)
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
        let shape = args.counts(["num_tokens", "hidden_size", "num_experts"]);
        define(args.dtype("dtype"), Dtype::Float32, shape, true)
    },
};

fn define(dtype: Dtype, dst_dtype: Dtype, shape: [usize; 3], transposed: bool) -> Definition {
    let [rows, depth, width] = shape;
    let right = if transposed {
        [width, depth]
    } else {
        [depth, width]
    };
    let inputs = vec![
        left_operand("a", dtype, [rows, depth]),
        Spec::normal("weight", dtype, &right),
    ];
    let outputs = vec![Spec::unwritten("c", dst_dtype, &[rows, width])];
    // Cutting both operands to 10 bits errs about twice as far as rounding one.
    let reach = if dtype == Dtype::Tfloat32 { 2.0 } else { 1.0 };
    let problem = Problem::new(inputs, outputs, move |inputs, checker| {
        let product = Product::new(&inputs["a"], &inputs["weight"], transposed);
        checker.rows("c", |row, expected| {
            for (expected, (sum, typical)) in expected.iter_mut().zip(product.row(row)) {
                *expected = checker.signed_sum(sum, reach * typical, depth);
            }
        })
    });
    Ok(product(problem, dtype, shape))
}
