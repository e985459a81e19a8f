//! cos, sin and exp of each element.

use super::prelude::*;

/// Rows mean nothing here, so the check takes pieces of its own size.
const CHECKED_AT_ONCE: usize = 4096;

const fn params(dtype: &'static str) -> [Param; 3] {
    [
        Param::choice("dtype", FLOATS, dtype),
        Param::size("batch_size", 131_072),
        Param::size("dim_size", 1024),
    ]
}

macro_rules! elementwise {
    ($constant:ident, $function:ident, $dtype:literal) => {
        pub(super) const $constant: Operator = Operator {
            name: stringify!($function),
            group: Group::Basic,
            params: &params($dtype),
            define: |args| {
                let dtype = args.dtype("dtype");
                Ok(Box::new(Elementwise {
                    dtype,
                    shape: [args.count("batch_size"), args.count("dim_size")],
                    reference: f64::$function,
                    kernel: with_float!(dtype, T => |cpu, io| cpu.$function::<T>(io.input("src"), io.output("dst"))),
                }))
            },
        };
    };
}
elementwise!(COS, cos, "bfloat16");
elementwise!(SIN, sin, "bfloat16");
elementwise!(EXP, exp, "float16");

struct Elementwise {
    dtype: Dtype,
    shape: [usize; 2],
    reference: fn(f64) -> f64,
    kernel: fn(&Cpu, &mut crate::backend::cpu::Operands) -> Result<(), Error>,
}

impl Problem for Elementwise {
    fn inputs(&self) -> Vec<Spec> {
        vec![Spec::new("src", self.dtype, &self.shape, Fill::Normal)]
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
        checker.rows("dst", CHECKED_AT_ONCE, |piece, expected| {
            for (at, expected) in (piece * CHECKED_AT_ONCE..).zip(expected) {
                *expected = Expected::near((self.reference)(src.at(at)));
            }
        })
    }

    fn cpu_kernel(&self, _: &Cpu, _: &Tensors) -> Result<Kernel<'_>, Error> {
        Ok(Box::new(self.kernel))
    }
}
