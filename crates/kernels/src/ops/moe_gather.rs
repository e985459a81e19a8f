//! Adds the experts' rows back into their tokens.

use std::ops::Range;

use fearless_simd::Simd;

use super::row_index::RowIndex;
use crate::Cpu;
use crate::cpu::ranges;
use crate::disjoint::Disjoint;
use crate::error::{Result, require_shape, row_count};
use crate::isa::vectorized;
use crate::simd::memory::{LOOKAHEAD, Store};
use crate::simd::{BLOCK, Float, each_span};

struct Gathering<'a, T> {
    src: &'a [T],
    weights: &'a [f32],
    index: &'a RowIndex<'a>,
    /// The rows of each token that has any.
    groups: Vec<&'a [u32]>,
    dst: Disjoint<'a, T>,
    width: usize,
}

impl Cpu {
    /// `dst[tokens[i]] += src[i] * weights[i]`, for rows of `width` elements. Each token's sum is
    /// rounded once.
    #[inline(never)]
    pub fn moe_gather<T: Float>(
        &self,
        src: &[T],
        tokens: &[i32],
        weights: &[f32],
        dst: &mut [T],
        width: usize,
    ) -> Result {
        let rows = row_count("dst", dst, width)?;
        require_shape("src", src, &[tokens.len(), width])?;
        require_shape("weights", weights, &[tokens.len()])?;
        let entries: Vec<i64> = tokens.iter().map(|&token| token.into()).collect();
        let index = RowIndex::new(&entries, rows)?;
        let places = index.places_by_row();
        let groups: Vec<_> = places
            .chunk_by(|&a, &b| tokens[a as usize] == tokens[b as usize])
            .collect();
        let count = groups.len();
        let split = self.split(count, 2 * size_of_val(src) / count.max(1));
        let job = Gathering {
            src,
            weights,
            index: &index,
            groups,
            dst: Disjoint::new(dst),
            width,
        };
        self.share(split.threads, ranges(count, split.rows), |tasks| {
            vectorized!(self, simd => add_groups(simd, tasks, &job));
        });
        Ok(())
    }
}

#[inline(always)]
fn add_groups<S: Simd, T: Float>(
    simd: S,
    tasks: &mut dyn Iterator<Item = Range<usize>>,
    job: &Gathering<T>,
) {
    let width = job.width;
    let row = |place: u32| &job.src[place as usize * width..][..width];
    let start = |group: &[u32]| job.index.row(group[0] as usize) * width;
    let ahead = (LOOKAHEAD / 2 / size_of::<T>()).min(width);
    let mut terms = Vec::new();
    for number in tasks.flatten() {
        let (group, next) = (
            job.groups[number],
            job.groups[(number + 1).min(job.groups.len() - 1)],
        );
        terms.clear();
        // Near its end, a row's prefetching moves on to a row of the next token.
        terms.extend(
            group
                .iter()
                .zip(next.iter().cycle())
                .map(|(&place, &later)| {
                    let upcoming = [row(place).as_ptr(), row(later).as_ptr().wrapping_sub(width)];
                    // Rounding would carry a long NaN payload into the sign.
                    let weight =
                        Some(job.weights[place as usize]).filter(|weight| !weight.is_nan());
                    (row(place), weight.unwrap_or(f32::NAN), upcoming)
                }),
        );
        // SAFETY: each group has a token of its own.
        let to = unsafe { job.dst.piece(start(group), width) };
        let upcoming = [
            to.as_ptr(),
            job.dst.address(start(next)).wrapping_sub(width),
        ];
        each_span!(span in width => {
            let near_end = usize::from(span.start() + ahead + BLOCK / 2 > width);
            span.prefetch(upcoming[near_end].wrapping_add(ahead));
            let mut sum = span.load(simd, to);
            for (row, weight, upcoming) in &terms {
                span.prefetch(upcoming[near_end].wrapping_add(ahead));
                sum = span.load(simd, row).mul_add(sum.all(*weight), sum);
            }
            span.write(simd, to, T::pack(sum), Store::Cached);
        });
    }
}
