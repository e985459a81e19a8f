//! An index of rows: checked, and rearranged so that the source can be read in order.

use crate::error::{Result, require};

const NONE: u32 = u32::MAX;
/// Up to this many rows for each entry, a table with a cell for each row beats sorting.
const ROWS_PER_ENTRY_FOR_TABLE: usize = 32;

pub(crate) struct RowIndex<'a> {
    entries: &'a [i64],
    rows: usize,
}

/// Links the places in an index that name the same row.
pub(crate) struct Duplicates {
    next: Vec<u32>,
    is_first: Vec<bool>,
}

impl<'a> RowIndex<'a> {
    pub(crate) fn new(entries: &'a [i64], rows: usize) -> Result<Self> {
        require(
            entries.len() < NONE as usize,
            "index",
            "have fewer than 2^32 - 1 entries",
        )?;
        // The sign bit is set by a negative entry and by one past the last row. This form vectorises.
        let last = rows as i64 - 1;
        let signs = entries
            .iter()
            .fold(0, |signs, &row| signs | row | last.wrapping_sub(row));
        require(signs >= 0, "index", "name only rows that exist")?;
        Ok(Self { entries, rows })
    }

    #[inline(always)]
    pub(crate) fn row(&self, place: usize) -> usize {
        self.entries[place] as usize
    }

    /// Every place, ordered by the row that it names. Takes time for each row, named or not.
    pub(crate) fn places_by_row(&self) -> Vec<u32> {
        let mut starts = vec![0_u32; self.rows];
        for &row in self.entries {
            starts[row as usize] += 1;
        }
        let mut total = 0;
        for start in &mut starts {
            (*start, total) = (total, total + *start);
        }
        let mut places = vec![0; self.entries.len()];
        for (place, &row) in (0..).zip(self.entries) {
            places[starts[row as usize] as usize] = place;
            starts[row as usize] += 1;
        }
        places
    }

    pub(crate) fn duplicates(&self) -> Duplicates {
        let len = self.entries.len();
        let mut links = Duplicates {
            next: vec![NONE; len],
            is_first: vec![true; len],
        };
        let mut link = |earlier: u32, later: u32| {
            links.next[earlier as usize] = later;
            links.is_first[later as usize] = false;
        };
        if self.rows / ROWS_PER_ENTRY_FOR_TABLE <= len {
            let mut latest = vec![NONE; self.rows];
            for (place, &row) in (0..).zip(self.entries) {
                match std::mem::replace(&mut latest[row as usize], place) {
                    NONE => {}
                    earlier => link(earlier, place),
                }
            }
        } else {
            let mut sorted: Vec<(i64, u32)> = self.entries.iter().copied().zip(0..).collect();
            sorted.sort_unstable();
            sorted
                .windows(2)
                .filter(|pair| pair[0].0 == pair[1].0)
                .for_each(|pair| link(pair[0].1, pair[1].1));
        }
        links
    }
}

impl Duplicates {
    #[inline(always)]
    pub(crate) fn is_first(&self, place: usize) -> bool {
        self.is_first[place]
    }

    /// The next place that names the same row.
    #[inline(always)]
    pub(crate) fn after(&self, place: usize) -> Option<usize> {
        Some(self.next[place])
            .filter(|&next| next != NONE)
            .map(|next| next as usize)
    }
}
