//! softmax along each row, with no mask or scale.

use super::prelude::*;

pub(super) const SOFTMAX: Operator = Operator {
    name: "softmax",
    group: Group::Basic,
    params: &[
        Param::choice("dtype", FLOATS, "bfloat16"),
        Param::size("batch_size", 1024),
        Param::size("dim_size", 16_384),
    ],
    define: |args| {
        Ok(Box::new(Softmax {
            dtype: args.dtype("dtype"),
            rows: args.count("batch_size"),
            width: args.count("dim_size"),
        }))
    },
};

struct Softmax {
    dtype: Dtype,
    rows: usize,
    width: usize,
}

impl Problem for Softmax {
    fn inputs(&self) -> Vec<Spec> {
        vec![Spec::new(
            "src",
            self.dtype,
            &[self.rows, self.width],
            Fill::Normal,
        )]
    }

    fn outputs(&self) -> Vec<Spec> {
        vec![Spec::new(
            "dst",
            self.dtype,
            &[self.rows, self.width],
            Fill::Unwritten,
        )]
    }

    fn work(&self) -> Work {
        let size = bytes(self.dtype, &[self.rows, self.width]);
        Work {
            read_bytes: size,
            write_bytes: size,
            operations: 0.0,
        }
    }

    fn verify(&self, inputs: &Tensors, checker: &Checker) -> Verdict {
        let src = &inputs["src"];
        checker.rows("dst", self.width, |row, expected| {
            let values = || (row * self.width..(row + 1) * self.width).map(|at| src.at(at));
            let max = values().fold(f64::NEG_INFINITY, f64::max);
            let sum: f64 = values().map(|value| (value - max).exp()).sum();
            for (expected, value) in expected.iter_mut().zip(values()) {
                *expected = Expected::near((value - max).exp() / sum);
            }
        })
    }
}
