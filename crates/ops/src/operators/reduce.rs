//! The sum of each row, or its largest or smallest element and that one's place.

use super::prelude::*;
use super::topk::points_at;

pub(super) const REDUCE_SUM: Operator = Operator::basic("reduce_sum", PARAMS, sum);
pub(super) const REDUCE_MAX: Operator =
    Operator::basic("reduce_max", PARAMS, |args| extreme(args, f64::max));
pub(super) const REDUCE_MIN: Operator =
    Operator::basic("reduce_min", PARAMS, |args| extreme(args, f64::min));

const PARAMS: &[Param] = &[
    Param::choice("dtype", FLOATS, "bfloat16"),
    Param::size("batch_size", 1024),
    Param::size("dim_size", 16_384),
];

fn sum(args: Args) -> Definition {
    let (dtype, shape) = (args.dtype("dtype"), args.counts(["batch_size", "dim_size"]));
    let inputs = vec![Spec::normal("src", dtype, &shape)];
    let outputs = vec![Spec::unwritten("value", dtype, &[shape[0], 1])];
    Ok(Problem::new(inputs, outputs, |inputs, checker| {
        let src = &inputs["src"];
        checker.rows("value", |row, expected| {
            let squares: f64 = src.row(row).map(|value| value * value).sum();
            expected[0] = checker.signed_sum(src.row(row).sum(), squares.sqrt(), src.width());
        })
    }))
}

/// Any place that holds the extreme is right.
fn extreme(args: Args, pick: fn(f64, f64) -> f64) -> Definition {
    let (dtype, shape) = (args.dtype("dtype"), args.counts(["batch_size", "dim_size"]));
    let inputs = vec![Spec::normal("src", dtype, &shape)];
    let outputs = vec![
        Spec::unwritten("value", dtype, &[shape[0], 1]),
        Spec::unwritten("indices", Dtype::Int64, &[shape[0], 1]),
    ];
    Ok(Problem::new(inputs, outputs, move |inputs, checker| {
        let (src, values) = (&inputs["src"], &checker.results["value"]);
        let mut verdict = checker.rows("value", |row, expected| {
            let has_nan = src.row(row).any(f64::is_nan);
            let extreme = src.row(row).reduce(pick).filter(|_| !has_nan);
            expected[0] = Expected::exactly(extreme.unwrap_or(f64::NAN));
        });
        for (row, &index) in (0..).zip(checker.results["indices"].elements::<i64>()) {
            if !points_at(src, row, index, values.at(row)) {
                verdict.fail(|| {
                    format!("indices[{row}, 0] is {index}, which is not the place of its value")
                });
            }
        }
        verdict
    }))
}
