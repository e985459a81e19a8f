//! gather, scatter and index_add: whole rows, moved by an index.
//!
//! Reads in order are a quarter faster than reads of shuffled rows, while streamed writes do not
//! mind the order. So all three go through the source from start to end where they can.

use fearless_simd::Simd;

use super::row_index::RowIndex;
use crate::Cpu;
use crate::cpu::ranges;
use crate::disjoint::Disjoint;
use crate::error::{Result, require_shape, row_count};
use crate::isa::vectorized;
use crate::simd::memory::{LOOKAHEAD, Store};
use crate::simd::{Float, each_span};

/// For shorter rows, ordering a gather by source costs more than it saves.
const ORDER_FROM_ROW_BYTES: usize = 1024;

impl Cpu {
    /// `dst[i] = src[index[i]]`, for rows of `width` elements.
    #[inline(never)]
    pub fn gather<T: Float>(
        &self,
        src: &[T],
        index: &[i64],
        dst: &mut [T],
        width: usize,
    ) -> Result {
        let (src_rows, len) = (row_count("src", src, width)?, index.len());
        require_shape("dst", dst, &[len, width])?;
        let index = RowIndex::new(index, src_rows)?;
        let store = Store::for_bytes(size_of_val(dst));
        let reads_most_rows = src_rows <= len.saturating_mul(2);
        let order = (store == Store::Streaming
            && reads_most_rows
            && width >= ORDER_FROM_ROW_BYTES / size_of::<T>())
        .then(|| index.places_by_row());
        let place = |step: usize| order.as_ref().map_or(step, |order| order[step] as usize);
        let dst = Disjoint::new(dst);
        self.each_row::<T>(len, width, |step, upcoming| {
            // SAFETY: each step has a place, and so a row, of its own.
            let to = unsafe { dst.piece(place(step) * width, width) };
            let source = |step| row(src, index.row(place(step)), width);
            store.copy(to, source(step), source(upcoming).as_ptr());
        });
        Ok(())
    }

    /// `dst[index[i]] = src[i]`, for rows of `width` elements. Among duplicates the last wins.
    #[inline(never)]
    pub fn scatter<T: Float>(
        &self,
        src: &[T],
        index: &[i64],
        dst: &mut [T],
        width: usize,
    ) -> Result {
        let (len, index) = (index.len(), destinations(src, index, dst, width)?);
        let store = Store::for_bytes(size_of_val(src).min(size_of_val(dst)));
        let (duplicates, dst) = (index.duplicates(), Disjoint::new(dst));
        self.each_row::<T>(len, width, |place, upcoming| {
            if duplicates.after(place).is_none() {
                // SAFETY: only the last place that names a row writes it.
                let to = unsafe { dst.piece(index.row(place) * width, width) };
                store.copy(
                    to,
                    row(src, place, width),
                    row(src, upcoming, width).as_ptr(),
                );
            }
        });
        Ok(())
    }

    /// `dst[index[i]] += src[i]`, for rows of `width` elements. Duplicates are added in the order
    /// of `src`, and each sum is rounded to `T`.
    #[inline(never)]
    pub fn index_add<T: Float>(
        &self,
        src: &[T],
        index: &[i64],
        dst: &mut [T],
        width: usize,
    ) -> Result {
        let (len, index) = (index.len(), destinations(src, index, dst, width)?);
        let (duplicates, dst) = (index.duplicates(), Disjoint::new(dst));
        // Memory serves two rows at once faster than one, so each step takes one from each half.
        let half = len.div_ceil(2);
        let row_bytes = width.saturating_mul(size_of::<T>());
        let (ahead, split) = (
            rows_ahead(row_bytes),
            self.split(half, row_bytes.saturating_mul(4)),
        );
        let addition = |first: usize, place: usize| {
            let later = (first + ahead).min(len - 1);
            Addition {
                from: row(src, place, width),
                // SAFETY: the first place that names a row does all the additions to it, one by one.
                to: unsafe { dst.piece(index.row(first) * width, width) },
                upcoming: [
                    row(src, duplicates.after(place).unwrap_or(later), width).as_ptr(),
                    dst.address(index.row(later) * width),
                ],
            }
        };
        self.share(split.threads, ranges(half, split.rows), |tasks| {
            vectorized!(self, simd => for step in tasks.flatten() {
                let mut places = [step, half + step].map(|first| Some(first).filter(|&first| first < len && duplicates.is_first(first)));
                while let [Some(one), Some(other)] = places {
                    add_rows(simd, [addition(step, one), addition(half + step, other)]);
                    places = [duplicates.after(one), duplicates.after(other)];
                }
                let (first, mut rest) = if places[0].is_some() { (step, places[0]) } else { (half + step, places[1]) };
                while let Some(place) = rest {
                    add_rows(simd, [addition(first, place)]);
                    rest = duplicates.after(place);
                }
            });
        });
        Ok(())
    }

    /// Calls `work` with each of `0..len` and with a later one, whose row is worth prefetching.
    fn each_row<T>(&self, len: usize, width: usize, work: impl Fn(usize, usize) + Sync) {
        let row_bytes = width.saturating_mul(size_of::<T>());
        let ahead = rows_ahead(row_bytes);
        let split = self.split(len, row_bytes.saturating_mul(2));
        self.share(split.threads, ranges(len, split.rows), |tasks| {
            tasks
                .flatten()
                .for_each(|at| work(at, (at + ahead).min(len - 1)));
        });
    }
}

fn rows_ahead(row_bytes: usize) -> usize {
    LOOKAHEAD.div_ceil(row_bytes).min(16)
}

fn destinations<'a, T>(
    src: &[T],
    index: &'a [i64],
    dst: &[T],
    width: usize,
) -> Result<RowIndex<'a>> {
    let rows = row_count("dst", dst, width)?;
    require_shape("src", src, &[index.len(), width])?;
    RowIndex::new(index, rows)
}

#[inline(always)]
fn row<T>(rows: &[T], index: usize, width: usize) -> &[T] {
    &rows[index * width..][..width]
}

struct Addition<'a, T> {
    from: &'a [T],
    to: &'a mut [T],
    /// Rows to prefetch meanwhile.
    upcoming: [*const T; 2],
}

#[inline(always)]
fn add_rows<S: Simd, T: Float, const N: usize>(simd: S, mut additions: [Addition<T>; N]) {
    let width = additions[0].from.len();
    assert!(
        additions
            .iter()
            .all(|it| it.from.len() == width && it.to.len() == width)
    );
    each_span!(span in width => {
        for Addition { from, to, upcoming } in &mut additions {
            span.prefetch(upcoming[0]);
            span.prefetch(upcoming[1]);
            let sum = span.load(simd, to) + span.load(simd, from);
            span.write(simd, to, T::pack(sum), Store::Cached);
        }
    });
}
