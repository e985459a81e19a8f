//! gather, scatter and index_add: whole rows, moved by an index.

use std::ops::Range;

use bytemuck::Pod;
use fearless_simd::Simd;

use crate::Cpu;
use crate::error::{Result, require, require_shape, row_count};
use crate::isa::vectorized;
use crate::simd::memory::{LOOKAHEAD, Store};
use crate::simd::{Float, each_span};

/// Every task of a scatter reads the whole index, so there are few.
const SCATTER_TASKS_PER_THREAD: usize = 4;

impl Cpu {
    /// `dst[i] = src[index[i]]`, for rows of `width` elements.
    pub fn gather<T: Float>(
        &self,
        src: &[T],
        index: &[i64],
        dst: &mut [T],
        width: usize,
    ) -> Result {
        require_in_range(index, row_count("src", src, width)?)?;
        require_shape("dst", dst, &[index.len(), width])?;
        let store = Store::for_bytes(size_of_val(dst));
        let ahead = rows_ahead::<T>(width);
        let split = self.split(index.len(), width.saturating_mul(2 * size_of::<T>()));
        let tasks = index
            .chunks(split.rows)
            .zip(dst.chunks_mut(split.rows * width));
        self.share(split.threads, tasks, |tasks| {
            for (index, dst) in tasks {
                for (at, to) in dst.chunks_exact_mut(width).enumerate() {
                    let upcoming = index[(at + ahead).min(index.len() - 1)];
                    store.copy(
                        to,
                        row(src, index[at] as usize, width),
                        row(src, upcoming as usize, width).as_ptr(),
                    );
                }
            }
        });
        Ok(())
    }

    /// `dst[index[i]] = src[i]`, for rows of `width` elements. Among duplicates the last wins.
    pub fn scatter<T: Float>(
        &self,
        src: &[T],
        index: &[i64],
        dst: &mut [T],
        width: usize,
    ) -> Result {
        let store = Store::for_bytes(size_of_val(src).min(size_of_val(dst)));
        let ahead = rows_ahead::<T>(width);
        self.by_destination(src, index, dst, width, |moves, dst| {
            keep_last_of_duplicates(moves, dst.len() / width);
            for (at, &Move { from, to }) in moves.iter().enumerate() {
                let upcoming = moves[(at + ahead).min(moves.len() - 1)].from;
                store.copy(
                    &mut dst[to * width..][..width],
                    row(src, from, width),
                    row(src, upcoming, width).as_ptr(),
                );
            }
        })
    }

    /// `dst[index[i]] += src[i]`, for rows of `width` elements. Duplicates are added in the order
    /// of `src`, and each sum is rounded to `T`.
    pub fn index_add<T: Float>(
        &self,
        src: &[T],
        index: &[i64],
        dst: &mut [T],
        width: usize,
    ) -> Result {
        self.by_destination(src, index, dst, width, |moves, dst| {
            vectorized!(self, simd => add_rows(simd, src, moves, dst, width));
        })
    }

    /// Gives each task a range of `dst` and the moves that end there, so that no two race.
    fn by_destination<T: Pod + Send>(
        &self,
        src: &[T],
        index: &[i64],
        dst: &mut [T],
        width: usize,
        apply: impl Fn(&mut Vec<Move>, &mut [T]) + Sync,
    ) -> Result {
        let dst_rows = row_count("dst", dst, width)?;
        require_shape("src", src, &[index.len(), width])?;
        require_in_range(index, dst_rows)?;
        let threads = self.threads_for(2 * size_of_val(src));
        let task_count = if threads == 1 {
            1
        } else {
            threads * SCATTER_TASKS_PER_THREAD
        };
        let task_rows = dst_rows.div_ceil(task_count).max(1);
        self.share(
            threads,
            dst.chunks_mut(task_rows * width).enumerate(),
            |tasks| {
                let mut moves = Vec::new();
                for (task, dst) in tasks {
                    select_moves(index, task * task_rows..(task + 1) * task_rows, &mut moves);
                    apply(&mut moves, dst);
                }
            },
        );
        Ok(())
    }
}

#[derive(Clone, Copy, Default)]
struct Move {
    from: usize,
    to: usize,
}

fn require_in_range(index: &[i64], rows: usize) -> Result {
    // The sign bit is set by a negative index and by one past the last row. This form vectorises.
    let last = rows as i64 - 1;
    let signs = index
        .iter()
        .fold(0, |signs, &row| signs | row | last.wrapping_sub(row));
    require(signs >= 0, "index", "name only rows that exist")
}

#[inline(always)]
fn row<T>(rows: &[T], index: usize, width: usize) -> &[T] {
    &rows[index * width..][..width]
}

fn rows_ahead<T>(width: usize) -> usize {
    LOOKAHEAD
        .div_ceil(width.saturating_mul(size_of::<T>()))
        .min(16)
}

/// The moves into `rows`, in source order, with `to` counted from the start of `rows`.
fn select_moves(index: &[i64], rows: Range<usize>, moves: &mut Vec<Move>) {
    const BATCH: usize = 64;
    moves.clear();
    let mut batch = [Move::default(); BATCH];
    for (number, index) in index.chunks(BATCH).enumerate() {
        // Which rows belong here is unpredictable, so the loop has no branch.
        let mut kept = 0;
        for (at, &row) in index.iter().enumerate() {
            let to = (row as usize).wrapping_sub(rows.start);
            batch[kept % BATCH] = Move {
                from: number * BATCH + at,
                to,
            };
            kept += usize::from(to < rows.len());
        }
        moves.extend_from_slice(&batch[..kept]);
    }
}

fn keep_last_of_duplicates(moves: &mut Vec<Move>, rows: usize) {
    moves.reverse();
    // A few moves into a huge table are not worth a flag for each of its rows.
    if rows / 256 > moves.len() {
        moves.sort_by_key(|a_move| a_move.to);
        moves.dedup_by_key(|a_move| a_move.to);
    } else {
        let mut written = vec![false; rows];
        moves.retain(|a_move| !std::mem::replace(&mut written[a_move.to], true));
        moves.reverse();
    }
}

#[inline(always)]
fn add_rows<S: Simd, T: Float>(simd: S, src: &[T], moves: &[Move], dst: &mut [T], width: usize) {
    let ahead = rows_ahead::<T>(width);
    for (at, &Move { from, to }) in moves.iter().enumerate() {
        let upcoming = moves[(at + ahead).min(moves.len() - 1)];
        let (next_from, next_to) = (
            row(src, upcoming.from, width).as_ptr(),
            row(dst, upcoming.to, width).as_ptr(),
        );
        let (from, to) = (row(src, from, width), &mut dst[to * width..][..width]);
        each_span!(span in width => {
            span.prefetch(next_from);
            span.prefetch(next_to);
            let sum = span.load(simd, to) + span.load(simd, from);
            span.write(to, T::pack(sum), Store::Cached);
        });
    }
}
