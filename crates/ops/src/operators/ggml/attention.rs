//! ggml's flash attention, on a cache that is laid out as llama.cpp's is.

use rayon::prelude::*;

use super::super::prelude::*;
use super::{PERIOD, activation, dtype, format_of, sum_of_terms};
use crate::formats::Format;

/// Old builds want a multiple of this many rows in the mask.
const MASK_ROWS: usize = 64;

pub(super) const FLASH_ATTN_EXT: Operator = Operator::model(
    "flash_attn_ext",
    &[
        dtype("float16"),
        Param::size("M", 1),
        Param::size("cells", 4096),
        Param::optional("masked_cells", 0, 0).implied(),
        Param::size("q_head_num", 32),
        Param::size("kv_head_num", 8),
        Param::size("head_dim", 128),
        Param::optional("v_head_dim", 0, 0).implied(),
    ],
    define,
);

#[derive(Clone, Copy)]
struct Attention {
    format: Format,
    tokens: usize,
    /// The cells that the last token sees. Each token before it sees one fewer.
    filled: usize,
    heads: usize,
    kv_heads: usize,
    width: usize,
}

fn define(args: Args) -> Definition {
    let [tokens, cells, heads, kv_heads, width] =
        args.counts(["M", "cells", "q_head_num", "kv_head_num", "head_dim"]);
    let value_width = args.count_if_given("v_head_dim").unwrap_or(width);
    let filled = cells.saturating_sub(args.count_if_given("masked_cells").unwrap_or(0));
    require(
        tokens <= filled,
        "the cells that are not masked must be M or more",
    )?;
    require(
        heads.is_multiple_of(kv_heads),
        "q_head_num must be a multiple of kv_head_num",
    )?;
    let format = format_of(args);
    let attention = Attention {
        format,
        tokens,
        filled,
        heads,
        kv_heads,
        width,
    };
    let query =
        move |at: usize| attention.query(at / width / heads, at / width % heads, at % width);
    let mask = move |at: usize| match at % cells < attention.seen_by(at / cells) {
        true => 0.0,
        false => f64::NEG_INFINITY,
    };
    let mask_shape = [tokens.next_multiple_of(MASK_ROWS), cells];
    let inputs = vec![
        format.spec("k", [cells * kv_heads, width])?,
        format.spec("v", [cells * kv_heads, value_width])?,
        Spec::new(
            "q",
            Dtype::Float32,
            &[tokens * heads, width],
            Fill::computed(query),
        ),
        Spec::new("mask", Dtype::Float16, &mask_shape, Fill::computed(mask)),
    ];
    let read = total_bytes(&inputs[..2]) * filled as f64 / cells as f64 + inputs[2].bytes();
    let outputs = vec![Spec::unwritten(
        "out",
        Dtype::Float32,
        &[tokens * heads, value_width],
    )];
    let seen = tokens as f64 * (filled as f64 - (tokens - 1) as f64 / 2.0);
    let problem = Problem::new(inputs, outputs, move |inputs, checker| {
        let heads_rows = (0..heads).into_par_iter();
        let by_head: Vec<_> = heads_rows
            .map(|head| attention.of_head(inputs, head))
            .collect();
        checker.rows("out", |row, expected| {
            expected.copy_from_slice(&by_head[row % heads][row / heads]);
        })
    });
    Ok(problem
        .reading(read)
        .multiplying(
            Dtype::Float16,
            seen * elements(&[heads, width + value_width]),
        )
        .checked_with(width, elements(&[3 * tokens, heads, value_width])))
}

impl Attention {
    fn seen_by(self, token: usize) -> usize {
        self.filled - (self.tokens - 1).saturating_sub(token)
    }

    fn query(self, token: usize, head: usize, column: usize) -> f64 {
        activation(token % PERIOD * self.heads + head, column)
    }

    /// For each token. Those with one query share running sums over the cells.
    fn of_head(self, inputs: &Tensors, head: usize) -> Vec<Vec<Expected>> {
        let distinct = self.tokens.min(PERIOD);
        let query = |token| Vec::from_iter((0..self.width).map(|at| self.query(token, head, at)));
        let queries: Vec<_> = (0..distinct).map(query).collect();
        let mut totals = vec![(0.0, Vec::new()); distinct];
        let mut outputs = Vec::new();
        for cell in 0..self.filled {
            let row = cell * self.kv_heads + head / (self.heads / self.kv_heads);
            let [key, value] = ["k", "v"].map(|name| self.format.row(&inputs[name], row));
            for (query, (total, sums)) in queries.iter().zip(&mut totals) {
                let score: f64 = query.iter().zip(&key).map(|(a, b)| a * b).sum();
                let weight = (score / (self.width as f64).sqrt()).exp();
                *total += weight;
                sums.resize(value.len(), (0.0, 0.0));
                for ((sum, squares), value) in sums.iter_mut().zip(&value) {
                    (*sum, *squares) = (*sum + weight * value, *squares + (weight * value).powi(2));
                }
            }
            if cell + 1 == self.seen_by(outputs.len()) {
                let (total, sums) = &totals[outputs.len() % PERIOD];
                // The CPU adds 16-bit values up in 16 bits, and rescales them as it goes.
                let expect = |&(sum, squares): &(f64, f64)| {
                    sum_of_terms(sum / total, squares.sqrt() / total, 4 * (cell + 1))
                };
                outputs.push(sums.iter().map(expect).collect());
            }
        }
        outputs
    }
}
