//! The input of the attention-side kernels.

use std::ops::Range;

use crate::error::{Result, product, require, require_shape};

/// A batch of tokens as `[tokens, q_heads + 2 * kv_heads, head_dim]`, the heads ordered Q, K, V.
#[derive(Clone, Debug)]
pub struct PackedQkv<'a, T> {
    pub(crate) values: &'a [T],
    pub(crate) q_heads: usize,
    pub(crate) kv_heads: usize,
    pub(crate) head_dim: usize,
    cache_lens: &'a [i32],
    /// The token after each sequence's last.
    ends: Vec<usize>,
    /// The position after the last one in use.
    pub(crate) positions: usize,
}

/// Where a token stands.
pub(crate) struct Token {
    pub(crate) index: usize,
    pub(crate) sequence: usize,
    pub(crate) position: usize,
}

/// Consecutive tokens of one sequence.
pub(crate) struct Run {
    pub(crate) first: Token,
    pub(crate) len: usize,
}

impl<'a, T> PackedQkv<'a, T> {
    /// Sequence `s` has the next `q_lens[s]` tokens, at positions from `cache_lens[s]` on.
    pub fn new(
        values: &'a [T],
        q_heads: usize,
        kv_heads: usize,
        head_dim: usize,
        q_lens: &[i32],
        cache_lens: &'a [i32],
    ) -> Result<Self> {
        require(kv_heads > 0, "kv_heads", "be at least 1")?;
        require(head_dim > 0, "head_dim", "be at least 1")?;
        require_shape("cache_lens", cache_lens, &[q_lens.len()])?;
        let mut ends = Vec::with_capacity(q_lens.len());
        let (mut tokens, mut positions) = (0, 0);
        for (&new, &cached) in q_lens.iter().zip(cache_lens) {
            require(new >= 0, "q_lens", "hold no negative length")?;
            require(cached >= 0, "cache_lens", "hold no negative length")?;
            tokens += new as usize;
            positions = positions.max(cached as usize + new as usize);
            ends.push(tokens);
        }
        let width = product(&[q_heads.saturating_add(kv_heads.saturating_mul(2)), head_dim]);
        require(
            u32::try_from(width).is_ok(),
            "head_dim",
            "give a token fewer than 2^32 elements",
        )?;
        require_shape("values", values, &[tokens, width])?;
        Ok(Self {
            values,
            q_heads,
            kv_heads,
            head_dim,
            cache_lens,
            ends,
            positions,
        })
    }

    /// Elements in a token.
    pub(crate) fn width(&self) -> usize {
        (self.q_heads + 2 * self.kv_heads) * self.head_dim
    }

    pub(crate) fn token_count(&self) -> usize {
        self.values.len() / self.width()
    }

    pub(crate) fn sequence_count(&self) -> usize {
        self.ends.len()
    }

    /// Takes the first of `tokens`, and all that follow it in its sequence.
    pub(crate) fn take_run(&self, tokens: &mut Range<usize>) -> Option<Run> {
        let first = self.tokens(tokens.clone()).next()?;
        tokens.start = tokens.end.min(self.ends[first.sequence]);
        let len = tokens.start - first.index;
        Some(Run { first, len })
    }

    #[inline(always)]
    pub(crate) fn tokens(&self, range: Range<usize>) -> impl Iterator<Item = Token> {
        let mut sequence = self.ends.partition_point(|&end| end <= range.start);
        range.map(move |index| {
            while self.ends[sequence] <= index {
                sequence += 1;
            }
            let first = sequence
                .checked_sub(1)
                .map_or(0, |before| self.ends[before]);
            Token {
                index,
                sequence,
                position: self.cache_lens[sequence] as usize + index - first,
            }
        })
    }
}
