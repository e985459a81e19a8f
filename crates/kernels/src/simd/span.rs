//! Walks a row a block at a time, so that no kernel has code of its own for the tail.

use bytemuck::{Pod, cast};
use fearless_simd::{Simd, f32x16, i16x32, prelude::*, u16x32};

use super::float::Convert;
use super::memory::{self, Store};
use super::{BLOCK, Block, Element, Float, outline};

/// One block's elements within a row. Only the last is shorter than a block.
#[derive(Clone, Copy)]
pub(crate) struct Span {
    /// Counts blocks.
    pub(crate) index: usize,
    pub(crate) len: usize,
}

/// Runs `$body` for each [`Span`] of `$len` elements. The body is compiled twice, so that in the
/// loop over whole blocks the length is a constant. With `, halves` it is compiled a third time,
/// for a tail of half a block, which repays that in rows as short as a head.
macro_rules! each_span {
    ($span:ident in $len:expr $(, $halves:ident)? => $body:block) => {{
        let len: usize = $len;
        for index in 0..len / $crate::simd::BLOCK {
            let $span = $crate::simd::Span::whole(index);
            $body
        }
        $(if let Some($span) = $crate::simd::Span::$halves(len) {
            $body
        } else)? if let Some($span) = $crate::simd::Span::tail(len) {
            $body
        }
    }};
}
pub(crate) use each_span;

impl Span {
    #[inline(always)]
    pub(crate) fn whole(index: usize) -> Self {
        Self { index, len: BLOCK }
    }

    /// What is left of `len` elements after their whole blocks.
    #[inline(always)]
    pub(crate) fn tail(len: usize) -> Option<Self> {
        Some(Self {
            index: len / BLOCK,
            len: len % BLOCK,
        })
        .filter(|tail| tail.len > 0)
    }

    /// The same, if that is half a block.
    #[inline(always)]
    pub(crate) fn halves(len: usize) -> Option<Self> {
        (len % BLOCK == BLOCK / 2).then_some(Self {
            index: len / BLOCK,
            len: BLOCK / 2,
        })
    }

    #[inline(always)]
    pub(crate) fn start(self) -> usize {
        self.index * BLOCK
    }

    /// The elements, followed by `padding` where the row ends early.
    #[inline(always)]
    pub(crate) fn read<S: Simd, T: Pod>(self, simd: S, row: &[T], padding: T) -> [T; BLOCK] {
        outline! {
            if self.len == BLOCK {
                return row.as_chunks().0[self.index];
            }
            memory::read_padded(simd, &row[self.start()..][..self.len], [padding; BLOCK])
        }
    }

    /// Lanes past the end of the row hold 0.
    #[inline(always)]
    pub(crate) fn load<S: Simd, T: Float>(self, simd: S, row: &[T]) -> Block<S> {
        T::unpack(simd, self.read(simd, row, T::zeroed()))
    }

    /// Like `load`, with the lanes in the elements' order whatever the type.
    #[inline(always)]
    pub(crate) fn load_in_order<S: Simd, E: Element>(self, simd: S, row: &[E]) -> Block<S> {
        E::in_order(simd, self.read(simd, row, E::zeroed()))
    }

    /// Lanes past the end of the row hold minus infinity.
    #[inline(always)]
    pub(crate) fn load_for_max<S: Simd, T: Float>(self, simd: S, row: &[T]) -> Block<S> {
        T::unpack(simd, self.read(simd, row, T::round_from(f32::NEG_INFINITY)))
    }

    /// `f32` values that are to be combined with blocks of `T`.
    #[inline(always)]
    pub(crate) fn load_beside<S: Simd, T: Float>(self, simd: S, row: &[f32]) -> Block<S> {
        T::admit(f32::unpack(simd, self.read(simd, row, 0.0)))
    }

    #[inline(always)]
    pub(crate) fn write<S: Simd, T: Pod>(
        self,
        simd: S,
        row: &mut [T],
        values: [T; BLOCK],
        store: Store,
    ) {
        outline! {
            if self.len == BLOCK {
                store.write_block(simd, row.as_chunks_mut().0, self.index, &values);
            } else {
                store.write(&mut row[self.start()..][..self.len], &values[..self.len]);
            }
        }
    }

    /// Prefetches this span of the row that starts at `row`, which may be any address.
    #[inline(always)]
    pub(crate) fn prefetch<T>(self, row: *const T) {
        memory::prefetch(row.wrapping_add(self.start()), BLOCK * size_of::<T>());
    }

    /// Prefetches what a sequential read will need soon after this span.
    #[inline(always)]
    pub(crate) fn prefetch_ahead<T>(self, row: &[T]) {
        self.prefetch(row.as_ptr().wrapping_byte_add(memory::LOOKAHEAD));
    }
}

/// The largest element of a row that has some; with a NaN among them, any.
#[inline(always)]
pub(crate) fn largest<S: Simd, T: Float>(simd: S, row: &[T]) -> f32 {
    if const { !T::NARROW } {
        let mut max = f32x16::splat(simd, row[0].widen());
        each_span!(span in row.len() => { max = max.max(span.load_for_max(simd, row).fold_max()); });
        return max.reduce_max();
    }
    // Floats without a sign order as signed integers do, and those with one the other way.
    let (mut signed_max, mut unsigned_min) =
        (i16x32::splat(simd, i16::MIN), u16x32::splat(simd, u16::MAX));
    each_span!(span in row.len() => {
        let bits = u16x32::load_array(simd, cast(span.read(simd, row, row[0])));
        signed_max = signed_max.max(bits.bitcast::<i16x32<S>>());
        unsigned_min = unsigned_min.min(bits);
    });
    let bits = u16::try_from(signed_max.reduce_max()).unwrap_or(unsigned_min.reduce_min());
    cast::<u16, T>(bits).widen()
}
