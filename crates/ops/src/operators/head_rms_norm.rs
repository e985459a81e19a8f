//! RMS normalisation of some of each token's heads, each with a weight of its own.

use super::norm::EPSILON;
use super::prelude::*;

pub(super) const HEAD_RMS_NORM: Operator = Operator::model("head_rms_norm", PARAMS, define);

const PARAMS: &[Param] = &[
    Param::choice("dtype", FLOATS, "bfloat16"),
    Param::size("num_tokens", 32_768),
    Param::size("total_head_num", 8),
    Param::optional("norm_head_start", 0, 0),
    Param::size("norm_head_num", 8),
    Param::size("head_dim", 128),
];

fn define(args: Args) -> Definition {
    let dtype = args.dtype("dtype");
    let shape @ [tokens, heads, dim] = args.counts(["num_tokens", "total_head_num", "head_dim"]);
    let [first, chosen] = args.counts(["norm_head_start", "norm_head_num"]);
    require(
        first + chosen <= heads,
        "norm_head_start + norm_head_num must be at most total_head_num",
    )?;
    let inputs = vec![
        Spec::normal("token_data", dtype, &shape),
        Spec::normal("weight", dtype, &[chosen, dim]),
    ];
    let outputs = vec![Spec::unwritten("y", dtype, &shape)];
    let problem = Problem::new(inputs, outputs, move |inputs, checker| {
        let (x, weights) = (&inputs["token_data"], &inputs["weight"]);
        checker.rows("y", |row, expected| {
            if !(first..first + chosen).contains(&(row % heads)) {
                return;
            }
            let squares: f64 = x.row(row).map(|value| value.powi(2)).sum();
            let rms = (squares / dim as f64 + EPSILON).sqrt();
            let pairs = x.row(row).zip(weights.row(row % heads - first));
            for (expected, (value, weight)) in expected.iter_mut().zip(pairs) {
                *expected = Expected::near(value / rms * weight);
            }
        })
    });
    let size = |tokens| bytes(dtype, &[chosen, dim, tokens]);
    Ok(problem.reading(size(tokens + 1)).writing(size(tokens)))
}
