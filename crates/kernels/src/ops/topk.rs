//! The k largest of each row.
//!
//! One pass notes the lane-wise maxima of each short segment. A value that k of those reach is a
//! floor under the answer, so only the few segments that reach it are read again.

use fearless_simd::{Simd, f32x16, i32x16, prelude::*};

use crate::Cpu;
use crate::error::{Result, require, require_shape, row_count};
use crate::isa::vectorized;
use crate::simd::memory::{self, CACHE_LINE, LOOKAHEAD};
use crate::simd::{BLOCK, Block, Float, each_span};

const SEGMENT: usize = 4 * BLOCK;
const LANES: usize = 16;
/// A larger sample gives a tighter floor, and takes longer to select from.
const SAMPLE_PER_RESULT: usize = 4;
/// Selecting one result takes about as long as reading this many bytes.
const BYTES_PER_RESULT: usize = 512;
/// Up to this many candidates are sorted by counting, which has no branch to mispredict.
const FEW: usize = 32;
/// About as many bytes as a core can have on their way from memory.
const BURST: usize = 16 * CACHE_LINE;

impl Cpu {
    /// The `k` largest of each row of `width` elements, and their places in the row.
    ///
    /// They come in descending order, the lowest index first among equals. NaN is the largest.
    #[inline(never)]
    pub fn topk<T: Float>(
        &self,
        src: &[T],
        values: &mut [T],
        indices: &mut [i64],
        width: usize,
        k: usize,
    ) -> Result {
        let rows = row_count("src", src, width)?;
        require(
            (1..=width).contains(&k),
            "k",
            "be between 1 and the row's width",
        )?;
        require(u32::try_from(width).is_ok(), "width", "be under 2^32")?;
        require_shape("values", values, &[rows, k])?;
        require_shape("indices", indices, &[rows, k])?;
        let split = self.split(rows, width * size_of::<T>() + k * BYTES_PER_RESULT);
        let outputs = values
            .chunks_mut(split.rows * k)
            .zip(indices.chunks_mut(split.rows * k));
        self.share(split.threads, src.chunks(split.rows * width).zip(outputs), |tasks| {
            vectorized!(self, simd => {
                let mut search = Search::new(simd, k);
                for (src, (values, indices)) in tasks {
                    let outputs = values.chunks_exact_mut(k).zip(indices.chunks_exact_mut(k));
                    for (row, (values, indices)) in src.chunks_exact(width).zip(outputs) {
                        for ((value, index), rank) in values.iter_mut().zip(indices).zip(search.best(row)) {
                            (*value, *index) = (row[rank.place()], rank.place() as i64);
                        }
                    }
                }
            });
        });
        Ok(())
    }
}

/// A value and its place, packed so that the better candidate is the smaller integer.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Rank(i64);

impl Rank {
    const WORST: Self = Self(i64::MAX);

    #[inline(always)]
    fn new(value: f32, place: usize) -> Self {
        // Adding zero makes the two zeros equal.
        let order = if value.is_nan() {
            i32::MAX
        } else {
            flip((value + 0.0).to_bits() as i32)
        };
        Self(i64::from(!order) << 32 | place as i64)
    }

    #[inline(always)]
    fn place(self) -> usize {
        self.0 as u32 as usize
    }
}

/// Turns a float's bits into an integer that orders as the float does, and back.
#[inline(always)]
fn flip(bits: i32) -> i32 {
    bits ^ (bits >> 31 & i32::MAX)
}

/// Scratch space that is kept from row to row.
struct Search<S: Simd> {
    simd: S,
    k: usize,
    segment_maxima: Vec<f32x16<S>>,
    sample: Vec<i32x16<S>>,
    segments: Vec<usize>,
    candidates: Vec<Rank>,
}

impl<S: Simd> Search<S> {
    fn new(simd: S, k: usize) -> Self {
        Self {
            simd,
            k,
            segment_maxima: Vec::new(),
            sample: Vec::new(),
            segments: Vec::new(),
            candidates: Vec::new(),
        }
    }

    #[inline(always)]
    fn best<T: Float>(&mut self, row: &[T]) -> &[Rank] {
        let may_hold_nan = self.note_maxima(row);
        // The next row is fetched meanwhile, or memory would idle during the selection.
        let mut upcoming = row.as_ptr_range().end.wrapping_byte_add(LOOKAHEAD);
        let mut fetch = |bytes| {
            memory::prefetch(upcoming, bytes);
            upcoming = upcoming.wrapping_byte_add(bytes);
        };
        fetch(BURST);
        let floor = if may_hold_nan {
            f32::NEG_INFINITY
        } else {
            self.floor()
        };

        self.segments.resize(self.segment_maxima.len(), 0);
        let mut reaching = 0;
        let segments = self.segments.as_mut_slice();
        for (segment, maxima) in self.segment_maxima.iter().enumerate() {
            fetch(CACHE_LINE / 2);
            segments[reaching] = segment;
            reaching += usize::from(maxima.simd_lt(floor).any_false());
        }

        self.candidates.clear();
        for &segment in &self.segments[..reaching] {
            fetch(SEGMENT * size_of::<T>());
            let start = segment * SEGMENT;
            let values = &row[start..row.len().min(start + SEGMENT)];
            let mut masks = [0_u32; SEGMENT / BLOCK];
            each_span!(span in values.len() => {
                let Block(low, high) = span.load_for_max(self.simd, values);
                let below = low.simd_lt(floor).to_bitmask() | high.simd_lt(floor).to_bitmask() << LANES;
                masks[span.index] = !below as u32;
            });
            let mut lanes = masks
                .iter()
                .rev()
                .fold(0, |lanes, &mask| lanes << BLOCK | u128::from(mask));
            while lanes != 0 {
                let lane = lanes.trailing_zeros() as usize;
                lanes &= lanes - 1;
                let place = lane / BLOCK * BLOCK + T::element_of(lane % BLOCK);
                if let Some(value) = values.get(place) {
                    self.candidates
                        .push(Rank::new(value.widen(), start + place));
                }
            }
        }

        fetch(BURST);
        self.sort_best();
        &self.candidates[..self.k]
    }

    #[inline(always)]
    fn sort_best(&mut self) {
        let count = self.candidates.len();
        if count > FEW {
            self.candidates.select_nth_unstable(self.k - 1);
            return self.candidates[..self.k].sort_unstable();
        }
        let mut all = [Rank::WORST; FEW];
        all[..count].copy_from_slice(&self.candidates);
        for &rank in &all[..count] {
            self.candidates[all
                .iter()
                .map(|other| usize::from(other.0 < rank.0))
                .sum::<usize>()] = rank;
        }
    }

    /// Fills `segment_maxima`, and says whether a NaN may have spoilt them.
    #[inline(always)]
    fn note_maxima<T: Float>(&mut self, row: &[T]) -> bool {
        let lowest = f32x16::splat(self.simd, f32::NEG_INFINITY);
        self.segment_maxima
            .resize(row.len().div_ceil(SEGMENT), lowest);
        // A sum keeps any NaN, which a maximum need not.
        let mut sum = f32x16::splat(self.simd, 0.0);
        let (whole, rest) = row.as_chunks::<SEGMENT>();
        for (segment, maxima) in whole.iter().zip(&mut self.segment_maxima) {
            *maxima = scan(segment, lowest, &mut sum);
        }
        if !rest.is_empty() {
            self.segment_maxima[whole.len()] = scan(rest, lowest, &mut sum);
        }
        sum.is_nan().any_true()
    }

    /// A value that at least `k` elements reach.
    #[inline(always)]
    fn floor(&mut self) -> f32 {
        let segments = self.segment_maxima.len();
        let group = (segments / (self.k * SAMPLE_PER_RESULT).div_ceil(LANES)).max(1);
        self.sample.clear();
        for group in self.segment_maxima.chunks(group) {
            let mut maxima = group[0];
            for &next in &group[1..] {
                maxima = maxima.max(next);
            }
            let bits: i32x16<S> = maxima.bitcast();
            self.sample.push(bits ^ (bits >> 31 & i32::MAX));
        }
        if self.sample.len() * LANES < self.k {
            return f32::NEG_INFINITY;
        }
        let (mut least, mut most) = (self.sample[0], self.sample[0]);
        for &orders in &self.sample {
            (least, most) = (least.min(orders), most.max(orders));
        }
        // Bisects until not many more than k reach `low`. Fewer than k exceed `high`.
        let (mut low, mut high) = (least.reduce_min(), most.reduce_max());
        while low < high {
            let middle = ((i64::from(low) + i64::from(high)) >> 1) as i32;
            let mut counts = i32x16::splat(self.simd, 0);
            for &orders in &self.sample {
                counts -= orders.simd_gt(middle).to_vector();
            }
            let above = counts.reduce_sum() as usize;
            let reached = above >= self.k;
            low = std::hint::select_unpredictable(reached, middle + 1, low);
            high = std::hint::select_unpredictable(reached, high, middle);
            if (self.k..=self.k + self.k / 4).contains(&above) {
                break;
            }
        }
        f32::from_bits(flip(low) as u32)
    }
}

#[inline(always)]
fn scan<S: Simd, T: Float>(segment: &[T], mut maxima: f32x16<S>, sum: &mut f32x16<S>) -> f32x16<S> {
    each_span!(span in segment.len() => {
        span.prefetch_ahead(segment);
        let block = span.load_for_max(maxima.simd, segment);
        maxima = maxima.max(block.fold_max());
        *sum += block.fold_sum();
    });
    maxima
}
