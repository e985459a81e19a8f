//! float32 to bfloat16, or a 16-bit type to float32.

use super::elementwise::params;
use super::prelude::*;

pub(super) const CAST: Operator = Operator {
    name: "cast",
    group: Group::Basic,
    params: &params("bfloat16", 16_384),
    define: |args| {
        Ok(Box::new(Cast {
            dtype: args.dtype("dtype"),
            shape: [args.count("batch_size"), args.count("dim_size")],
        }))
    },
};

struct Cast {
    dtype: Dtype,
    shape: [usize; 2],
}

impl Cast {
    fn dst_dtype(&self) -> Dtype {
        if self.dtype == Dtype::Float32 {
            Dtype::Bfloat16
        } else {
            Dtype::Float32
        }
    }
}

impl Problem for Cast {
    fn inputs(&self) -> Vec<Spec> {
        vec![Spec::new("src", self.dtype, &self.shape, Fill::Normal)]
    }

    fn outputs(&self) -> Vec<Spec> {
        vec![Spec::new(
            "dst",
            self.dst_dtype(),
            &self.shape,
            Fill::Unwritten,
        )]
    }

    fn work(&self) -> Work {
        self.whole_tensors(0.0)
    }

    fn longest_row(&self) -> usize {
        CHECKED_AT_ONCE
    }

    fn verify(&self, inputs: &Tensors, checker: &Checker) -> Verdict {
        let src = &inputs["src"];
        checker.elements("dst", |at| {
            Expected::exactly(self.dst_dtype().round(src.at(at)))
        })
    }
}
