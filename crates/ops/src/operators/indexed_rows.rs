//! Whole rows, moved by a shuffled index. gather, embedding and index_select differ only in the
//! PyTorch call that they stand for.

use super::prelude::*;

const MOST_ROUNDED_ADDITIONS: usize = 3;
/// Far below 256, up to which every integer is a bfloat16.
const ONES_IN_A_SUM: f64 = 64.0;

const fn operator(name: &'static str, define: fn(Args) -> Definition) -> Operator {
    const PARAMS: &[Param] = &[
        Param::choice("dtype", FLOATS, "bfloat16"),
        Param::size("src_batch_size", 16_384),
        Param::size("dst_batch_size", 16_384),
        Param::size("dim_size", 1024),
    ];
    Operator {
        name,
        group: Group::Basic,
        params: PARAMS,
        define,
    }
}

pub(super) const GATHER: Operator = operator("gather", |args| define(Kind::Gather, args));
pub(super) const EMBEDDING: Operator = operator("embedding", |args| define(Kind::Gather, args));
pub(super) const INDEX_SELECT: Operator =
    operator("index_select", |args| define(Kind::Gather, args));
pub(super) const SCATTER: Operator = operator("scatter", |args| define(Kind::Scatter, args));
pub(super) const INDEX_ADD: Operator = operator("index_add", |args| define(Kind::Add, args));

#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    Gather,
    Scatter,
    Add,
}

struct IndexedRows {
    kind: Kind,
    dtype: Dtype,
    src_rows: usize,
    dst_rows: usize,
    width: usize,
}

fn define(kind: Kind, args: Args) -> Definition {
    let [src_rows, dst_rows, width] =
        ["src_batch_size", "dst_batch_size", "dim_size"].map(|name| args.count(name));
    Ok(Box::new(IndexedRows {
        kind,
        dtype: args.dtype("dtype"),
        src_rows,
        dst_rows,
        width,
    }))
}

impl IndexedRows {
    /// Rounded sums of many terms depend on their order so much that any result would pass.
    /// Those get a few ones among zeros, whose sums are exact in any order.
    fn values(&self) -> Fill {
        let additions = self.src_rows.div_ceil(self.dst_rows);
        if self.kind == Kind::Add && additions > MOST_ROUNDED_ADDITIONS {
            Fill::Signs((ONES_IN_A_SUM / additions as f64).min(1.0))
        } else {
            Fill::Normal
        }
    }

    /// The index's length, and the number of rows that it chooses from.
    fn index(&self) -> (usize, usize) {
        if self.kind == Kind::Gather {
            (self.dst_rows, self.src_rows)
        } else {
            (self.src_rows, self.dst_rows)
        }
    }
}

impl Problem for IndexedRows {
    fn inputs(&self) -> Vec<Spec> {
        let (len, choices) = self.index();
        vec![
            Spec::new(
                "src",
                self.dtype,
                &[self.src_rows, self.width],
                self.values(),
            ),
            Spec::new("index", Dtype::Int64, &[len], Fill::ShuffledBelow(choices)),
        ]
    }

    fn outputs(&self) -> Vec<Spec> {
        vec![Spec::new(
            "dst",
            self.dtype,
            &[self.dst_rows, self.width],
            self.values(),
        )]
    }

    fn work(&self) -> Work {
        let distinct = self.src_rows.min(self.dst_rows);
        let (rows_read, rows_written) = match self.kind {
            Kind::Gather => (distinct, self.dst_rows),
            Kind::Scatter => (distinct, distinct),
            Kind::Add => (self.src_rows + distinct, distinct),
        };
        Work {
            read_bytes: bytes(self.dtype, &[rows_read, self.width])
                + bytes(Dtype::Int64, &[self.index().0]),
            write_bytes: bytes(self.dtype, &[rows_written, self.width]),
            operations: 0.0,
        }
    }

    fn verify(&self, inputs: &Tensors, checker: &Checker) -> Verdict {
        let (src, index, width) = (
            &inputs["src"],
            inputs["index"].elements::<i64>(),
            self.width,
        );
        // Pairs of destination and source, ordered by both.
        let mut moves: Vec<(usize, usize)> = (0..)
            .zip(index)
            .map(|(at, &row)| {
                if self.kind == Kind::Gather {
                    (at, row as usize)
                } else {
                    (row as usize, at)
                }
            })
            .collect();
        moves.sort_unstable();
        let before = &checker.before["dst"];
        checker.rows("dst", width, |row, expected| {
            let sources = &moves[moves.partition_point(|pair| pair.0 < row)
                ..moves.partition_point(|pair| pair.0 <= row)];
            let Some(&(_, last)) = sources.last() else {
                return;
            };
            for (column, expected) in expected.iter_mut().enumerate() {
                *expected = if self.kind == Kind::Add {
                    let terms = sources
                        .iter()
                        .map(|&(_, from)| src.at(from * width + column));
                    self.sum(before.at(row * width + column), terms)
                } else {
                    Expected::exactly(src.at(last * width + column))
                };
            }
        })
    }
}

impl IndexedRows {
    /// A GPU adds duplicates in any order and rounds after each, so each addition may be off by a
    /// step at the largest size that a partial sum can have.
    fn sum(&self, start: f64, terms: impl ExactSizeIterator<Item = f64> + Clone) -> Expected {
        let integers = terms.clone().chain([start]).all(|term| term.fract() == 0.0);
        let additions = terms.len();
        let (value, magnitude) = terms.fold((start, start.abs()), |(sum, size), term| {
            (sum + term, size + term.abs())
        });
        if integers && self.dtype.spacing_at(magnitude) <= 1.0 {
            return Expected::exactly(value);
        }
        let largest = if additions == 1 { value } else { magnitude };
        Expected::Within {
            value,
            allowed: additions as f64 * self.dtype.spacing_at(largest),
        }
    }
}
