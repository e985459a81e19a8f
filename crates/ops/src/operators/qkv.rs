//! The batch of packed Q, K and V heads that the attention-side operators share.

use super::prelude::*;
use crate::params::{MAX_COUNT, ParamError};

pub(super) const DTYPE: Param = Param::optional_choice("dtype", FLOATS, "bfloat16");
pub(super) const MODE: Param = Param::optional_choice(
    "mode",
    &["prefill", "prefill_session_cache", "decode"],
    "prefill",
);
pub(super) const BATCH_SIZE: Param = Param::optional("batch_size", 1, 1);
pub(super) const CACHE_LEN: Param = Param::optional("cache_len", 0, 0);
pub(super) const Q_HEAD_NUM: Param = Param::size("q_head_num", 8);
pub(super) const KV_HEAD_NUM: Param = Param::size("kv_head_num", 1);
pub(super) const HEAD_DIM: Param = Param::size("head_dim", 128);

/// Sequences of equal length.
#[derive(Clone, Copy)]
pub(super) struct Batch {
    pub(super) dtype: Dtype,
    pub(super) sequences: usize,
    /// New tokens in each sequence.
    pub(super) q_len: usize,
    pub(super) cache_len: usize,
    pub(super) q_heads: usize,
    pub(super) kv_heads: usize,
    pub(super) head_dim: usize,
}

impl Batch {
    pub(super) fn new(args: Args) -> Result<Self, ParamError> {
        let (mode, sequences) = (args.text("mode"), args.count("batch_size"));
        require(
            mode != "prefill" || sequences == 1,
            "mode prefill has one sequence; for a batch, set mode=decode or mode=prefill_session_cache",
        )?;
        let q_len = args.count("q_seq_len")
            / if mode == "prefill_session_cache" {
                sequences
            } else {
                1
            };
        require(
            q_len > 0,
            "in mode prefill_session_cache, q_seq_len is the total and must be at least batch_size",
        )?;
        let [cache_len, q_heads, kv_heads, head_dim] =
            ["cache_len", "q_head_num", "kv_head_num", "head_dim"].map(|name| args.count(name));
        require(
            sequences * q_len <= MAX_COUNT,
            "the batch must have fewer than 2^31 tokens",
        )?;
        Ok(Self {
            dtype: args.dtype("dtype"),
            sequences,
            q_len,
            cache_len,
            q_heads,
            kv_heads,
            head_dim,
        })
    }

    pub(super) fn tokens(self) -> usize {
        self.sequences * self.q_len
    }

    pub(super) fn heads(self) -> usize {
        self.q_heads + 2 * self.kv_heads
    }

    pub(super) fn positions(self) -> usize {
        self.cache_len + self.q_len
    }

    pub(super) fn shape(self) -> [usize; 3] {
        [self.tokens(), self.heads(), self.head_dim]
    }

    pub(super) fn inputs(self) -> Vec<Spec> {
        let lengths = |name, len, fill| Spec::new(name, Dtype::Int32, &[len], fill);
        vec![
            Spec::new("packed_qkv", self.dtype, &self.shape(), Fill::Normal),
            lengths(
                "q_lens",
                self.sequences,
                Fill::computed(move |_| self.q_len as f64),
            ),
            lengths(
                "cache_lens",
                self.sequences,
                Fill::computed(move |_| self.cache_len as f64),
            ),
            lengths(
                "accum_q_lens",
                self.sequences + 1,
                Fill::computed(move |at| (at * self.q_len) as f64),
            ),
        ]
    }

    /// The size of the three length vectors.
    pub(super) fn length_bytes(self) -> f64 {
        bytes(Dtype::Int32, &[3 * self.sequences + 1])
    }
}

/// Each token's sequence and position, by the length tensors.
pub(super) fn places(inputs: &Tensors) -> Vec<(usize, usize)> {
    let lengths = inputs["q_lens"]
        .elements::<i32>()
        .iter()
        .zip(inputs["cache_lens"].elements::<i32>());
    let tokens_of = |(sequence, (&new, &cached)): (usize, (&i32, &i32))| {
        (0..new as usize).map(move |at| (sequence, cached as usize + at))
    };
    lengths.enumerate().flat_map(tokens_of).collect()
}
