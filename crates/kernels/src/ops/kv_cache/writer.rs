//! Walks a batch and its cache in the order that memory serves best.
//!
//! K and V are often a short stretch of each token. A processor's stride prefetcher follows that if
//! each line has a load instruction of its own, so the loops here are unrolled. They use pointers
//! because a spilled register would queue behind the streaming stores.

use std::ops::Range;

use bytemuck::{Pod, cast};
use fearless_simd::{Simd, prelude::*};

use super::KvCache;
use super::encoding::{Encoding, Largest};
use crate::Cpu;
use crate::cpu::{Split, ranges};
use crate::disjoint::Disjoint;
use crate::error::{Result, product, require, require_shape, row_count};
use crate::ops::qkv::{PackedQkv, Run};
use crate::simd::memory::{self, CACHE_LINE, FenceOnDrop, LOOKAHEAD, Store};
use crate::simd::{BLOCK, Span, each_span};

/// Places in the batch that are read in turn.
const LANES: usize = 4;
/// A shorter run of tokens ends before a prefetcher has learnt its stride.
const FEWEST_TOKENS_A_LANE: usize = 8;
/// The elements of a head that a lane takes: two blocks of int8 fill a cache line.
const STRAND: usize = 2 * BLOCK;
const TASKS_PER_THREAD: usize = 4;
/// Heads that end inside a line wait in a buffer for so many tokens, and are then streamed together.
const STAGED_TOKENS: usize = 8;
const HALF: usize = BLOCK / 2;

/// The loop that a shape gets. Each leaves what it cannot do to [`Writer::plainly`].
#[derive(Clone, Copy, PartialEq)]
enum Order {
    Lanes,
    Blocks,
    Halves,
    Plain,
}

/// A checked pairing of a batch with a cache.
pub(super) struct Writer<'a, T, C> {
    qkv: &'a PackedQkv<'a, T>,
    keys_and_values: [Disjoint<'a, C>; 2],
    positions: usize,
    slots: &'a [i32],
    pub(super) split: Split,
    order: Order,
    store: Store,
}

impl<'a, T: Pod, C: Pod> Writer<'a, T, C> {
    pub(super) fn new(cpu: &Cpu, qkv: &'a PackedQkv<T>, cache: &'a mut KvCache<C>) -> Result<Self> {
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
        let (dim, columns) = (qkv.head_dim, 2 * qkv.kv_heads * qkv.head_dim);
        let row_bytes = columns * size_of::<T>();
        let alignment =
            cache.keys.as_ptr().addr() | cache.values.as_ptr().addr() | (dim * size_of::<C>());
        let large =
            Store::for_bytes(qkv.token_count() * columns * size_of::<C>()) == Store::Streaming;
        let whole_lines = large && alignment.is_multiple_of(CACHE_LINE);
        // Streaming parts of lines is slower than reading them first, so only a stage lets those stream.
        let (order, streams) = if whole_lines && dim.is_multiple_of(STRAND) {
            (Order::Lanes, true)
        } else if dim.is_multiple_of(HALF) && dim <= 8 * HALF && !dim.is_multiple_of(STRAND) {
            (Order::Halves, large)
        } else if dim.is_multiple_of(BLOCK) {
            (Order::Blocks, whole_lines)
        } else {
            (Order::Plain, false)
        };
        let mut split = cpu.split(qkv.token_count(), row_bytes + columns * size_of::<C>());
        if order == Order::Lanes {
            // Each task starts its lanes cold, so there are fewer, and none leaves tokens over.
            let each = (split
                .rows
                .max(qkv.token_count() / (split.threads * TASKS_PER_THREAD)))
            .div_ceil(LANES);
            split.rows = LANES * (each | 1);
        }
        if order == Order::Halves {
            split.rows = split.rows.next_multiple_of(STAGED_TOKENS);
        }
        Ok(Self {
            qkv,
            keys_and_values: [Disjoint::new(cache.keys), Disjoint::new(cache.values)],
            positions: cache.positions,
            slots: cache.slots,
            split,
            order,
            store: if streams {
                Store::Streaming
            } else {
                Store::Cached
            },
        })
    }

    /// The elements of a token's K and V heads together.
    fn columns(&self) -> usize {
        2 * self.qkv.kv_heads * self.qkv.head_dim
    }

    /// How many elements ahead an unrolled loop prefetches, if it reads `each` a turn and cannot leave
    /// that to the processor.
    fn ahead(&self, each: usize) -> Option<usize> {
        let tokens = (2 * LOOKAHEAD).div_ceil(each * size_of::<T>());
        (!memory::follows_long_strides()).then(|| tokens * self.qkv.width())
    }

    /// The same for a loop that reads whole tokens in order, and always prefetches.
    #[inline(always)]
    fn ahead_in_order(&self) -> usize {
        LOOKAHEAD.div_ceil(self.columns() * size_of::<T>()) * self.qkv.width()
    }

    /// No two tasks may share a token.
    #[inline(always)]
    pub(super) fn write<S: Simd, E: Encoding<S, T, Stored = C>>(
        &self,
        simd: S,
        tasks: &mut dyn Iterator<Item = Range<usize>>,
        encoding: &E,
    ) {
        let half_row = self.columns() / 2;
        let mut factors = Vec::with_capacity(self.columns() / BLOCK);
        for block in 0..self.columns() / BLOCK {
            factors.push(encoding.factors(match self.order {
                Order::Halves => [block * HALF, half_row + block * HALF],
                _ => [block * BLOCK, block * BLOCK + HALF],
            }));
        }

        let mut stage = vec![
            C::zeroed();
            if self.order == Order::Halves {
                2 * STAGED_TOKENS * self.qkv.head_dim
            } else {
                0
            }
        ];
        for mut tokens in tasks {
            while let Some(run) = self.qkv.take_run(&mut tokens) {
                let (mut done, mut largest) = (0, Largest::splat(simd, 0));
                if self.order == Order::Lanes && run.len >= LANES * FEWEST_TOKENS_A_LANE {
                    done = self.in_lanes::<S, E>(&run, &factors, &mut largest);
                }
                match self.order {
                    Order::Lanes | Order::Blocks => {
                        self.in_blocks::<S, E>(&run, done, &factors, &mut largest)
                    }
                    Order::Halves => {
                        self.in_halves::<S, E>(&run, &mut stage, &factors, &mut largest)
                    }
                    Order::Plain => {}
                }
                if self.order == Order::Plain || !encoding.covers(largest) {
                    // What was streamed must land before it is written again.
                    drop(FenceOnDrop);
                    self.plainly(simd, &run, encoding);
                }
            }
        }
    }

    /// Stores all but a run's last few tokens, and counts them.
    ///
    /// Read in order, a token leads the stream prefetcher on into the next one's Q heads. So each
    /// lane keeps to one strand, in another part of the run than its neighbours.
    #[inline(always)]
    fn in_lanes<S: Simd, E: Encoding<S, T, Stored = C>>(
        &self,
        run: &Run,
        factors: &[E::Factors],
        largest: &mut Largest<S>,
    ) -> usize {
        let (simd, dim, width) = (largest.simd, self.qkv.head_dim, self.qkv.width());
        let (factors, ahead) = (factors.as_chunks::<2>().0, self.ahead(LANES * STRAND));
        // An odd number keeps the lanes out of each other's sets of the cache.
        let each = (run.len / LANES - 1) | 1;
        for strands in ranges(factors.len(), LANES) {
            // There are two strands or four, and each takes as many turns to see all four parts.
            for turn in 0..strands.len() {
                let mut lanes: [_; LANES] = std::array::from_fn(|lane| {
                    let (strand, token) = (
                        strands.start + lane % strands.len(),
                        (lane + turn) % LANES * each,
                    );
                    let column = strand * STRAND;
                    let from =
                        self.source(run, token)[column..][..(each - 1) * width + STRAND].as_ptr();
                    // SAFETY: the lanes have different tokens, all of them this task's.
                    let to = unsafe { self.target(run, token..token + each, column / dim) };
                    (from, to[column % dim..].as_mut_ptr(), &factors[strand])
                });
                for _ in 0..each {
                    if let Some(ahead) = ahead {
                        for (from, ..) in lanes {
                            memory::prefetch(from.wrapping_add(ahead), STRAND * size_of::<T>());
                        }
                    }
                    macro_rules! store {
                        ($($lane:literal $block:literal),*) => {$(
                            let (from, to, factors) = &mut lanes[$lane];

                            // SAFETY: both were cut to `each` tokens, and heads are whole lines.
                            unsafe {
                                let values = from.cast::<[T; BLOCK]>().add($block).read();
                                memory::stream_aligned(simd, to.add($block * BLOCK), &E::quickly(values, &factors[$block], largest));
                            }
                        )*};
                    }
                    store!(0 0, 0 1, 1 0, 1 1, 2 0, 2 1, 3 0, 3 1);
                    for (from, to, _) in &mut lanes {
                        (*from, *to) = (from.wrapping_add(width), to.wrapping_add(dim));
                    }
                }
            }
        }
        LANES * each
    }

    /// Stores a run's tokens from `first` on, in order.
    #[inline(always)]
    fn in_blocks<S: Simd, E: Encoding<S, T, Stored = C>>(
        &self,
        run: &Run,
        first: usize,
        factors: &[E::Factors],
        largest: &mut Largest<S>,
    ) {
        let (simd, dim, store) = (largest.simd, self.qkv.head_dim, self.store);
        let ahead = self.ahead_in_order();
        for token in first..run.len {
            let mut blocks = self
                .source(run, token)
                .as_chunks::<BLOCK>()
                .0
                .iter()
                .zip(factors);
            for cache in &self.keys_and_values {
                for head in 0..self.qkv.kv_heads {
                    // SAFETY: as in `target`, and the token is this task's.
                    let to = unsafe {
                        cache.piece(self.offset(run, token) + head * self.positions * dim, dim)
                    };
                    self.prefetch_after(to);
                    for (to, (values, factors)) in to.as_chunks_mut().0.iter_mut().zip(&mut blocks)
                    {
                        Span::whole(0).prefetch(values.as_ptr().wrapping_add(ahead));
                        store.write_block(
                            simd,
                            std::slice::from_mut(to),
                            0,
                            &E::quickly(*values, factors, largest),
                        );
                    }
                }
            }
        }
    }

    /// For heads of up to eight half blocks: each half of a K head makes a block with one of V.
    #[inline(always)]
    fn in_halves<S: Simd, E: Encoding<S, T, Stored = C>>(
        &self,
        run: &Run,
        stage: &mut [C],
        factors: &[E::Factors],
        largest: &mut Largest<S>,
    ) {
        let PackedQkv {
            kv_heads,
            head_dim: dim,
            ..
        } = *self.qkv;
        let (width, to_values) = (self.qkv.width(), kv_heads * dim);
        let ahead = self.ahead(2 * dim);
        let (staged_keys, staged_values) = stage.split_at_mut(STAGED_TOKENS * dim);
        assert_eq!(staged_keys.len(), staged_values.len());
        for (head, factors) in factors.chunks_exact(dim / HALF).enumerate() {
            let mut from = self.source(run, 0)[head * dim..]
                [..(run.len - 1) * width + to_values + dim]
                .as_ptr();
            for tokens in ranges(run.len, STAGED_TOKENS) {
                let (mut keys, mut values) = (staged_keys.as_mut_ptr(), staged_values.as_mut_ptr());
                for _ in tokens.clone() {
                    if let Some(ahead) = ahead {
                        for start in [ahead, ahead + to_values] {
                            memory::prefetch(from.wrapping_add(start), dim * size_of::<T>());
                        }
                    }
                    macro_rules! store {
                        ($($half:literal)*) => {$(
                            if let Some(factors) = factors.get($half) {
                                // SAFETY: `from` was cut to the run, and the stage holds these tokens.
                                unsafe {
                                    let halves = [from, from.add(to_values)].map(|head| head.cast::<[T; HALF]>().add($half).read());
                                    let [key, value]: [[C; HALF]; 2] = cast(E::quickly(cast(halves), factors, largest));
                                    keys.cast::<[C; HALF]>().add($half).write(key);
                                    values.cast::<[C; HALF]>().add($half).write(value);
                                }
                            }
                        )*};
                    }
                    store!(0 1 2 3 4 5 6 7);
                    (from, keys, values) = (
                        from.wrapping_add(width),
                        keys.wrapping_add(dim),
                        values.wrapping_add(dim),
                    );
                }
                for (head, staged) in [(head, &*staged_keys), (kv_heads + head, &*staged_values)] {
                    // SAFETY: the tokens are this task's.
                    let to = unsafe { self.target(run, tokens.clone(), head) };
                    let is_full = tokens.len() == STAGED_TOKENS;
                    let store = if is_full { self.store } else { Store::Cached };
                    store.write(to, &staged[..to.len()]);
                }
            }
        }
    }

    /// For any shape and any values.
    #[inline(always)]
    fn plainly<S: Simd, E: Encoding<S, T, Stored = C>>(&self, simd: S, run: &Run, encoding: &E) {
        let dim = self.qkv.head_dim;
        let ahead = self.ahead_in_order();
        for token in 0..run.len {
            let heads = self.source(run, token)[..self.columns()].chunks_exact(dim);
            for (head, from) in heads.enumerate() {
                // SAFETY: the token is this task's.
                let to = unsafe { self.target(run, token..token + 1, head) };
                self.prefetch_after(to);
                each_span!(span in dim => {
                    span.prefetch(from.as_ptr().wrapping_add(ahead));
                    let column = head * dim + span.start();
                    let stored = E::exactly(span.read(simd, from, T::zeroed()), &encoding.factors([column, column + HALF]));
                    span.write(simd, to, stored, Store::Cached);
                });
            }
        }
    }

    /// An ordinary store reads its line first, so this asks for a later token's.
    #[inline(always)]
    fn prefetch_after(&self, head: &[C]) {
        if self.store == Store::Cached {
            memory::prefetch(
                head.as_ptr().wrapping_add(LANES * head.len()),
                size_of_val(head),
            );
        }
    }

    /// The batch from a token's first K head on.
    #[inline(always)]
    fn source(&self, run: &Run, token: usize) -> &[T] {
        &self.qkv.values
            [(run.first.index + token) * self.qkv.width() + self.qkv.q_heads * self.qkv.head_dim..]
    }

    /// Of a token's first head in the keys or the values.
    #[inline(always)]
    fn offset(&self, run: &Run, token: usize) -> usize {
        let first_head = self.slots[run.first.sequence] as usize * self.qkv.kv_heads;
        (first_head * self.positions + run.first.position + token) * self.qkv.head_dim
    }

    /// # Safety
    /// Nothing else may be writing this head of these tokens.
    #[inline(always)]
    #[expect(
        clippy::mut_from_ref,
        reason = "the caller vouches that the rows are exclusive"
    )]
    unsafe fn target(&self, run: &Run, tokens: Range<usize>, head: usize) -> &mut [C] {
        let (kv_heads, dim) = (self.qkv.kv_heads, self.qkv.head_dim);
        let of_values = usize::from(head >= kv_heads);
        let start =
            self.offset(run, tokens.start) + (head - of_values * kv_heads) * self.positions * dim;
        // SAFETY: slots differ and positions are within the cache, as `Writer::new` checked, so
        // this part of it belongs to these tokens alone.
        unsafe { self.keys_and_values[of_values].piece(start, tokens.len() * dim) }
    }
}
