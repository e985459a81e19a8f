//! Equal blocks in huge pages. They are reused, since fresh pages cost more than the read itself.

use std::ops::{Index, IndexMut};

use crate::host::system::Anonymous;
use crate::records::Address;

/// Memory is taken and given back in chunks of at most this size.
const CHUNK_BYTES: usize = 64 << 20;

#[derive(Clone, Copy, Default)]
pub(super) struct Block {
    pub(super) address: Address,
    pub(super) piece: Option<u32>,
    pub(super) is_being_read: bool,
    /// The workers that are multiplying it.
    pub(super) users: u16,
}

impl Block {
    pub(super) fn is_busy(&self) -> bool {
        self.is_being_read || self.users > 0
    }
}

struct Chunk {
    _memory: Anonymous,
    blocks: Vec<Block>,
}

pub(super) struct Arena {
    block_bytes: usize,
    /// In blocks, as is `len`.
    pub(super) capacity: usize,
    len: usize,
    blocks_a_chunk: usize,
    chunks: Vec<Option<Chunk>>,
    free: Vec<u32>,
}

impl Arena {
    pub(super) fn new(block_bytes: usize) -> Self {
        Self {
            block_bytes,
            capacity: 0,
            len: 0,
            blocks_a_chunk: CHUNK_BYTES / block_bytes,
            chunks: Vec::new(),
            free: Vec::new(),
        }
    }

    pub(super) fn bytes(&self) -> u64 {
        (self.len * self.block_bytes) as u64
    }

    pub(super) fn take(&mut self) -> Option<u32> {
        if self.free.is_empty() {
            self.grow();
        }
        self.free.pop()
    }

    /// Call after each change to a block that may leave nobody with a claim on it.
    pub(super) fn free_if_unclaimed(&mut self, number: u32) {
        if self[number].piece.is_none() && !self[number].is_busy() {
            self.free.push(number);
        }
    }

    /// The pieces of the blocks that nobody is reading or multiplying.
    pub(super) fn idle_pieces(&self) -> impl Iterator<Item = u32> {
        let blocks = self.chunks.iter().flatten().flat_map(|it| &it.blocks);
        blocks.filter_map(|block| block.piece.filter(|_| !block.is_busy()))
    }

    fn grow(&mut self) -> Option<()> {
        let room = self.capacity.checked_sub(self.len).filter(|&it| it > 0)?;
        let count = room.min(self.blocks_a_chunk);
        let Some(memory) = Anonymous::new(count * self.block_bytes) else {
            self.capacity = self.len;
            return None;
        };
        let block = |index| Block {
            address: memory.address + index * self.block_bytes,
            ..Block::default()
        };
        let blocks = (0..count).map(block).collect();
        let place = self.chunks.iter().position(Option::is_none);
        let place = place.unwrap_or(self.chunks.len());
        self.chunks
            .resize_with(self.chunks.len().max(place + 1), || None);
        self.chunks[place] = Some(Chunk {
            _memory: memory,
            blocks,
        });
        let first = (place * self.blocks_a_chunk) as u32;
        self.free.extend((first..first + count as u32).rev());
        self.len += count;
        Some(())
    }

    /// Gives memory past the capacity back to the system, and returns the pieces that were in it.
    pub(super) fn shrink(&mut self) -> Vec<u32> {
        let mut lost = Vec::new();
        if self.len <= self.capacity {
            return lost;
        }
        let is_idle = |chunk: &mut Chunk| !chunk.blocks.iter().any(Block::is_busy);
        for place in self.chunks.iter_mut().rev() {
            if self.len > self.capacity
                && let Some(chunk) = place.take_if(is_idle)
            {
                self.len -= chunk.blocks.len();
                lost.extend(chunk.blocks.iter().filter_map(|block| block.piece));
            }
        }
        self.free
            .retain(|&number| self.chunks[number as usize / self.blocks_a_chunk].is_some());
        lost
    }
}

impl Index<u32> for Arena {
    type Output = Block;

    fn index(&self, number: u32) -> &Block {
        let chunk = self.chunks[number as usize / self.blocks_a_chunk].as_ref();
        &chunk.expect("a block in use keeps its chunk").blocks
            [number as usize % self.blocks_a_chunk]
    }
}

impl IndexMut<u32> for Arena {
    fn index_mut(&mut self, number: u32) -> &mut Block {
        let chunk = self.chunks[number as usize / self.blocks_a_chunk].as_mut();
        &mut chunk.expect("a block in use keeps its chunk").blocks
            [number as usize % self.blocks_a_chunk]
    }
}
