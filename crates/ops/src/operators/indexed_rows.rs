//! Whole rows, moved by a shuffled index. gather, embedding and index_select differ only in the
//! PyTorch call that they stand for.

use super::prelude::*;

pub(super) const GATHER: Operator = Operator::basic("gather", PARAMS, gather);
pub(super) const EMBEDDING: Operator = Operator::basic("embedding", PARAMS, gather);
pub(super) const INDEX_SELECT: Operator = Operator::basic("index_select", PARAMS, gather);
pub(super) const SCATTER: Operator =
    Operator::basic("scatter", PARAMS, |args| define(Movement::Scatter, args));
pub(super) const INDEX_ADD: Operator =
    Operator::basic("index_add", PARAMS, |args| define(Movement::Add, args));

const PARAMS: &[Param] = &[
    Param::choice("dtype", FLOATS, "bfloat16"),
    Param::size("src_batch_size", 16_384),
    Param::size("dst_batch_size", 16_384),
    Param::size("dim_size", 1024),
];

const MOST_ROUNDED_ADDITIONS: usize = 3;
/// Far below 256, up to which every integer is a bfloat16.
const ONES_IN_A_SUM: f64 = 64.0;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Movement {
    Gather,
    Scatter,
    Add,
}

fn gather(args: Args) -> Definition {
    define(Movement::Gather, args)
}

fn define(movement: Movement, args: Args) -> Definition {
    let dtype = args.dtype("dtype");
    let [src_rows, dst_rows, width] = args.counts(["src_batch_size", "dst_batch_size", "dim_size"]);
    let (additions, distinct) = (src_rows.div_ceil(dst_rows), src_rows.min(dst_rows));
    // Rounded sums of many terms depend on their order so much that any result would pass.
    // Those get a few ones among zeros, whose sums are exact in any order.
    let values = || match movement {
        Movement::Add if additions > MOST_ROUNDED_ADDITIONS => {
            Fill::Signs((ONES_IN_A_SUM / additions as f64).min(1.0))
        }
        _ => Fill::Normal,
    };
    let (len, choices) = match movement {
        Movement::Gather => (dst_rows, src_rows),
        Movement::Scatter | Movement::Add => (src_rows, dst_rows),
    };
    let (rows_read, rows_written) = match movement {
        Movement::Gather => (distinct, dst_rows),
        Movement::Scatter => (distinct, distinct),
        Movement::Add => (src_rows + distinct, distinct),
    };
    let inputs = vec![
        Spec::new("src", dtype, &[src_rows, width], values()),
        Spec::new("index", Dtype::Int64, &[len], Fill::ShuffledBelow(choices)),
    ];
    let outputs = vec![Spec::new("dst", dtype, &[dst_rows, width], values())];
    let reference = move |inputs: &_, checker: &Checker| verify(movement, inputs, checker);
    Ok(Problem::new(inputs, outputs, reference)
        .reading(bytes(dtype, &[rows_read, width]) + bytes(Dtype::Int64, &[len]))
        .writing(bytes(dtype, &[rows_written, width])))
}

fn verify(movement: Movement, inputs: &Tensors, checker: &Checker) -> Verdict {
    let (src, before) = (&inputs["src"], &checker.before["dst"]);
    // Pairs of destination and source, ordered by both.
    let mut moves: Vec<(usize, usize)> = (0..)
        .zip(inputs["index"].elements::<i64>())
        .map(|(at, &row)| match movement {
            Movement::Gather => (at, row as usize),
            Movement::Scatter | Movement::Add => (row as usize, at),
        })
        .collect();
    moves.sort_unstable();
    let width = src.width();
    checker.rows("dst", |row, expected| {
        let first_of = |row| moves.partition_point(|pair| pair.0 < row);
        let sources = &moves[first_of(row)..first_of(row + 1)];
        let Some(&(_, last)) = sources.last() else {
            return;
        };
        for (column, expected) in expected.iter_mut().enumerate() {
            let term = |from: usize| src.at(from * width + column);
            *expected = if movement == Movement::Add {
                let terms = sources.iter().map(|&(_, from)| term(from));
                sum(src.dtype, before.at(row * width + column), terms)
            } else {
                Expected::exactly(term(last))
            };
        }
    })
}

/// A GPU adds duplicates in any order and rounds after each, so each addition may be off by a
/// step at the largest size that a partial sum can have.
fn sum(dtype: Dtype, start: f64, terms: impl ExactSizeIterator<Item = f64> + Clone) -> Expected {
    let integers = terms.clone().chain([start]).all(|term| term.fract() == 0.0);
    let additions = terms.len();
    let (value, magnitude) = terms.fold((start, start.abs()), |(sum, size), term| {
        (sum + term, size + term.abs())
    });
    if integers && dtype.spacing_at(magnitude) <= 1.0 {
        return Expected::exactly(value);
    }
    let largest = if additions == 1 { value } else { magnitude };
    Expected::Within {
        value,
        allowed: additions as f64 * dtype.spacing_at(largest),
    }
}
