//! Exchanges between ranks. `batch_size × dim_size` counts the elements of a rank's larger buffer.

use self::Pattern::{AllGather, AllReduce, AllToAll, ReduceScatter};
use super::prelude::*;

const DTYPES: &[&str] = &["float32", "float16", "bfloat16", "int8"];
const PARAMS: &[Param] = &[
    Param::choice("dtype", DTYPES, "bfloat16"),
    Param::size("world_size", 2),
    Param::size("batch_size", 8192),
    Param::size("dim_size", 1024),
];

/// In the order of `Pattern`.
pub const COLLECTIVES: &[&Operator] = &[
    &Operator::basic("all_reduce", PARAMS, |args| define(AllReduce, args)),
    &Operator::basic("all_gather", PARAMS, |args| define(AllGather, args)),
    &Operator::basic("reduce_scatter", PARAMS, |args| define(ReduceScatter, args)),
    &Operator::basic("all_to_all", PARAMS, |args| define(AllToAll, args)),
];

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
        pattern == AllReduce || exchange.elements.is_multiple_of(exchange.ranks),
        "world_size must divide batch_size × dim_size",
    )?;
    require(
        !exchange.adds() || exchange.dtype != Dtype::Int8 || exchange.ranks < 128,
        "world_size must be below 128, or int8 sums could overflow",
    )?;
    Ok(exchange.problem())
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

    /// `None` if the operator is no collective.
    pub(crate) fn of(operator: &str, args: Args, rank: usize) -> Option<Self> {
        let at = COLLECTIVES.iter().position(|it| it.name == operator)?;
        let pattern = [AllReduce, AllGather, ReduceScatter, AllToAll][at];
        Some(Self::new(pattern, args, rank))
    }

    /// The bytes behind nccl-tests' algorithm bandwidth, and those behind its bus bandwidth.
    pub fn traffic_bytes(self) -> (f64, f64) {
        let size = bytes(self.dtype, &[self.elements]);
        let passes = if self.pattern == AllReduce { 2.0 } else { 1.0 };
        let ranks = self.ranks as f64;
        (size, size * passes * (ranks - 1.0) / ranks)
    }

    fn adds(self) -> bool {
        matches!(self.pattern, AllReduce | ReduceScatter)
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
            AllReduce => sum(at),
            ReduceScatter => sum(self.rank * piece + at),
            AllGather => self.sent(at / piece, at % piece),
            AllToAll => self.sent(at / piece, self.rank * piece + at % piece),
        }
    }

    pub(crate) fn problem(self) -> Problem {
        let (src_len, dst_len) = match self.pattern {
            AllGather => (self.piece(), self.elements),
            ReduceScatter => (self.elements, self.piece()),
            AllReduce | AllToAll => (self.elements, self.elements),
        };
        let sent = Fill::computed(move |at| self.sent(self.rank, at));
        let inputs = vec![Spec::new("src", self.dtype, &[src_len], sent)];
        let outputs = vec![Spec::unwritten("dst", self.dtype, &[dst_len])];
        Problem::new(inputs, outputs, move |_, checker| {
            checker.elements("dst", |at| Expected::exactly(self.received(at)))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::case::Case;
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
            let [own, other] = [0, 1].map(|rank| case.on_rank(rank).unwrap().0);
            assert!(passes(&|at| own.received(at)));
            assert!(!passes(&|at| own.sent(0, at)), "{}", operator.name);
            let is_same_everywhere = matches!(own.pattern, AllReduce | AllGather);
            assert_eq!(passes(&|at| other.received(at)), is_same_everywhere);
        }
    }
}
