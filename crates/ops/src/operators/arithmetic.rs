//! add, sub, mul and div of two tensors.

use super::elementwise::params;
use super::prelude::*;

macro_rules! arithmetic {
    ($constant:ident, $name:literal, $sign:tt) => {
        pub(super) const $constant: Operator = Operator {
            name: $name,
            group: Group::Basic,
            params: &params("bfloat16", 16_384),
            define: |args| {
                Ok(Box::new(Pairwise {
                    dtype: args.dtype("dtype"),
                    shape: [args.count("batch_size"), args.count("dim_size")],
                    reference: |a, b| a $sign b,
                }))
            },
        };
    };
}
arithmetic!(ADD, "add", +);
arithmetic!(SUB, "sub", -);
arithmetic!(MUL, "mul", *);
arithmetic!(DIV, "div", /);

struct Pairwise {
    dtype: Dtype,
    shape: [usize; 2],
    reference: fn(f64, f64) -> f64,
}

impl Problem for Pairwise {
    fn inputs(&self) -> Vec<Spec> {
        ["a", "b"]
            .map(|name| Spec::new(name, self.dtype, &self.shape, Fill::Normal))
            .into()
    }

    fn outputs(&self) -> Vec<Spec> {
        vec![Spec::new("c", self.dtype, &self.shape, Fill::Unwritten)]
    }

    fn work(&self) -> Work {
        self.whole_tensors(self.shape[0] as f64 * self.shape[1] as f64)
    }

    fn longest_row(&self) -> usize {
        CHECKED_AT_ONCE
    }

    fn verify(&self, inputs: &Tensors, checker: &Checker) -> Verdict {
        let (a, b) = (&inputs["a"], &inputs["b"]);
        checker.elements("c", |at| {
            Expected::near((self.reference)(a.at(at), b.at(at)))
        })
    }
}
