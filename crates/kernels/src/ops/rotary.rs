//! Rotary position embedding, in the half-split (NeoX) style.

use bytemuck::cast;
use fearless_simd::{Simd, f32x16, prelude::*};

use super::qkv::PackedQkv;
use crate::Cpu;
use crate::cpu::ranges;
use crate::error::{Result, require, require_shape, row_count};
use crate::isa::vectorized;
use crate::simd::memory::{self, LOOKAHEAD, Store};
use crate::simd::{BLOCK, Block, Float, each_span};

const PIECE: usize = BLOCK / 2;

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
            let (half, ahead) = (rope.dim / 2, LOOKAHEAD.div_ceil(token_bytes));
            if half.is_multiple_of(BLOCK) || half < PIECE {
                vectorized!(self, simd => rotate(simd, tasks, qkv, rope, ahead, store));
            } else {
                vectorized!(self, simd => rotate_in_pieces(simd, tasks, qkv, rope, ahead, store));
            }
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

/// For halves that are not whole blocks. A block takes a piece of each half, and the last piece
/// overlaps the one before. Such stores cannot be streamed, so a head waits a turn in the cache.
#[inline(always)]
fn rotate_in_pieces<S: Simd, T: Float>(
    simd: S,
    tasks: &mut dyn Iterator<Item = (std::ops::Range<usize>, &mut [T])>,
    qkv: &PackedQkv<T>,
    rope: &Rope,
    tokens_ahead: usize,
    store: Store,
) {
    let (width, half) = (qkv.width(), rope.dim / 2);
    let mut angles = vec![[Block::splat(simd, 0.0); 2]; half.div_ceil(PIECE)];
    let mut heads = vec![T::zeroed(); 2 * rope.dim];
    let (mut rotated, mut waiting) = heads.split_at_mut(rope.dim);
    let mut unwritten: Option<&mut [T]> = None;
    for (tokens, dst) in tasks {
        for (token, output) in qkv.tokens(tokens).zip(dst.chunks_exact_mut(width)) {
            for (piece, angles) in angles.iter_mut().enumerate() {
                let at = token.position * half + (piece * PIECE).min(half - PIECE);
                let (cos, sin) = (&rope.cos[at..][..PIECE], &rope.sin[at..][..PIECE]);
                memory::prefetch(cos.as_ptr().wrapping_add(tokens_ahead * half), 1);
                memory::prefetch(sin.as_ptr().wrapping_add(tokens_ahead * half), 1);
                let (cos, sin) = (f32x16::from_slice(simd, cos), f32x16::from_slice(simd, sin));
                *angles = [T::admit(Block(cos, cos)), T::admit(Block(-sin, sin))];
            }
            let input = qkv.values[token.index * width..][..width].chunks_exact(qkv.head_dim);
            let heads = input.zip(output.chunks_exact_mut(qkv.head_dim));
            for (from, to) in heads.take(qkv.q_heads + qkv.kv_heads) {
                let (first, second) = from[rope.offset..][..2 * half].split_at(half);
                let (first_out, second_out) = rotated[..2 * half].split_at_mut(half);
                for (piece, [cos, sin]) in angles.iter().enumerate() {
                    memory::prefetch(
                        first
                            .as_ptr()
                            .wrapping_add(tokens_ahead * width + piece * BLOCK),
                        BLOCK * size_of::<T>(),
                    );
                    let at = (piece * PIECE).min(half - PIECE);
                    let (a, b): ([T; PIECE], [T; PIECE]) =
                        (first[at..].as_chunks().0[0], second[at..].as_chunks().0[0]);
                    let (own, other) =
                        (T::unpack(simd, cast([a, b])), T::unpack(simd, cast([b, a])));
                    let [a, b]: [[T; PIECE]; 2] = cast(T::pack(own.mul_add(*cos, other * *sin)));
                    (
                        first_out[at..].as_chunks_mut().0[0],
                        second_out[at..].as_chunks_mut().0[0],
                    ) = (a, b);
                }
                if let Some(to) = unwritten.replace(&mut to[rope.offset..][..2 * half]) {
                    store.write(to, waiting);
                }
                std::mem::swap(&mut rotated, &mut waiting);
            }
        }
    }
    if let Some(to) = unwritten {
        store.write(to, waiting);
    }
}
