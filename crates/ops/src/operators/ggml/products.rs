//! ggml's matrix products, with and without experts.

use rayon::prelude::*;

use super::super::prelude::*;
use super::{PERIOD, activation, dtype, format_of, scramble, sum_of_terms};
use crate::formats::Format;

const LAYOUT: Param =
    Param::optional_choice("layout", &["each", "plain", "usual"], "each").implied();
const CACHE: Param = Param::optional_choice("cache", &["cold", "warm"], "cold").implied();

pub(super) const MUL_MAT: Operator = Operator::basic(
    "mul_mat",
    &[
        dtype("q4_k"),
        Param::size("M", 1),
        Param::size("K", 4096),
        Param::size("N", 4096),
        Param::optional("batch", 1, 1).implied(),
        LAYOUT,
        CACHE,
    ],
    |args| {
        let (rows, batch) = (args.count("M"), args.count_if_given("batch").unwrap_or(1));
        let pair = move |output| (output, output / rows);
        define(args, batch, [batch * rows; 2], pair)
    },
);

pub(super) const MUL_MAT_ID: Operator = Operator::model(
    "mul_mat_id",
    &[
        dtype("q4_k"),
        Param::size("M", 1),
        Param::size("K", 2048),
        Param::size("N", 768),
        Param::size("num_experts", 128),
        Param::size("topk", 8),
        Param::optional("used_experts", 0, 0).implied(),
        Param::optional_choice("input", &["token", "choice"], "token").implied(),
        LAYOUT,
        CACHE,
    ],
    |args| {
        let [tokens, experts, topk] = args.counts(["M", "num_experts", "topk"]);
        let most = experts.min(tokens * topk);
        let used = args.count_if_given("used_experts").unwrap_or(most);
        require(
            (topk..=most).contains(&used),
            "used_experts must be from topk to the lesser of num_experts and M × topk",
        )?;
        let each = if args.is("input", "choice") { 1 } else { topk };
        let pair = move |output| (output / each, output % used);
        let mut problem = define(args, used, [tokens * topk / each, tokens * topk], pair)?;
        (problem.inputs).push(Spec::counts("ids", &[tokens, topk], move |at| at % used));
        Ok(problem)
    },
);

/// Rows that repeat differ by this.
fn factor(row: usize) -> f64 {
    [1.0, -1.0, 0.5, -0.5][scramble(row) as usize % 4]
}

/// `pair` gives the row of activations and the matrix that make each row of the output.
fn define(
    args: Args,
    matrices: usize,
    [input_rows, output_rows]: [usize; 2],
    pair: impl Fn(usize) -> (usize, usize) + Sync + 'static,
) -> Definition {
    let (format, [depth, width]) = (format_of(args), args.counts(["K", "N"]));
    let repeating = move |at| factor(at / depth) * activation(at / depth % PERIOD, at % depth);
    let inputs = vec![
        format.spec("weight", [matrices * width, depth])?,
        Spec::new(
            "a",
            Dtype::Float32,
            &[input_rows, depth],
            Fill::computed(repeating),
        ),
    ];
    let outputs = vec![Spec::unwritten("c", Dtype::Float32, &[output_rows, width])];
    let distinct = input_rows.min(PERIOD);
    let problem = Problem::new(inputs, outputs, move |inputs, checker| {
        let row = |row| Vec::from_iter((0..depth).map(|column| activation(row, column)));
        let rows: Vec<_> = (0..distinct).map(row).collect();
        let with_each = |index| {
            let weights = format.row(&inputs["weight"], index);
            rows.iter().map(move |row| {
                let terms = row
                    .iter()
                    .zip(&weights)
                    .map(|(value, weight)| value * weight);
                terms.fold((0.0, 0.0), |(sum, squares), it| {
                    (sum + it, squares + it * it)
                })
            })
        };
        let all = (0..matrices * width).into_par_iter();
        let sums: Vec<(f64, f64)> = all.flat_map_iter(with_each).collect();
        let half_terms = if checker.precision == Dtype::Float32 {
            0
        } else {
            depth
        };
        checker.rows("c", |output, expected| {
            let (row, matrix) = pair(output);
            for (column, expected) in expected.iter_mut().enumerate() {
                let (sum, squares) = sums[(matrix * width + column) * distinct + row % PERIOD];
                let typical = factor(row).abs() * squares.sqrt();
                *expected = sum_of_terms(factor(row) * sum, typical, half_terms);
            }
        })
    });
    let peak = match format {
        Format::Float(dtype) => dtype,
        Format::Blocks(_) => Dtype::Int8,
    };
    let problem = problem
        .multiplying(peak, elements(&[output_rows, width, depth]))
        .checked_with(depth.max(width), elements(&[2 * distinct, matrices, width]));
    Ok(match args.is("cache", "warm") {
        true => problem.in_cache(),
        false => problem,
    })
}
