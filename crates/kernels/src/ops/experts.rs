//! Which rows of a tensor belong to which expert.

use std::ops::Range;

use crate::cpu::ranges;
use crate::error::{Result, require, require_shape};

/// Rows grouped by expert: expert `g` has `count[g]` rows from `start[g]` on.
///
/// Groups come in order and do not overlap. Kernels leave rows outside every group as they are.
#[derive(Clone, Copy, Debug)]
pub struct ExpertRows<'a> {
    count: &'a [i32],
    start: &'a [i32],
}

impl<'a> ExpertRows<'a> {
    /// Both slices have one entry for each expert.
    pub fn new(count: &'a [i32], start: &'a [i32]) -> Self {
        Self { count, start }
    }

    pub(crate) fn experts(&self) -> usize {
        self.count.len()
    }

    /// Checks that the groups lie within `rows` rows, and gives the number of rows in them.
    pub(crate) fn check(&self, rows: usize) -> Result<usize> {
        require_shape("start", self.start, &[self.count.len()])?;
        let (mut end, mut total) = (0, 0);
        for (&count, &start) in self.count.iter().zip(self.start) {
            require(count >= 0, "count", "hold no negative number")?;
            if count > 0 {
                require(
                    i64::from(start) >= end,
                    "start",
                    "put the groups in order, apart",
                )?;
                end = i64::from(start) + i64::from(count);
                total += count as usize;
            }
        }
        require(
            end as usize <= rows,
            "count",
            "end the last group within the rows",
        )?;
        Ok(total)
    }

    /// Each expert with its rows, in pieces of at most `most` rows. No two pieces overlap.
    pub(crate) fn pieces(
        &self,
        most: usize,
    ) -> impl Iterator<Item = (usize, Range<usize>)> + Clone {
        self.count
            .iter()
            .zip(self.start)
            .enumerate()
            .flat_map(move |(expert, (&count, &start))| {
                let start = start as usize;
                ranges(count as usize, most)
                    .map(move |rows| (expert, start + rows.start..start + rows.end))
            })
    }
}
