//! Finds the best of one row.
//!
//! One pass notes the lane-wise maxima of each short segment. A value that k of those reach is a
//! floor under the answer, so only the few segments that reach it are read again.

use std::hint::{black_box, select_unpredictable};

use bytemuck::{cast, cast_ref};
use fearless_simd::{Simd, i32x8, prelude::*};

use super::bits::{Bits, SEGMENT, WORD, packed};
use crate::simd::memory::{self, CACHE_LINE, LOOKAHEAD};

/// A larger sample gives a tighter floor, and takes longer to select from.
const SAMPLE_PER_RESULT: usize = 4;
/// Up to this many candidates are sorted by counting, which has no branch to mispredict.
const FEW: usize = 32;
/// So many places are taken from a mask whether it has them or not, which spares a branch.
const SURE: usize = 3;
const STREAMS: usize = 4;
/// In a shorter row, a stream would end before a prefetcher has caught up with it.
const LONG_ROW_BYTES: usize = 16 << 10;
/// About as many bytes as a core can have on their way from memory.
const BURST: usize = 16 * CACHE_LINE;

/// Scratch space that is kept from row to row.
pub(in crate::ops) struct Search<S: Simd, B: Bits> {
    simd: S,
    k: usize,
    /// The pattern of infinity. Every larger magnitude is NaN.
    infinity: i32,
    /// A row's last segment if that is short, filled up with minus infinity.
    tail: [B; SEGMENT],
    maxima: Vec<B::Lanes<S>>,
    sample: Vec<B::Lanes<S>>,
    last_floor: i32,
    segments: Vec<u32>,
    candidates: Vec<u32>,
    /// Values with their places, packed so that the better is the smaller.
    ranks: Vec<i64>,
    best: Vec<u32>,
}

impl<S: Simd, B: Bits> Search<S, B> {
    #[inline(always)]
    pub(in crate::ops) fn new(simd: S, width: usize, k: usize, infinity: i32) -> Self {
        let segments = width.div_ceil(SEGMENT);
        let sample = (k * SAMPLE_PER_RESULT)
            .div_ceil(B::LANES)
            .min(segments)
            .next_multiple_of(2);
        let lowest = B::splat(simd, !B::MAX);
        Self {
            simd,
            k,
            infinity,
            tail: [B::truncate(infinity | !B::MAX); SEGMENT],
            maxima: vec![lowest; segments.next_multiple_of(sample)],
            sample: vec![lowest; sample],
            last_floor: 0,
            segments: (0..segments as u32).collect(),

            candidates: vec![0; 2 * SEGMENT],
            ranks: Vec::new(),
            best: vec![0; k.max(FEW)],
        }
    }

    /// The places of the best, in order. `row` must have the width that was given.
    #[inline(always)]
    pub(in crate::ops) fn best(&mut self, row: &[B]) -> &[u32] {
        let (whole, rest) = row.as_chunks::<SEGMENT>();
        let mut highest = B::splat(self.simd, 0);
        // Memory serves several streams faster than one, and by itself faster than on request.
        let is_long = size_of_val(row) >= LONG_ROW_BYTES;
        let each = if is_long { whole.len() / STREAMS } else { 0 };
        let maxima = &mut self.maxima[..whole.len()];
        for at in 0..each {
            macro_rules! scan {
                ($($stream:literal)*) => {$(
                    maxima[$stream * each + at] = B::scan::<S>(&whole[$stream * each + at], &mut highest);
                )*};
            }
            scan!(0 1 2 3);
        }
        for (segment, maxima) in whole.iter().zip(maxima).skip(STREAMS * each) {
            memory::prefetch(
                segment.as_ptr().wrapping_byte_add(LOOKAHEAD),
                size_of_val(segment),
            );
            *maxima = B::scan::<S>(segment, &mut highest);
        }
        if !rest.is_empty() {
            memory::prefetch(
                rest.as_ptr().wrapping_byte_add(LOOKAHEAD),
                size_of_val(rest),
            );
            self.tail[..rest.len()].copy_from_slice(rest);
            self.maxima[whole.len()] = B::scan::<S>(&self.tail, &mut highest);
        }
        // The next row's streams are begun meanwhile, or memory would idle during the selection.
        let mut upcoming = row.as_ptr_range().end;
        let mut fetch = |bytes| {
            if is_long {
                for stream in 0..STREAMS {
                    memory::prefetch(
                        upcoming.wrapping_add(stream * each * SEGMENT),
                        bytes / STREAMS,
                    );
                }
                upcoming = upcoming.wrapping_byte_add(bytes / STREAMS);
            }
        };
        fetch(BURST);
        let floor = match B::any_beyond::<S>(highest, self.infinity | !B::MAX) {
            true => !B::MAX,
            false => self.floor(),
        };

        let segments = self.segments.as_mut_slice();
        let mut reaching = segments.len();
        // Otherwise nearly all do.
        if reaching > self.k {
            reaching = 0;
            for (segment, &maxima) in self.maxima[..segments.len()].iter().enumerate() {
                segments[reaching] = segment as u32;
                reaching += usize::from(B::any_reach::<S>(maxima, floor));
            }
        }
        fetch(BURST);
        let mut count = 0;
        for &segment in &segments[..reaching] {
            fetch(STREAMS * CACHE_LINE);
            let [low, high]: &[[B; WORD]; 2] =
                cast_ref(whole.get(segment as usize).unwrap_or(&self.tail));
            let first = segment * SEGMENT as u32;
            if self.candidates.len() < count + SEGMENT + SURE {
                self.candidates.resize(2 * self.candidates.len(), 0);
            }
            let candidates = self.candidates.as_mut_slice();
            count += list(
                B::reaching(self.simd, low, floor),
                first,
                &mut candidates[count..],
            );
            count += list(
                B::reaching(self.simd, high, floor),
                first + WORD as u32,
                &mut candidates[count..],
            );
        }
        fetch(BURST);
        let is_packable = size_of::<B>() == 2 && row.len() < 1 << 16 && floor > !self.infinity;
        match count.div_ceil(8) {
            1 if is_packable => self.sort_packed::<1>(row, count),
            2 | 3 if is_packable => self.sort_packed::<3>(row, count),
            4 if is_packable => self.sort_packed::<4>(row, count),
            _ => self.sort(row, count),
        }
        &self.best[..self.k]
    }

    /// A key that at least `k` elements reach, and every element that may equal the k-th.
    #[inline(always)]
    fn floor(&mut self) -> i32 {
        let (k, sample) = (self.k, self.sample.as_mut_slice());
        if self.segments.len().min(sample.len()) * B::LANES < k {
            return !B::MAX;
        }
        let group = self.maxima.len() / sample.len();
        let (mut least, mut most) = (B::splat(self.simd, B::MAX), B::splat(self.simd, !B::MAX));
        let mut start = 0;
        for keys in &mut *sample {
            *keys = self.maxima[start];
            for &next in &self.maxima[start + 1..start + group] {
                *keys = B::larger::<S>(*keys, next);
            }
            (least, most, start) = (
                B::smaller::<S>(least, *keys),
                B::larger::<S>(most, *keys),
                start + group,
            );
        }
        // Bisects until not many more than k reach `low`. Fewer than k exceed `high`. Rows tend to
        // be alike, so the last one's floor is tried first.
        let (mut low, mut high) = (B::smallest::<S>(least), B::largest::<S>(most));
        let mut middle = self
            .last_floor
            .saturating_sub(1)
            .min(high.saturating_sub(1))
            .max(low);
        while low < high {
            let above = B::count_above::<S>(sample, middle);
            low = select_unpredictable(above >= k, middle + 1, low);
            high = select_unpredictable(above >= k, high, middle);
            if (k..=k + k / 4).contains(&above) {
                break;
            }
            middle = ((i64::from(low) + i64::from(high)) >> 1) as i32;
        }
        self.last_floor = low;
        // Every NaN equals the others, as do the two zeros.
        low.min(self.infinity) - i32::from(low == 0)
    }

    /// For up to `8 * N` candidates of 16 bits at 16-bit places, each of which fits a lane with its
    /// place. Every loop has a fixed length.
    #[inline(always)]
    fn sort_packed<const N: usize>(&mut self, row: &[B], count: usize) {
        let simd = self.simd;
        let places: &[[u32; 8]; N] = self
            .candidates
            .as_chunks()
            .0
            .first_chunk()
            .expect("a segment is longer");
        let (mut lanes, last) = ([i32x8::splat(simd, 0); N], row.len() - 1);
        for vector in 0..N {
            let (lanes, places) = (&mut lanes[vector], &places[vector]);
            let values = std::array::from_fn(|lane| row[last.min(places[lane] as usize)].into());
            let values = i32x8::load_array(simd, values);
            let numbers = i32x8::load_array(simd, [0, 1, 2, 3, 4, 5, 6, 7]) + 8 * vector as i32;
            let packed = packed(
                values,
                i32x8::load_array(simd, cast(*places)),
                self.infinity,
            );
            *lanes = numbers
                .simd_lt(count as i32)
                .select(packed, i32x8::splat(simd, i32::MIN));
        }
        let (mut packed, mut ranks) = ([[0; 8]; N], [i32x8::splat(simd, 0); N]);
        for (packed, lanes) in packed.iter_mut().zip(lanes) {
            *packed = lanes.to_array();
        }
        // From memory, one load fills a vector with an element.
        for &other in black_box(&packed).as_flattened() {
            for (ranks, lanes) in ranks.iter_mut().zip(&lanes) {
                *ranks -= lanes.simd_lt(other).to_vector();
            }
        }
        for (packed, ranks) in packed.iter_mut().zip(ranks) {
            *packed = ranks.to_array();
        }
        // Lanes past the last candidate all rank just behind it.
        let best = &mut self.best[..FEW];
        for (&rank, &place) in black_box(&packed)
            .as_flattened()
            .iter()
            .zip(places.as_flattened())
        {
            best[rank as usize % FEW] = place;
        }
    }

    #[inline(always)]
    fn sort(&mut self, row: &[B], count: usize) {
        let real = self.candidates[..count]
            .iter()
            .filter_map(|&place| Some((*row.get(place as usize)?, place)));
        self.ranks.clear();
        self.ranks.extend(real.map(|(value, place)| {
            i64::from(!order(value, self.infinity)) << 32 | i64::from(place)
        }));
        let (k, count) = (self.k, self.ranks.len());
        if count > FEW {
            self.ranks.select_nth_unstable(k - 1);
            self.ranks[..k].sort_unstable();
            for (best, &rank) in self.best.iter_mut().zip(&self.ranks[..k]) {
                *best = rank as u32;
            }
            return;
        }
        let mut all = [i64::MAX; FEW];
        all[..count].copy_from_slice(&self.ranks);
        for &rank in &all[..count] {
            self.best[all
                .iter()
                .map(|&other| usize::from(other < rank))
                .sum::<usize>()] = rank as u32;
        }
    }
}

/// Writes the places of a mask's bits, and counts them. A few elements after them are spoilt.
#[inline(always)]
fn list(mut mask: u64, first: u32, places: &mut [u32]) -> usize {
    let count = mask.count_ones() as usize;
    let mut take = |place: &mut u32| {
        *place = first.wrapping_add(mask.trailing_zeros());
        mask &= mask.wrapping_sub(1);
    };
    places[..SURE].iter_mut().for_each(&mut take);
    if count > SURE {
        places[SURE..count].iter_mut().for_each(take);
    }
    count
}

/// An integer that orders as the value does, with the zeros equal and every NaN the largest.
#[inline(always)]
fn order<B: Bits>(value: B, infinity: i32) -> i32 {
    let magnitude = value.into() & B::MAX;
    let signed = select_unpredictable(value.into() < 0, -magnitude, magnitude);
    select_unpredictable(magnitude > infinity, infinity + 1, signed)
}
