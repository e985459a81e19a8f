//! Finds the best of sixteen short rows of a 16-bit type at once.
//!
//! In a short row, choosing takes longer than reading. Here each row has a lane of its own for all of
//! it: finding a floor among 64 partial maxima, visiting what reaches that floor, and ranking those.

use std::hint::black_box;

use bytemuck::cast;
use fearless_simd::{Simd, f32x16, i8x32, i16x16, i32x8, i32x16, prelude::*, u16x16, u32x16};

use super::bits::{WORD, packed};
use crate::simd::memory::{self, CACHE_LINE};
use crate::simd::outline::is_scalar;
use crate::simd::sorting::{best_of_eight, merge};

pub(super) const ROWS: usize = 16;
const MOST_RESULTS: usize = 16;
/// Beyond this, it is cheaper to note which parts of a row need no second look.
const WIDEST: usize = 4096;
/// A row with more candidates in one summary, which takes many equal values, is left unsettled.
const MOST_TURNS: usize = 32;
const CANDIDATES: usize = MOST_TURNS * WIDEST / (BITS * BITS);
const VECTORS: usize = WORD / 16;
/// The elements that one mask covers, and the masks that one summary does.
const BITS: usize = 32;

pub(super) fn suits<B>(width: usize, k: usize) -> bool {
    size_of::<B>() == 2 && (WORD..=WIDEST).contains(&width) && k <= MOST_RESULTS
}

pub(super) struct Batch<S: Simd> {
    simd: S,
    width: usize,
    k: usize,
    /// The pattern of infinity. Every larger magnitude is NaN.
    infinity: i16,
    /// The elements of a row's last word that are also in the one before.
    overlap: i16,
    /// That word's masks of all other elements.
    new_in_last: [i32; 2],
    /// By vector of a word, and then by row.
    maxima: [[i16x16<S>; ROWS]; VECTORS],
    /// What reaches the floor, as [`reaching`] gives it: by half word, and then by row.
    masks: Vec<[i32; ROWS]>,
    /// Candidates with their places, for the first eight rows and for the others.
    keys: Vec<[i32x8<S>; CANDIDATES]>,
}

impl<S: Simd> Batch<S> {
    #[inline(always)]
    pub(super) fn new(simd: S, width: usize, k: usize, infinity: i16) -> Self {
        let overlap = (width.next_multiple_of(WORD) - width) as i16;
        let places = std::array::from_fn(|place| place as i16);
        Self {
            simd,
            width,
            k,
            infinity,
            overlap,
            new_in_last: reaching::<S, false>(simd, &places, overlap),
            maxima: [[i16x16::splat(simd, 0); ROWS]; VECTORS],
            masks: vec![[0; ROWS]; 2 * width.div_ceil(WORD)],
            keys: vec![[i32x8::splat(simd, 0); CANDIDATES]; 2],
        }
    }

    /// Takes [`ROWS`] rows. Gives a bit for each whose results are still to be written.
    #[inline(always)]
    pub(super) fn choose(&mut self, rows: &[i16], values: &mut [i16], indices: &mut [i64]) -> u32 {
        // Without vectors, networks lose to a search.
        if const { is_scalar::<S>() } {
            return (1 << ROWS) - 1;
        }
        let mut upcoming = Upcoming::after(rows);
        let mut unsettled = 0;
        for (at, row) in (0..ROWS).zip(rows.chunks_exact(self.width)) {
            unsettled |= u32::from(!self.scan(row, at, &mut upcoming)) << at;
        }
        let floors = self.floors(&mut upcoming);
        for (at, row) in (0..ROWS).zip(rows.chunks_exact(self.width)) {
            let results = at * self.k;
            memory::prefetch(
                indices.as_ptr().wrapping_add(results),
                size_of::<[i64; MOST_RESULTS]>(),
            );
            memory::prefetch(values.as_ptr().wrapping_add(results), 1);
            match floors[at] {
                floor @ ..0 => self.mark::<true>(row, at, floor, &mut upcoming),
                floor => self.mark::<false>(row, at, floor, &mut upcoming),
            }
        }
        let (count, crowded) = self.collect(rows, &mut upcoming);
        let (ranked, all_plain) = self.rank(count, &mut upcoming);
        let outputs = values
            .chunks_exact_mut(self.k)
            .zip(indices.chunks_exact_mut(self.k));
        for ((at, row), (values, indices)) in
            (0..ROWS).zip(rows.chunks_exact(self.width)).zip(outputs)
        {
            upcoming.fetch_share();
            for ((value, index), ranked) in values.iter_mut().zip(&mut *indices).zip(&ranked) {
                (*value, *index) = ((ranked[at] >> 16) as i16, (ranked[at] as u16).into());
            }
            if !all_plain {
                for (value, &index) in values.iter_mut().zip(&*indices) {
                    *value = row[index as usize];
                }
            }
        }
        unsettled | crowded
    }

    /// Notes the largest key at each place of a word. False if the row has a NaN with a sign.
    #[inline(always)]
    fn scan(&mut self, row: &[i16], at: usize, upcoming: &mut Upcoming) -> bool {
        let (simd, lowest) = (self.simd, self.infinity | i16::MIN);
        let (words, last) = words_of(row);
        let mut most = [i16x16::splat(simd, 0); VECTORS];
        let mut least = [u16x16::splat(simd, 0); VECTORS];
        let mut highest = u16x16::splat(simd, 0);
        for vector in 0..VECTORS {
            let places = i16x16::from_fn(simd, |lane| (16 * vector + lane) as i16);
            let values = i16x16::load_array(simd, last.as_chunks().0[vector]);
            most[vector] = places
                .simd_lt(self.overlap)
                .select(i16x16::splat(simd, lowest), values);
            least[vector] = most[vector].bitcast();
            highest = highest.max(least[vector]);
        }
        for word in words {
            upcoming.fetch(CACHE_LINE / 2);
            for vector in 0..VECTORS {
                let values = i16x16::load_array(simd, word.as_chunks().0[vector]);
                most[vector] = most[vector].max(values);
                least[vector] = least[vector].min(values.bitcast::<u16x16<S>>());
                highest = highest.max(values.bitcast::<u16x16<S>>());
            }
        }
        for vector in 0..VECTORS {
            let of_signed = least[vector].bitcast::<i16x16<S>>() ^ i16::MAX;
            self.maxima[vector][at] = most[vector].simd_lt(0).select(of_signed, most[vector]);
        }
        !highest.simd_gt(lowest as u16).any_true()
    }

    /// For each row, a key that at least `k` elements reach, and every element that may equal the k-th.
    #[inline(always)]
    fn floors(&mut self, upcoming: &mut Upcoming) -> [i16; ROWS] {
        for by_row in &mut self.maxima {
            // Four rounds of this transpose them.
            for _ in 0..4 {
                let old = *by_row;
                for at in 0..ROWS / 2 {
                    (by_row[2 * at], by_row[2 * at + 1]) = old[at].interleave(old[at + ROWS / 2]);
                }
            }
        }
        let lowest = i16x16::splat(self.simd, i16::MIN);
        let mut best = [lowest; MOST_RESULTS];
        for &keys in self.maxima.as_flattened().as_chunks().0 {
            upcoming.fetch_share();
            best = merge(best, best_of_eight(keys, lowest));
        }
        // Every NaN equals the others, as do the two zeros.
        let floors = best[self.k - 1].min(self.infinity).max(i16::MIN + 1);
        (floors + floors.simd_eq(0).to_vector()).to_array()
    }

    #[inline(always)]
    fn mark<const SIGNED: bool>(
        &mut self,
        row: &[i16],
        at: usize,
        floor: i16,
        upcoming: &mut Upcoming,
    ) {
        let (words, last) = words_of(row);
        let masks = self.masks.as_chunks_mut().0;
        for (word, [first, second]) in words.iter().zip(&mut *masks) {
            upcoming.fetch(CACHE_LINE / 2);
            [first[at], second[at]] = reaching::<S, SIGNED>(self.simd, word, floor);
        }
        let in_last = reaching::<S, SIGNED>(self.simd, last, floor);
        for half in 0..2 {
            masks[words.len()][half][at] = in_last[half] & self.new_in_last[half];
        }
    }

    /// Takes the next marked element of every row in each turn, and counts the turns. With that
    /// comes a bit for each row that had more than there is room for.
    #[inline(always)]
    fn collect(&mut self, rows: &[i16], upcoming: &mut Upcoming) -> (usize, u32) {
        let (simd, zero) = (self.simd, i32x16::splat(self.simd, 0));
        let lanes = i32x16::from_fn(simd, |lane| lane as i32);
        let last_word = ((self.masks.len() - 2) * BITS) as i32;
        let (mut count, mut crowded) = (0, 0);
        for (number, masks) in self.masks.chunks(BITS).enumerate() {
            // A bit for each mask that is not empty.
            let mut summary = zero;
            for &mask in masks.iter().rev() {
                summary =
                    summary + summary + 1 + i32x16::load_array(simd, mask).simd_eq(0).to_vector();
            }
            let (mut mask, mut start) = (zero, zero);
            let end = count + MOST_TURNS;
            while (mask | summary).simd_eq(0).any_false() && count < end {
                upcoming.fetch_share();
                let (is_spent, next) = (mask.simd_eq(0), lowest_bit(summary));
                let fresh = summary.simd_eq(0).select(
                    zero,
                    gather(masks.as_flattened(), next * ROWS as i32 + lanes),
                );
                mask = is_spent.select(fresh, mask);
                start = is_spent.select((next + (number * BITS) as i32) * BITS as i32, start);
                summary &= summary + is_spent.to_vector();

                let bit = lowest_bit(mask);
                let places = start + ((bit & 1) << 4) + (bit >> 1);
                let places =
                    places - (start.simd_ge(last_word).to_vector() & i32::from(self.overlap));
                let values = gather(rows, lanes * self.width as i32 + places);
                let keys = packed(values, places, self.infinity.into());
                let keys = mask.simd_eq(0).select(i32x16::splat(simd, i32::MIN), keys);
                (self.keys[0][count], self.keys[1][count]) = keys.split();
                mask &= mask - 1;
                count += 1;
            }
            crowded |= (mask | summary).simd_ne(0).to_bitmask() as u32;
        }
        (count, crowded)
    }

    /// The values and places of the best, by rank and then by row. The places are within a row even if
    /// it is crowded. With them comes whether the values are right: keys lose the bits of zeros and NaN.
    #[inline(always)]
    fn rank(
        &mut self,
        count: usize,
        upcoming: &mut Upcoming,
    ) -> ([[i32; ROWS]; MOST_RESULTS], bool) {
        let lowest = i32x8::splat(self.simd, i32::MIN);
        let (mut ranked, mut unknown) = ([[[0; 8]; 2]; MOST_RESULTS], lowest.simd_eq(0));
        for (half, keys) in self.keys.iter_mut().enumerate() {
            let keys = &mut keys[..count.next_multiple_of(8)];
            keys[count..].fill(lowest);
            let mut best = [lowest; MOST_RESULTS];
            for &keys in keys.as_chunks().0 {
                upcoming.fetch_share();
                best = merge(best, best_of_eight(keys, lowest));
            }
            for (ranked, best) in ranked[..self.k].iter_mut().zip(best) {
                let magnitudes = (best >> 16).abs();
                unknown |= magnitudes.simd_eq(0) | magnitudes.simd_gt(i32::from(self.infinity));
                let places = (!best & 0xffff).min(self.width as i32 - 1);
                ranked[half] = ((best & i32::MIN) | magnitudes << 16 | places).to_array();
            }
        }
        (cast(ranked), unknown.all_false())
    }
}

/// The next batch, which every stage fetches a part of, so that memory never idles.
struct Upcoming {
    next: *const u8,
    end: *const u8,
    bytes: usize,
}

impl Upcoming {
    #[inline(always)]
    fn after(rows: &[i16]) -> Self {
        let (next, bytes) = (rows.as_ptr_range().end.cast::<u8>(), size_of_val(rows));
        Self {
            next,
            end: next.wrapping_add(bytes),
            bytes,
        }
    }

    #[inline(always)]
    fn fetch(&mut self, bytes: usize) {
        memory::prefetch(self.next, bytes);
        self.next = self.next.wrapping_add(bytes);
    }

    /// The passes over the rows fetch half, and some fifty steps of choosing share the rest.
    #[inline(always)]
    fn fetch_share(&mut self) {
        if self.next < self.end {
            self.fetch((self.bytes / 2 / 50).next_multiple_of(CACHE_LINE));
        }
    }
}

/// All words but the last, and the one that ends with the row.
#[inline(always)]
fn words_of(row: &[i16]) -> (&[[i16; WORD]], &[i16; WORD]) {
    let last = row.last_chunk().expect("a row has a word");
    (row[..row.len() - 1].as_chunks().0, last)
}

/// A bit for each value whose key is at least `floor`, which is negative if `SIGNED`. A mask takes its
/// two vectors' lanes in turn, which needs no shuffle.
#[inline(always)]
fn reaching<S: Simd, const SIGNED: bool>(simd: S, word: &[i16; WORD], floor: i16) -> [i32; 2] {
    // Against a floor without a sign, the order among those with one is no matter, and the other way round.
    let flip = if SIGNED { i16::MAX } else { 0 };
    let mut masks = [0; 2];
    for (mask, [even, odd]) in masks.iter_mut().zip(cast::<_, [[[i16; 16]; 2]; 2]>(*word)) {
        let even = (i16x16::load_array(simd, even) ^ flip)
            .simd_gt(floor - 1)
            .to_vector();
        let odd = (i16x16::load_array(simd, odd) ^ flip)
            .simd_gt(floor - 1)
            .to_vector();
        let both = (even & 0xff) | (odd & !0xff);
        *mask = both.bitcast::<i8x32<S>>().simd_lt(0).to_bitmask() as i32;
    }
    masks
}

/// Its number, read off the exponent that it has as a float. Any for a lane of 0.
#[inline(always)]
fn lowest_bit<S: Simd>(bits: i32x16<S>) -> i32x16<S> {
    let float: f32x16<S> = (bits & -bits).to_float();
    ((float.bitcast::<i32x16<S>>() >> 23) + 1) & (BITS as i32 - 1)
}

/// A place outside `table` gives its last element.
#[inline(always)]
fn gather<S: Simd, T: Copy + Into<i32>>(table: &[T], places: i32x16<S>) -> i32x16<S> {
    let last = table.len().checked_sub(1).expect("a batch is not empty");
    let within = places.bitcast::<u32x16<S>>().min(last as u32).to_array();
    // From memory, a lane takes one instruction fewer than from a register.
    let within = black_box(&within);
    i32x16::from_fn(places.simd, |lane| {
        // SAFETY: no place is beyond the last.
        unsafe { *table.get_unchecked(within[lane] as usize) }.into()
    })
}
