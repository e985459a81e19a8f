//! The sum of each row, or its largest or smallest element and that one's place.

use super::prelude::*;

const fn operator(name: &'static str, define: fn(Args) -> Definition) -> Operator {
    const PARAMS: &[Param] = &[
        Param::choice("dtype", FLOATS, "bfloat16"),
        Param::size("batch_size", 1024),
        Param::size("dim_size", 16_384),
    ];
    Operator {
        name,
        group: Group::Basic,
        params: PARAMS,
        define,
    }
}

pub(super) const REDUCE_SUM: Operator = operator("reduce_sum", |args| define(Kind::Sum, args));
pub(super) const REDUCE_MAX: Operator = operator("reduce_max", |args| define(Kind::Max, args));
pub(super) const REDUCE_MIN: Operator = operator("reduce_min", |args| define(Kind::Min, args));

#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    Sum,
    Max,
    Min,
}

struct Reduce {
    kind: Kind,
    dtype: Dtype,
    rows: usize,
    width: usize,
}

fn define(kind: Kind, args: Args) -> Definition {
    Ok(Box::new(Reduce {
        kind,
        dtype: args.dtype("dtype"),
        rows: args.count("batch_size"),
        width: args.count("dim_size"),
    }))
}

impl Problem for Reduce {
    fn inputs(&self) -> Vec<Spec> {
        vec![Spec::new(
            "src",
            self.dtype,
            &[self.rows, self.width],
            Fill::Normal,
        )]
    }

    fn outputs(&self) -> Vec<Spec> {
        let output = |name, dtype| Spec::new(name, dtype, &[self.rows, 1], Fill::Unwritten);
        let mut outputs = vec![output("value", self.dtype)];
        outputs.extend((self.kind != Kind::Sum).then(|| output("indices", Dtype::Int64)));
        outputs
    }

    fn work(&self) -> Work {
        self.whole_tensors(0.0)
    }

    /// Any place that holds the extreme is right.
    fn verify(&self, inputs: &Tensors, checker: &Checker) -> Verdict {
        let src = &inputs["src"];
        let values = |row: usize| (row * self.width..(row + 1) * self.width).map(|at| src.at(at));
        let mut verdict = checker.rows("value", 1, |row, expected| {
            expected[0] = match self.kind {
                Kind::Sum => {
                    let squares: f64 = values(row).map(|value| value * value).sum();
                    checker.signed_sum(values(row).sum(), squares.sqrt(), self.width)
                }
                _ if values(row).any(f64::is_nan) => Expected::exactly(f64::NAN),
                Kind::Max => Expected::exactly(values(row).fold(f64::NEG_INFINITY, f64::max)),
                Kind::Min => Expected::exactly(values(row).fold(f64::INFINITY, f64::min)),
            };
        });
        if self.kind == Kind::Sum {
            return verdict;
        }
        for (row, &index) in checker.results["indices"]
            .elements::<i64>()
            .iter()
            .enumerate()
        {
            let value = checker.results["value"].at(row);
            let pointed_at = (0..self.width as i64)
                .contains(&index)
                .then(|| src.at(row * self.width + index as usize));
            if !pointed_at.is_some_and(|found| found == value || (found.is_nan() && value.is_nan()))
            {
                verdict.fail(|| {
                    format!("indices[{row}, 0] is {index}, which is not the place of its value")
                });
            }
        }
        verdict
    }
}
