//! Stores a batch's keys and values in a linear cache.

use std::ops::Range;

use bytemuck::Pod;
use fearless_simd::Simd;

use super::qkv::PackedQkv;
use crate::Cpu;
use crate::cpu::{Split, ranges};
use crate::disjoint::Disjoint;
use crate::error::{Result, product, require, require_shape, row_count};
use crate::isa::vectorized;
use crate::simd::memory::{CACHE_LINE, Store};
use crate::simd::{BLOCK, Float, Span, each_span};

/// Tokens that are stored together.
const TILE: usize = 16;

/// Keys and values of type `C`, each `[slots, kv_heads, positions, head_dim]`.
#[derive(Debug)]
pub struct KvCache<'a, C> {
    keys: &'a mut [C],
    values: &'a mut [C],
    positions: usize,
    slots: &'a [i32],
}

impl<'a, C> KvCache<'a, C> {
    /// Sequence `s` of a batch is stored in slot `slots[s]`. No two may share one.
    pub fn new(keys: &'a mut [C], values: &'a mut [C], positions: usize, slots: &'a [i32]) -> Self {
        Self {
            keys,
            values,
            positions,
            slots,
        }
    }
}

impl Cpu {
    /// Copies each token's K and V heads to its position in the cache.
    #[inline(never)]
    pub fn store_kv_cache<T: Float>(&self, qkv: &PackedQkv<T>, cache: &mut KvCache<T>) -> Result {
        let writer = Writer::new(self, qkv, cache)?;
        self.share(writer.split.threads, ranges(qkv.token_count(), writer.split.rows), |tasks| {
            vectorized!(self, simd => writer.convert(simd, tasks, #[inline(always)] |_, _, values| values));
        });
        Ok(())
    }

    /// Like [`store_kv_cache`](Self::store_kv_cache), but stores `round(x * scale)`, within ±127.
    ///
    /// The scales are `[kv_heads, head_dim]`. NaN is stored as 0.
    #[inline(never)]
    pub fn store_kv_cache_int8<T: Float>(
        &self,
        qkv: &PackedQkv<T>,
        k_scale: &[f32],
        v_scale: &[f32],
        cache: &mut KvCache<i8>,
    ) -> Result {
        require_shape("k_scale", k_scale, &[qkv.kv_heads, qkv.head_dim])?;
        require_shape("v_scale", v_scale, &[qkv.kv_heads, qkv.head_dim])?;
        let writer = Writer::new(self, qkv, cache)?;
        self.share(
            writer.split.threads,
            ranges(qkv.token_count(), writer.split.rows),
            |tasks| {
                vectorized!(self, simd => quantize_heads(simd, tasks, &writer, k_scale, v_scale));
            },
        );
        Ok(())
    }
}

#[inline(always)]
fn quantize_heads<S: Simd, T: Float>(
    simd: S,
    tasks: &mut dyn Iterator<Item = Range<usize>>,
    writer: &Writer<T, i8>,
    k_scale: &[f32],
    v_scale: &[f32],
) {
    let dim = writer.qkv.head_dim;
    let blocks = dim.div_ceil(BLOCK);
    let mut scales = Vec::with_capacity(2 * writer.qkv.kv_heads * blocks);
    for head in k_scale.chunks_exact(dim).chain(v_scale.chunks_exact(dim)) {
        each_span!(span in dim => { scales.push(span.load_beside::<S, T>(simd, head)); });
    }
    writer.convert(
        simd,
        tasks,
        #[inline(always)]
        |head, span, values| {
            let scaled = T::unpack(simd, values) * scales[head * blocks + span.index];
            T::pack_int8(scaled.nan_to(0.0).at_least(-127.0).at_most(127.0), 1.0)
        },
    );
}

/// A checked pairing of a batch with a cache.
struct Writer<'a, T, C> {
    qkv: &'a PackedQkv<'a, T>,
    keys_and_values: [Disjoint<'a, C>; 2],
    positions: usize,
    slots: &'a [i32],
    split: Split,
    store: Store,
}

impl<'a, T: Pod, C: Pod> Writer<'a, T, C> {
    fn new(cpu: &Cpu, qkv: &'a PackedQkv<T>, cache: &'a mut KvCache<C>) -> Result<Self> {
        let slot_count = row_count(
            "keys",
            cache.keys,
            product(&[qkv.kv_heads, cache.positions, qkv.head_dim]),
        )?;
        require_shape("values", cache.values, &[cache.keys.len()])?;
        require_shape("slots", cache.slots, &[qkv.sequence_count()])?;
        require(
            qkv.positions <= cache.positions,
            "positions",
            "leave room for every token",
        )?;
        let mut slots = cache.slots.to_vec();
        slots.sort_unstable();
        require(slots.is_sorted_by(|a, b| a < b), "slots", "all differ")?;
        let exists = |&slot: &i32| usize::try_from(slot).is_ok_and(|slot| slot < slot_count);
        require(
            slots.iter().all(exists),
            "slots",
            "name only slots that exist",
        )?;
        let token_elements = 2 * qkv.kv_heads * qkv.head_dim;
        // A tile writes many rows at once, and streaming parts of that many lines is slow.
        let row_bytes = qkv.head_dim * size_of::<C>();
        let whole_lines = (cache.keys.as_ptr().addr() | cache.values.as_ptr().addr() | row_bytes)
            .is_multiple_of(CACHE_LINE);
        let bytes = qkv.token_count() * token_elements * size_of::<C>();
        let store = if whole_lines {
            Store::for_bytes(bytes)
        } else {
            Store::Cached
        };
        Ok(Self {
            qkv,
            keys_and_values: [Disjoint::new(cache.keys), Disjoint::new(cache.values)],
            positions: cache.positions,
            slots: cache.slots,
            split: cpu.split(
                qkv.token_count(),
                token_elements * (size_of::<T>() + size_of::<C>()),
            ),
            store,
        })
    }

    /// Stores `convert(head, span, values)` for each span of each head, K heads counted first.
    /// No two tasks may share a token.
    ///
    /// The innermost loop goes over a tile of tokens. Going along a token would lead the
    /// processor's stride prefetcher on into the Q heads, which halves the speed.
    #[inline(always)]
    fn convert<S: Simd>(
        &self,
        simd: S,
        tasks: &mut dyn Iterator<Item = Range<usize>>,
        convert: impl Fn(usize, Span, [T; BLOCK]) -> [C; BLOCK],
    ) {
        let PackedQkv {
            q_heads,
            kv_heads,
            head_dim: dim,
            ..
        } = *self.qkv;
        let width = self.qkv.width();
        let mut cache_starts = [0; TILE];
        for task in tasks {
            let mut tokens = self.qkv.tokens(task.clone());
            for tile in self.qkv.values[task.start * width..task.end * width].chunks(TILE * width) {
                for (start, token) in cache_starts.iter_mut().zip(&mut tokens) {
                    *start = (self.slots[token.sequence] as usize * kv_heads * self.positions
                        + token.position)
                        * dim;
                }
                let cache_starts = &cache_starts[..tile.len() / width];
                for head in 0..2 * kv_heads {
                    let cache = &self.keys_and_values[head / kv_heads];
                    let head_start = head % kv_heads * self.positions * dim;
                    let pass = Pass {
                        simd,
                        cache,
                        store: self.store,
                        tile: &tile[(q_heads + head) * dim..],
                        width,
                        cache_starts,
                        head,
                        head_dim: dim,
                        head_start,
                    };

                    // Two blocks of int8 fill a cache line.
                    for pair in 0..dim / (2 * BLOCK) {
                        for token in 0..cache_starts.len() {
                            pass.store(token, Span::whole(2 * pair), &convert);
                            pass.store(token, Span::whole(2 * pair + 1), &convert);
                        }
                    }
                    for rest in ranges(dim, BLOCK).skip(dim / (2 * BLOCK) * 2) {
                        for token in 0..cache_starts.len() {
                            pass.store(
                                token,
                                Span {
                                    index: rest.start / BLOCK,
                                    len: rest.len(),
                                },
                                &convert,
                            );
                        }
                    }
                }
            }
        }
    }
}

/// One head of a tile of tokens.
struct Pass<'a, S, T, C> {
    simd: S,
    /// From the first token's head on, `width` elements to a token.
    tile: &'a [T],
    width: usize,
    cache: &'a Disjoint<'a, C>,
    cache_starts: &'a [usize],
    head: usize,
    head_dim: usize,
    head_start: usize,
    store: Store,
}

impl<S: Simd, T: Pod, C: Pod> Pass<'_, S, T, C> {
    #[inline(always)]
    fn store(
        &self,
        token: usize,
        span: Span,
        convert: &impl Fn(usize, Span, [T; BLOCK]) -> [C; BLOCK],
    ) {
        let values = &self.tile[token * self.width + span.start()..][..span.len];
        let piece = Span { index: 0, ..span };
        piece.prefetch(values.as_ptr().wrapping_add(TILE * self.width));
        let start = self.cache_starts[token] + self.head_start + span.start();
        if self.store == Store::Cached {
            piece.prefetch(self.cache.address(start + TILE * self.head_dim));
        }
        // SAFETY: slots differ and positions are within the cache, as `Writer::new` checked, so
        // this part of it is this token's alone.
        let to = unsafe { self.cache.piece(start, span.len) };
        let converted = convert(self.head, span, piece.read(self.simd, values, T::zeroed()));
        piece.write(self.simd, to, converted, self.store);
    }
}
