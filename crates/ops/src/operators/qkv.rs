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
        let q_len = match mode {
            "prefill_session_cache" => args.count("q_seq_len") / sequences,
            _ => args.count("q_seq_len"),
        };
        require(
            q_len > 0,
            "in mode prefill_session_cache, q_seq_len is the total and must be at least batch_size",
        )?;
        require(
            sequences * q_len <= MAX_COUNT,
            "the batch must have fewer than 2^31 tokens",
        )?;
        Ok(Self {
            dtype: args.dtype("dtype"),
            sequences,
            q_len,
            cache_len: args.count("cache_len"),
            q_heads: args.count("q_head_num"),
            kv_heads: args.count("kv_head_num"),
            head_dim: args.count("head_dim"),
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

    /// A linear cache has one block for each sequence.
    pub(super) fn block_size(self, args: Args) -> usize {
        let given = args.count_if_given("block_size").filter(|&size| size > 0);
        given.unwrap_or(self.positions())
    }

    pub(super) fn cache_shape(self, block_size: usize) -> Result<[usize; 4], ParamError> {
        let blocks = self.sequences * self.positions().div_ceil(block_size);
        require(
            blocks <= MAX_COUNT,
            "the cache must have fewer than 2^31 blocks",
        )?;
        Ok([blocks, self.kv_heads, block_size, self.head_dim])
    }

    /// Of an int8 cache.
    pub(super) fn scales(self, low: f64, high: f64) -> [Spec; 2] {
        let shape = [self.kv_heads, self.head_dim];
        ["k_scale", "v_scale"]
            .map(|name| Spec::new(name, Dtype::Float32, &shape, Fill::Uniform(low, high)))
    }

    pub(super) fn lengths(self) -> [Spec; 2] {
        [("q_lens", self.q_len), ("cache_lens", self.cache_len)]
            .map(|(name, len)| Spec::counts(name, &[self.sequences], move |_| len))
    }

    pub(super) fn inputs(self) -> Vec<Spec> {
        let heads = Spec::normal("packed_qkv", self.dtype, &self.shape());
        let [new, cached] = self.lengths();
        let start_of = move |sequence| sequence * self.q_len;
        let starts = Spec::counts("accum_q_lens", &[self.sequences + 1], start_of);
        vec![heads, new, cached, starts]
    }

    /// The size of the three length vectors.
    pub(super) fn length_bytes(self) -> f64 {
        bytes(Dtype::Int32, &[3 * self.sequences + 1])
    }
}

/// Each token's sequence and position, by the length tensors.
pub(super) fn places(inputs: &Tensors) -> Vec<(usize, usize)> {
    let lengths = inputs["q_lens"].counts().zip(inputs["cache_lens"].counts());
    let tokens_of = |(sequence, (new, cached))| (0..new).map(move |at| (sequence, cached + at));
    lengths.enumerate().flat_map(tokens_of).collect()
}
