//! add, sub, mul and div of two tensors.

use tokenroof_kernels::Arithmetic;

use super::elementwise::params;
use super::prelude::*;

macro_rules! arithmetic {
    ($constant:ident, $name:literal, $operation:ident, $sign:tt) => {
        pub(super) const $constant: Operator = Operator {
            name: $name,
            group: Group::Basic,
            params: &params("bfloat16", 16_384),
            define: |args| {
                Ok(Box::new(Pairwise {
                    dtype: args.dtype("dtype"),
                    shape: [args.count("batch_size"), args.count("dim_size")],
                    operation: Arithmetic::$operation,
                    reference: |a, b| a $sign b,
                }))
            },
        };
    };
}
arithmetic!(ADD, "add", Add, +);
arithmetic!(SUB, "sub", Sub, -);
arithmetic!(MUL, "mul", Mul, *);
arithmetic!(DIV, "div", Div, /);

struct Pairwise {
    dtype: Dtype,
    shape: [usize; 2],
    operation: Arithmetic,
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

    fn cpu_kernel(&self, _: &Cpu, _: &Tensors) -> Result<Kernel<'_>, Error> {
        Ok(with_float!(self.dtype, T => Box::new(|cpu, io| {
            cpu.arithmetic::<T>(self.operation, io.input("a"), io.input("b"), io.output("c"))
        })))
    }
}
