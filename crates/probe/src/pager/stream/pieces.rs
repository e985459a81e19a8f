//! Where the pieces of an expert tensor lie in its file. A piece is the rows that one block holds.

use std::ops::Range;

use super::blocks::Slice;

#[derive(Clone, Copy)]
pub(in crate::pager) struct Pieces {
    pub(super) file: usize,
    pub(super) offset: usize,
    pub(super) slice: Slice,
    pub(super) rows_a_piece: usize,
    pub(super) alignment: usize,
    /// The pieces of all tensors are numbered together.
    pub(super) first: u32,
}

impl Pieces {
    pub(in crate::pager) fn of_expert(&self, expert: u32) -> Range<u32> {
        let first = self.first + expert * self.each();
        first..first + self.each()
    }

    pub(in crate::pager) fn slice(&self) -> Slice {
        self.slice
    }

    fn each(&self) -> u32 {
        self.slice.rows.div_ceil(self.rows_a_piece) as u32
    }

    pub(super) fn expert(&self, piece: u32) -> u32 {
        (piece - self.first) / self.each()
    }

    /// Within its expert.
    pub(super) fn rows(&self, piece: u32) -> Range<usize> {
        let first = ((piece - self.first) % self.each()) as usize * self.rows_a_piece;
        first..self.slice.rows.min(first + self.rows_a_piece)
    }

    pub(super) fn bytes(&self, piece: u32) -> Range<usize> {
        let (rows, before) = (self.rows(piece), self.expert(piece) as usize);
        let offset = |row| self.offset + (before * self.slice.rows + row) * self.slice.row_bytes;
        offset(rows.start)..offset(rows.end)
    }

    /// The bytes of the file that its block holds.
    pub(super) fn aligned_bytes(&self, piece: u32) -> Range<usize> {
        let bytes = self.bytes(piece);
        bytes.start - bytes.start % self.alignment..bytes.end.next_multiple_of(self.alignment)
    }
}
