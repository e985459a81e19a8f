//! Functions of each element.

use std::f64::consts::FRAC_1_SQRT_2;

use super::prelude::*;

pub(super) const fn params(dtype: &'static str, rows: usize) -> [Param; 3] {
    [
        Param::choice("dtype", FLOATS, dtype),
        Param::size("batch_size", rows),
        Param::size("dim_size", 1024),
    ]
}

macro_rules! elementwise {
    ($constant:ident, $function:ident, $dtype:literal, $rows:literal, $fill:expr, $reference:expr) => {
        pub(super) const $constant: Operator = Operator {
            name: stringify!($function),
            group: Group::Basic,
            params: &params($dtype, $rows),
            define: |args| {
                let dtype = args.dtype("dtype");
                Ok(Box::new(Elementwise {
                    dtype,
                    shape: [args.count("batch_size"), args.count("dim_size")],
                    fill: || $fill,
                    reference: $reference,
                }))
            },
        };
    };
}
elementwise!(COS, cos, "bfloat16", 131_072, Fill::Normal, |x| {
    Expected::near(x.cos())
});
elementwise!(SIN, sin, "bfloat16", 131_072, Fill::Normal, |x| {
    Expected::near(x.sin())
});
elementwise!(EXP, exp, "float16", 131_072, Fill::Normal, |x| {
    Expected::near(x.exp())
});
elementwise!(LOG, log, "bfloat16", 16_384, POSITIVE, |x| Expected::near(
    x.ln()
));
elementwise!(
    SQRT,
    sqrt,
    "bfloat16",
    16_384,
    POSITIVE,
    |x| Expected::near(x.sqrt())
);
elementwise!(SILU, silu, "bfloat16", 16_384, Fill::Normal, |x| {
    Expected::near(silu(x))
});
elementwise!(GELU, gelu, "bfloat16", 16_384, Fill::Normal, gelu);

/// Half of all outputs would otherwise be NaN, which says nothing of a kernel.
const POSITIVE: Fill = Fill::Uniform(0.01, 8.0);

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

struct Elementwise {
    dtype: Dtype,
    shape: [usize; 2],
    fill: fn() -> Fill,
    reference: fn(f64) -> Expected,
}

impl Problem for Elementwise {
    fn inputs(&self) -> Vec<Spec> {
        vec![Spec::new("src", self.dtype, &self.shape, (self.fill)())]
    }

    fn outputs(&self) -> Vec<Spec> {
        vec![Spec::new("dst", self.dtype, &self.shape, Fill::Unwritten)]
    }

    fn work(&self) -> Work {
        let size = bytes(self.dtype, &self.shape);
        Work {
            read_bytes: size,
            write_bytes: size,
            operations: size / self.dtype.size() as f64,
        }
    }

    fn longest_row(&self) -> usize {
        CHECKED_AT_ONCE
    }

    fn verify(&self, inputs: &Tensors, checker: &Checker) -> Verdict {
        let src = &inputs["src"];
        checker.elements("dst", |at| (self.reference)(src.at(at)))
    }
}
