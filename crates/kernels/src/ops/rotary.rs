//! Rotary position embedding, in the half-split (NeoX) style.

use fearless_simd::Simd;

use super::qkv::PackedQkv;
use crate::Cpu;
use crate::cpu::ranges;
use crate::error::{Result, require, require_shape, row_count};
use crate::isa::vectorized;
use crate::simd::memory::{LOOKAHEAD, Store};
use crate::simd::{BLOCK, Block, Float, each_span};

/// The columns of a head that are rotated, and by how much at each position.
#[derive(Clone, Copy, Debug)]
pub struct Rope<'a> {
    cos: &'a [f32],
    sin: &'a [f32],
    offset: usize,
    dim: usize,
}

impl<'a> Rope<'a> {
    /// Rotates `dim` columns from `offset` on. The tables are `[positions, dim / 2]`.
    pub fn new(cos: &'a [f32], sin: &'a [f32], offset: usize, dim: usize) -> Self {
        Self {
            cos,
            sin,
            offset,
            dim,
        }
    }
}

impl Cpu {
    /// Rotates column `j` of each Q and K head with column `j + dim / 2`, into `dst`.
    ///
    /// `dst` has the shape of `qkv`. Its V heads and unrotated columns are left as they are.
    #[inline(never)]
    pub fn rotary_embedding<T: Float>(
        &self,
        qkv: &PackedQkv<T>,
        rope: &Rope,
        dst: &mut [T],
    ) -> Result {
        require(
            rope.dim.is_multiple_of(2),
            "rope",
            "rotate an even number of columns",
        )?;
        require(
            rope.offset.saturating_add(rope.dim) <= qkv.head_dim,
            "rope",
            "end inside a head",
        )?;
        let positions = row_count("cos", rope.cos, rope.dim / 2)?;
        require(
            positions >= qkv.positions,
            "cos",
            "have a row for every position",
        )?;
        require_shape("sin", rope.sin, &[rope.cos.len()])?;
        require_shape("dst", dst, &[qkv.values.len()])?;
        let store = Store::for_output(dst, &[qkv.head_dim, rope.offset, rope.dim / 2]);
        let token_bytes = (qkv.q_heads + qkv.kv_heads) * rope.dim * size_of::<T>();
        let split = self.split(qkv.token_count(), 2 * token_bytes);
        let tasks =
            ranges(qkv.token_count(), split.rows).zip(dst.chunks_mut(split.rows * qkv.width()));
        self.share(split.threads, tasks, |tasks| {
            vectorized!(self, simd => rotate(simd, tasks, qkv, rope, LOOKAHEAD.div_ceil(token_bytes), store));
        });
        Ok(())
    }
}

#[inline(always)]
fn rotate<S: Simd, T: Float>(
    simd: S,
    tasks: &mut dyn Iterator<Item = (std::ops::Range<usize>, &mut [T])>,
    qkv: &PackedQkv<T>,
    rope: &Rope,
    tokens_ahead: usize,
    store: Store,
) {
    let (width, half) = (qkv.width(), rope.dim / 2);
    let mut angles = vec![[Block::splat(simd, 0.0); 2]; half.div_ceil(BLOCK)];
    for (tokens, dst) in tasks {
        for (token, output) in qkv.tokens(tokens).zip(dst.chunks_exact_mut(width)) {
            let (cos, sin) = (
                &rope.cos[token.position * half..][..half],
                &rope.sin[token.position * half..][..half],
            );
            each_span!(span in half => {
                span.prefetch(cos.as_ptr().wrapping_add(tokens_ahead * half));
                span.prefetch(sin.as_ptr().wrapping_add(tokens_ahead * half));
                angles[span.index] = [span.load_beside::<S, T>(simd, cos), span.load_beside::<S, T>(simd, sin)];
            });
            for head in 0..qkv.q_heads + qkv.kv_heads {
                let start = head * qkv.head_dim + rope.offset;
                let (first, second) =
                    qkv.values[token.index * width + start..][..2 * half].split_at(half);
                let (first_out, second_out) = output[start..][..2 * half].split_at_mut(half);
                each_span!(span in half => {
                    span.prefetch(first.as_ptr().wrapping_add(tokens_ahead * width));
                    span.prefetch(second.as_ptr().wrapping_add(tokens_ahead * width));
                    let [cos, sin] = angles[span.index];
                    let (a, b) = (span.load(simd, first), span.load(simd, second));
                    span.write(simd, first_out, T::pack(a * cos - b * sin), store);
                    span.write(simd, second_out, T::pack(a.mul_add(sin, b * cos)), store);
                });
            }
        }
    }
}
