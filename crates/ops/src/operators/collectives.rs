//! Exchanges between ranks. `batch_size × dim_size` counts the elements of a rank's larger buffer.

use super::prelude::*;
use crate::case::Case;

const PARAMS: &[Param] = &[
    Param::choice(
        "dtype",
        &["float32", "float16", "bfloat16", "int8"],
        "bfloat16",
    ),
    Param::size("world_size", 2),
    Param::size("batch_size", 8192),
    Param::size("dim_size", 1024),
];

const fn operator(name: &'static str, define: fn(Args) -> Definition) -> Operator {
    Operator {
        name,
        group: Group::Basic,
        params: PARAMS,
        define,
    }
}

/// In the order of `Pattern`.
pub const COLLECTIVES: &[&Operator] = &[
    &operator("all_reduce", |args| define(Pattern::AllReduce, args)),
    &operator("all_gather", |args| define(Pattern::AllGather, args)),
    &operator("reduce_scatter", |args| {
        define(Pattern::ReduceScatter, args)
    }),
    &operator("all_to_all", |args| define(Pattern::AllToAll, args)),
];

/// The elements in one row of the check.
const ROW: usize = 4096;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Pattern {
    AllReduce,
    AllGather,
    ReduceScatter,
    AllToAll,
}

/// One rank's part in a collective.
#[derive(Clone, Copy)]
pub struct Exchange {
    pattern: Pattern,
    dtype: Dtype,
    pub ranks: usize,
    rank: usize,
    elements: usize,
}

fn define(pattern: Pattern, args: Args) -> Definition {
    let exchange = Exchange::new(pattern, args, 0);
    require(exchange.ranks > 1, "world_size must be at least 2")?;
    require(
        pattern == Pattern::AllReduce || exchange.elements.is_multiple_of(exchange.ranks),
        "world_size must divide batch_size × dim_size",
    )?;
    require(
        !exchange.adds() || exchange.dtype != Dtype::Int8 || exchange.ranks < 128,
        "world_size must be below 128, or int8 sums could overflow",
    )?;
    Ok(Box::new(exchange))
}

impl Exchange {
    fn new(pattern: Pattern, args: Args, rank: usize) -> Self {
        Self {
            pattern,
            dtype: args.dtype("dtype"),
            ranks: args.count("world_size"),
            rank,
            elements: args.count("batch_size") * args.count("dim_size"),
        }
    }

    /// `None` if the case is no collective.
    pub fn of(case: &Case, rank: usize) -> Option<Self> {
        use Pattern::{AllGather, AllReduce, AllToAll, ReduceScatter};

        let at = (COLLECTIVES.iter()).position(|known| known.name == case.operator.name)?;
        let pattern = [AllReduce, AllGather, ReduceScatter, AllToAll][at];
        Some(Self::new(pattern, case.args(), rank))
    }

    /// The bytes behind nccl-tests' algorithm bandwidth, and those behind its bus bandwidth.
    pub fn traffic_bytes(self) -> (f64, f64) {
        let size = bytes(self.dtype, &[self.elements]);
        let passes = if self.pattern == Pattern::AllReduce {
            2.0
        } else {
            1.0
        };
        let ranks = self.ranks as f64;
        (size, size * passes * (ranks - 1.0) / ranks)
    }

    fn adds(self) -> bool {
        matches!(self.pattern, Pattern::AllReduce | Pattern::ReduceScatter)
    }

    fn piece(self) -> usize {
        self.elements / self.ranks
    }

    /// What `rank` sends as element `at`. Any rank can work it out, so the check needs no exchange.
    /// Small whole numbers keep sums exact in every type and in any order.
    fn sent(self, rank: usize, at: usize) -> f64 {
        let reach = if self.adds() {
            (127 / self.ranks as u64).max(1)
        } else {
            127
        };
        let mut bits = ((rank as u64) << 40 ^ at as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        bits = (bits ^ bits >> 32).wrapping_mul(0xd6e8_feb8_6659_fd93);
        (((bits >> 32) * (2 * reach + 1)) >> 32) as f64 - reach as f64
    }

    fn received(self, at: usize) -> f64 {
        let sum = |at| (0..self.ranks).map(|rank| self.sent(rank, at)).sum();
        let piece = self.piece();
        match self.pattern {
            Pattern::AllReduce => sum(at),
            Pattern::ReduceScatter => sum(self.rank * piece + at),
            Pattern::AllGather => self.sent(at / piece, at % piece),
            Pattern::AllToAll => self.sent(at / piece, self.rank * piece + at % piece),
        }
    }

    /// The length of the buffer that is one piece long in `pattern`.
    fn length(self, pattern: Pattern) -> usize {
        if self.pattern == pattern {
            self.piece()
        } else {
            self.elements
        }
    }
}

impl Problem for Exchange {
    fn inputs(&self) -> Vec<Spec> {
        let own = *self;
        let fill = Fill::computed(move |at| own.sent(own.rank, at));
        let shape = [self.length(Pattern::AllGather)];
        vec![Spec::new("src", self.dtype, &shape, fill)]
    }

    fn outputs(&self) -> Vec<Spec> {
        let shape = [self.length(Pattern::ReduceScatter)];
        vec![Spec::new("dst", self.dtype, &shape, Fill::Unwritten)]
    }

    fn work(&self) -> Work {
        Work {
            read_bytes: self.inputs()[0].bytes(),
            write_bytes: self.outputs()[0].bytes(),
            operations: 0.0,
        }
    }

    fn verify(&self, _: &Tensors, checker: &Checker) -> Verdict {
        checker.rows("dst", ROW, |row, expected| {
            for (at, expected) in (row * ROW..).zip(expected) {
                *expected = Expected::exactly(self.received(at));
            }
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::params::Arguments;

    #[test]
    fn a_rank_that_exchanges_nothing_or_gets_anothers_part_fails() {
        let changes = Arguments::from_iter([("batch_size".to_owned(), 1.into())]);
        for operator in COLLECTIVES {
            let case = Case::new(operator, &changes).unwrap();
            let data = case.generate().unwrap();
            let passes = |value_at: &dyn Fn(usize) -> f64| {
                let mut dst = data.outputs["dst"].blank().unwrap();
                (0..dst.element_count()).for_each(|at| dst.set(at, value_at(at)));
                let verdict = case.verify(&data, &Tensors(vec![dst]), Dtype::Float32);
                verdict.failure().is_none()
            };
            let [own, other] = [0, 1].map(|rank| Exchange::of(&case, rank).unwrap());
            assert!(passes(&|at| own.received(at)));
            assert!(!passes(&|at| own.sent(0, at)), "{}", operator.name);
            let is_same_everywhere = matches!(own.pattern, Pattern::AllReduce | Pattern::AllGather);
            assert_eq!(passes(&|at| other.received(at)), is_same_everywhere);
        }
    }
}
