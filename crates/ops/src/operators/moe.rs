//! What the MoE operators share: one rank's part of the routing.

use std::ops::Range;

use super::prelude::*;
use crate::params::{MAX_COUNT, ParamError};

pub(super) const NUM_TOKENS: Param = Param::size("num_tokens", 8192);
/// Recorded, but it changes nothing: one rank runs, with no communication.
pub(super) const WORLD_SIZE: Param = Param::optional("world_size", 1, 8);
pub(super) const RANK: Param = Param::optional("rank", 0, 0);
pub(super) const NUM_SHARED_EXPERTS: Param = Param::optional("num_shared_experts", 0, 0);
pub(super) const DP_SIZE: Param = Param::optional("dp_size", 1, 1);
pub(super) const SP_SIZE: Param = Param::optional("sp_size", 1, 1);
pub(super) const NUM_EXPERTS: Param = Param::size("num_experts", 64);
pub(super) const TOPK: Param = Param::size("topk", 4);
pub(super) const EP_SIZE: Param = Param::optional("ep_size", 1, 8);
/// `spread` is how xpu-perf's newer generation routes.
pub(super) const ROUTING: Param =
    Param::optional_choice("routing", &["block", "spread"], "block").implied();

/// The parameters of the two quantising operators.
pub(super) const fn quantizer_params(hidden_size: usize) -> [Param; 13] {
    [
        Param::choice("dtype", FLOATS, "bfloat16"),
        Param::optional_choice("dst_dtype", &["int8"], "int8"),
        Param::size("hidden_size", hidden_size),
        NUM_TOKENS,
        WORLD_SIZE,
        RANK,
        NUM_SHARED_EXPERTS,
        DP_SIZE,
        SP_SIZE,
        NUM_EXPERTS,
        TOPK,
        EP_SIZE,
        ROUTING,
    ]
}

/// One rank's experts and tokens. Shared experts come first. The choices that fall to the rank go
/// round its routed experts in turn.
#[derive(Clone, Debug)]
pub struct Share {
    pub tokens: usize,
    pub topk: usize,
    all_experts: usize,
    /// The routed experts, as the router numbers them.
    pub routed: Range<usize>,
    /// The choices that name them are every `stride`th of these places in `[tokens, topk]`.
    choices: Range<usize>,
    stride: usize,
    pub shared_experts: usize,
    pub shared_tokens: Range<usize>,
}

impl Share {
    pub(crate) fn new(args: Args) -> Result<Self, ParamError> {
        let [tokens, topk, all_experts] = args.counts(["num_tokens", "topk", "num_experts"]);
        let [rank, ranks, sp_size] = args.counts(["rank", "ep_size", "sp_size"]);
        require(rank < ranks, "rank must be below ep_size")?;
        require(ranks <= all_experts, "ep_size must be at most num_experts")?;
        require(topk <= all_experts, "topk must be at most num_experts")?;
        let block = |number: usize, len: usize| number * len..(number + 1) * len;
        let shared_experts = args.count("num_shared_experts") / args.count("dp_size");
        let (choices, stride) = if args.is("routing", "spread") {
            require(
                all_experts.is_multiple_of(ranks),
                "with routing=spread, ep_size must divide num_experts",
            )?;
            (rank..tokens * topk, ranks)
        } else {
            (block(rank, tokens / ranks * topk), 1)
        };
        let share = Self {
            tokens,
            topk,
            all_experts,
            routed: block(rank, all_experts / ranks),
            choices,
            stride,
            shared_experts,
            shared_tokens: if shared_experts > 0 {
                block(rank % sp_size, tokens / sp_size)
            } else {
                0..0
            },
        };
        require(
            share.rows() > 0,
            "the rank gets no token; num_tokens must be at least ep_size",
        )?;
        require(
            share.rows() <= MAX_COUNT,
            "the rank must get fewer than 2^31 rows",
        )?;
        Ok(share)
    }

    pub fn experts(&self) -> usize {
        self.shared_experts + self.routed.len()
    }

    pub fn rows(&self) -> usize {
        self.first_row(self.experts())
    }

    pub(super) fn routed_rows(&self) -> usize {
        self.choices.len().div_ceil(self.stride)
    }

    /// The expert that choice `at` of the flattened `[tokens, topk]` names.
    pub(super) fn selected_expert(&self, at: usize) -> usize {
        let each = self.routed.len();
        if self.stride > 1 {
            at % self.stride * each + at / self.stride % each
        } else if self.choices.contains(&at) {
            self.routed.start + (at - self.choices.start) % each
        } else {
            (self.routed.end + at % self.topk % (self.all_experts - each)) % self.all_experts
        }
    }

    /// How many of `tokens` choose one of the rank's routed experts.
    fn routed_among(&self, tokens: Range<usize>) -> usize {
        let rows_before = |token: usize| {
            let end = (token * self.topk).min(self.choices.end);
            (self.choices.start..end).len().div_ceil(self.stride)
        };
        let rows = rows_before(tokens.end) - rows_before(tokens.start);
        match self.stride {
            1 => rows / self.topk,
            // Either every token has a row, or none has two.
            _ => rows.min(tokens.len()),
        }
    }

    /// The tokens that have a row.
    pub(super) fn used_tokens(&self) -> usize {
        self.routed_among(0..self.tokens) + self.shared_tokens.len()
            - self.routed_among(self.shared_tokens.clone())
    }

    /// The experts that have rows. No other's weights need be read.
    pub(super) fn busy_experts(&self) -> usize {
        let shared = if self.shared_tokens.is_empty() {
            0
        } else {
            self.shared_experts
        };
        shared + self.routed.len().min(self.routed_rows())
    }

    fn first_row(&self, expert: usize) -> usize {
        let routed_before = expert.saturating_sub(self.shared_experts);
        let (rows, experts) = (self.routed_rows(), self.routed.len());
        let (each, extra) = (rows / experts, rows % experts);
        expert.min(self.shared_experts) * self.shared_tokens.len()
            + routed_before * each
            + routed_before.min(extra)
    }

    /// The token that a row comes from.
    pub(super) fn token_of(&self, row: usize) -> usize {
        let Some(routed_row) = row.checked_sub(self.first_row(self.shared_experts)) else {
            return self.shared_tokens.start + row % self.shared_tokens.len();
        };
        let experts = self.routed.len();
        let (each, extra) = (self.routed_rows() / experts, self.routed_rows() % experts);
        let expert = match routed_row.checked_sub(extra * (each + 1)) {
            Some(later_row) => extra + later_row / each,
            None => routed_row / (each + 1),
        };
        let choice = (row - self.first_row(self.shared_experts + expert)) * experts + expert;
        (self.choices.start + choice * self.stride) / self.topk
    }

    /// The inputs that say which rows are whose.
    pub(super) fn groups(&self) -> [Spec; 2] {
        let (for_count, for_start) = (self.clone(), self.clone());
        let count = move |expert| for_count.first_row(expert + 1) - for_count.first_row(expert);
        let start = move |expert| for_start.first_row(expert);
        [
            Spec::counts(COUNT, &[self.experts()], count),
            Spec::counts(START, &[self.experts()], start),
        ]
    }

    pub(super) fn group_bytes(&self) -> f64 {
        bytes(Dtype::Int32, &[2, self.experts()])
    }
}

pub const COUNT: &str = "experts_token_count";
pub const START: &str = "experts_token_start";

/// Each row's expert, by the count and start tensors.
pub(super) fn owners(inputs: &Tensors) -> Vec<Option<usize>> {
    let mut owners = vec![None; inputs["scatter_tokens"].shape[0]];
    let groups = inputs[COUNT].counts().zip(inputs[START].counts());
    for (expert, (count, start)) in groups.enumerate() {
        owners[start..][..count].fill(Some(expert));
    }
    owners
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;
    use crate::selection::select;

    #[test]
    fn the_counts_are_those_of_the_choices_themselves() {
        let settings = "routing=block,spread num_tokens=4,7,30 topk=1,3,4,6 num_experts=8 ep_size=4 \
                        rank=0,3 num_shared_experts=0,1 sp_size=1,2";
        let settings: Vec<_> = settings
            .split(' ')
            .map(|word| word.parse().unwrap())
            .collect();
        for case in select(&["moe_scatter_dynamic_quant".to_owned()], &settings)
            .unwrap()
            .cases
        {
            let share = Share::new(case.args()).unwrap();
            let own: Vec<_> = (0..share.tokens * share.topk)
                .filter(|&at| share.routed.contains(&share.selected_expert(at)))
                .collect();
            let tokens = own.iter().map(|at| at / share.topk);
            let used: BTreeSet<_> = tokens.chain(share.shared_tokens.clone()).collect();
            assert_eq!(
                (share.routed_rows(), share.used_tokens()),
                (own.len(), used.len())
            );
            for (place, expert) in (share.shared_experts..).zip(share.routed.clone()) {
                let rows = own
                    .iter()
                    .filter(|&&at| share.selected_expert(at) == expert);
                assert_eq!(
                    share.first_row(place + 1) - share.first_row(place),
                    rows.count()
                );
            }
        }
    }
}
