//! RMS normalisation of each attention head.

use std::ops::Range;

use fearless_simd::{Simd, prelude::*};

use crate::Cpu;
use crate::error::{Result, product, require, require_shape, row_count};
use crate::isa::vectorized;
use crate::simd::memory::{LOOKAHEAD, Store};
use crate::simd::{BLOCK, Block, Float, each_span};

/// The heads of a token, and which of them to normalise.
#[derive(Clone, Debug)]
pub struct Heads {
    count: usize,
    dim: usize,
    chosen: Range<usize>,
}

impl Heads {
    /// `count` heads of `dim` elements, of which those in `chosen` are normalised.
    pub fn new(count: usize, dim: usize, chosen: Range<usize>) -> Self {
        Self { count, dim, chosen }
    }
}

impl Cpu {
    /// `dst = src / sqrt(mean(src²) + epsilon) * weight`, for each chosen head of each token.
    ///
    /// `src` and `dst` are `[tokens, heads, dim]`, and `weight` is `[chosen heads, dim]`.
    /// The other heads of `dst` are left as they are.
    #[inline(never)]
    pub fn head_rms_norm<T: Float>(
        &self,
        src: &[T],
        weight: &[T],
        dst: &mut [T],
        heads: &Heads,
        epsilon: f32,
    ) -> Result {
        let Heads {
            count,
            dim,
            ref chosen,
        } = *heads;
        let width = product(&[count, dim]);
        let tokens = row_count("src", src, width)?;
        require(
            !chosen.is_empty() && chosen.end <= count,
            "heads",
            "choose heads that exist",
        )?;
        require_shape("weight", weight, &[chosen.len(), dim])?;
        require_shape("dst", dst, &[src.len()])?;
        if tokens == 0 {
            return Ok(());
        }
        let store = Store::for_output(dst, &[dim]);
        let split = self.split(tokens, 2 * size_of_val(weight));
        let tasks = src
            .chunks(split.rows * width)
            .zip(dst.chunks_mut(split.rows * width));
        self.share(split.threads, tasks, |tasks| {
            vectorized!(self, simd => normalise(simd, tasks, weight, heads, epsilon, store));
        });
        Ok(())
    }
}

#[inline(always)]
fn normalise<S: Simd, T: Float>(
    simd: S,
    tasks: &mut dyn Iterator<Item = (&[T], &mut [T])>,
    weight: &[T],
    heads: &Heads,
    epsilon: f32,
    store: Store,
) {
    let (dim, width) = (heads.dim, heads.count * heads.dim);
    let (first, last) = (heads.chosen.start * dim, heads.chosen.end * dim);
    let ahead = LOOKAHEAD.div_ceil(size_of_val(weight)) * width;
    let mut weights = Vec::with_capacity(heads.chosen.len() * dim.div_ceil(BLOCK));
    for head in weight.chunks_exact(dim) {
        each_span!(span in dim => { weights.push(span.load(simd, head)); });
    }
    let per_element = 1.0 / dim as f32;
    for (src, dst) in tasks {
        // Three heads are under way at once, which hides the sum's and the root's latency.
        let (mut token, mut head) = (0, first);
        let mut advance = || {
            let start = (token + head).min(src.len() - dim);
            (token, head) = if head + dim == last {
                (token + width, first)
            } else {
                (token, head + dim)
            };
            &src[start..][..dim]
        };
        let mut factor = 1.0 / (sum_of_squares(simd, advance()) * per_element + epsilon).sqrt();
        let mut next_squares = sum_of_squares(simd, advance());
        for (token, output) in src.chunks_exact(width).zip(dst.chunks_exact_mut(width)) {
            let heads = token[first..last]
                .chunks_exact(dim)
                .zip(output[first..last].chunks_exact_mut(dim));
            for ((head, output), weights) in heads.zip(weights.chunks_exact(dim.div_ceil(BLOCK))) {
                let next_factor = 1.0 / (next_squares * per_element + epsilon).sqrt();
                next_squares = sum_of_squares(simd, advance());
                each_span!(span in dim, halves => {
                    span.prefetch(head.as_ptr().wrapping_add(ahead));
                    let normalised = span.load(simd, head) * factor * weights[span.index];
                    span.write(simd, output, T::pack_approximation(normalised), store);
                });
                factor = next_factor;
            }
        }
    }
}

#[inline(always)]
fn sum_of_squares<S: Simd, T: Float>(simd: S, head: &[T]) -> f32 {
    let mut squares = Block::splat(simd, 0.0);
    each_span!(span in head.len(), halves => {
        let block = span.load(simd, head);
        squares = block.mul_add(block, squares);
    });
    squares.fold_sum().reduce_sum()
}
