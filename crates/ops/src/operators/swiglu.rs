//! `silu(gate) * up`, where a row holds the gate and then `up`.

use super::elementwise::silu;
use super::prelude::*;

/// A float16 SiLU below this has lost digits by the time that it is multiplied.
const SMALL: f64 = 1e-4;

pub(super) const SWIGLU: Operator = Operator {
    name: "swiglu",
    group: Group::Model,
    params: &[
        Param::choice("dtype", FLOATS, "bfloat16"),
        Param::size("num_tokens", 4096),
        Param::size("hidden_size", 4096),
    ],
    define: |args| {
        Ok(Box::new(Swiglu {
            dtype: args.dtype("dtype"),
            rows: args.count("num_tokens"),
            width: args.count("hidden_size"),
        }))
    },
};

struct Swiglu {
    dtype: Dtype,
    rows: usize,
    width: usize,
}

impl Problem for Swiglu {
    fn inputs(&self) -> Vec<Spec> {
        vec![Spec::new(
            "src",
            self.dtype,
            &[self.rows, 2 * self.width],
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
        self.whole_tensors(0.0)
    }

    fn verify(&self, inputs: &Tensors, checker: &Checker) -> Verdict {
        let src = &inputs["src"];
        checker.rows("dst", self.width, |row, expected| {
            for (at, expected) in (2 * row * self.width..).zip(expected) {
                let (gate, up) = (silu(src.at(at)), src.at(at + self.width));
                *expected = Expected::Computed {
                    value: gate * up,
                    magnitude: (gate.abs() + SMALL) * up.abs(),
                };
            }
        })
    }
}
