//! Stores a batch's keys and values in a linear cache.

use std::ops::Range;

use fearless_simd::Simd;

use super::qkv::PackedQkv;
use crate::Cpu;
use crate::cpu::{Split, ranges};
use crate::disjoint::Disjoint;
use crate::error::{Result, product, require, require_shape, row_count};
use crate::isa::vectorized;
use crate::simd::memory::{LOOKAHEAD, Store};
use crate::simd::{BLOCK, Float, each_span};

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
    pub fn store_kv_cache<T: Float>(&self, qkv: &PackedQkv<T>, cache: &mut KvCache<T>) -> Result {
        let writer = Writer::new(self, qkv, cache)?;
        self.share(
            writer.split.threads,
            ranges(qkv.token_count(), writer.split.rows),
            |tasks| {
                for tokens in tasks {
                    writer.each_head(tokens, |_, from, to, upcoming| {
                        writer.store.copy(to, from, upcoming)
                    });
                }
            },
        );
        Ok(())
    }

    /// Like [`store_kv_cache`](Self::store_kv_cache), but stores `round(x * scale)`, within ±127.
    ///
    /// The scales are `[kv_heads, head_dim]`. NaN is stored as 0.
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
    let (dim, store) = (writer.qkv.head_dim, writer.store);
    let blocks = dim.div_ceil(BLOCK);
    let mut scales = Vec::with_capacity(2 * writer.qkv.kv_heads * blocks);
    for head in k_scale.chunks_exact(dim).chain(v_scale.chunks_exact(dim)) {
        each_span!(span in dim => { scales.push(span.load_beside::<S, T>(simd, head)); });
    }
    for tokens in tasks {
        writer.each_head(
            tokens,
            #[inline(always)]
            |head, from, to, upcoming| {
                let scales = &scales[head * blocks..][..blocks];
                each_span!(span in dim => {
                    span.prefetch(upcoming);
                    let scaled = span.load(simd, from) * scales[span.index];
                    span.write(to, T::pack_int8(scaled.nan_to(0.0).at_least(-127.0).at_most(127.0), 1.0), store);
                });
            },
        );
    }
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

impl<'a, T, C> Writer<'a, T, C> {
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
        let store = match Store::for_output(cache.keys, &[qkv.head_dim]) {
            Store::Streaming => {
                Store::for_bytes(qkv.token_count() * token_elements * size_of::<C>())
            }
            Store::Cached => Store::Cached,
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

    /// Calls `write` with each head's number (K heads, then V), its values, its place in the
    /// cache, and the same head of a later token. No two threads may pass the same token.
    #[inline(always)]
    fn each_head(&self, tokens: Range<usize>, write: impl Fn(usize, &[T], &mut [C], *const T)) {
        let PackedQkv {
            q_heads,
            kv_heads,
            head_dim: dim,
            ..
        } = *self.qkv;
        let width = self.qkv.width();
        let ahead = LOOKAHEAD.div_ceil(2 * kv_heads * dim * size_of::<T>()) * width;
        for token in self.qkv.tokens(tokens) {
            let first_row =
                self.slots[token.sequence] as usize * kv_heads * self.positions + token.position;
            for (half, cache) in self.keys_and_values.iter().enumerate() {
                for kv_head in 0..kv_heads {
                    let head = half * kv_heads + kv_head;
                    let from =
                        &self.qkv.values[token.index * width + (q_heads + head) * dim..][..dim];
                    // SAFETY: slots differ and positions are below `self.positions`, as `new`
                    // checked, so this row belongs to this token alone.
                    let to =
                        unsafe { cache.piece((first_row + kv_head * self.positions) * dim, dim) };
                    write(head, from, to, from.as_ptr().wrapping_add(ahead));
                }
            }
        }
    }
}
