//! Which pieces are in the arena, and which are to be read next.
//!
//! Any piece that is not being read or multiplied may be dropped at any time. One that is missing
//! when its turn comes is read then, so the policy and the guesses affect only the speed.

use std::collections::VecDeque;
use std::fs::File;
use std::ops::Range;
use std::os::fd::AsRawFd;
use std::{io, mem, ptr};

use super::arena::Arena;
use super::blocks::{Blocks, Slice};
use super::direct;
use super::lull::Lull;
use super::pieces::Pieces;
use super::queue::{DEPTH, Ended, Read};
use crate::host::system;
use crate::records::Address;

/// Neighbouring pieces are read together, up to this size.
const READ_BYTES: usize = 2 << 20;
/// With more under way, a full queue in the kernel would hold a worker up.
const BYTES_UNDER_WAY: usize = 32 << 20;

/// A file's number, if the failure is a file's.
pub(in crate::pager) type Failure = (Option<usize>, io::Error);

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Presence {
    Here,
    Coming,
    Absent,
}

/// Consecutive pieces of one tensor, in one read.
struct Chain {
    tensor: Pieces,
    pieces: Range<u32>,
    blocks: Vec<u32>,
    bytes: Range<usize>,
}

pub(in crate::pager) struct Store {
    blocks: Blocks,
    arena: Arena,
    files: Vec<Option<File>>,
    tensors: Vec<Pieces>,
    block_of: Vec<Option<u32>>,
    /// In the order of their use. Those before `next_certain` have been asked for.
    certain: Vec<u32>,
    next_certain: usize,
    guessed: VecDeque<u32>,
    /// The certain pieces that have had their turn. They make way if not all fit.
    spent: VecDeque<u32>,
    /// Read without the policy's knowledge, and so dropped at the next demand.
    rescued: Vec<u32>,
    chains: [Option<Chain>; DEPTH],
    reads_under_way: usize,
    bytes_under_way: usize,
    /// Whether the guesses are as good as certain, as those of a long prompt are.
    guesses_are_sure: bool,
    lull: Lull,
    pub(in crate::pager) read_bytes: u64,
    pub(in crate::pager) failure: Option<Failure>,
    /// Whether a worker is waiting in the kernel, which must then be left to collect the reads.
    pub(super) has_collector: bool,
    pub(super) sleepers: usize,
    pub(super) collected_ns: u64,
}

impl Store {
    pub(super) fn new(blocks: Blocks) -> Self {
        Self {
            blocks,
            arena: Arena::new(blocks.bytes),
            files: Vec::new(),
            tensors: Vec::new(),
            block_of: Vec::new(),
            certain: Vec::new(),
            next_certain: 0,
            guessed: VecDeque::new(),
            spent: VecDeque::new(),
            rescued: Vec::new(),
            chains: [const { None }; DEPTH],
            reads_under_way: 0,
            bytes_under_way: 0,
            guesses_are_sure: false,
            lull: Lull::default(),
            read_bytes: 0,
            failure: None,
            has_collector: false,
            sleepers: 0,
            collected_ns: 0,
        }
    }

    pub(in crate::pager) fn block_bytes(&self) -> usize {
        self.blocks.bytes
    }

    pub(in crate::pager) fn held_bytes(&self) -> u64 {
        self.arena.bytes()
    }

    /// Whether memory that should have been given back was busy.
    pub(in crate::pager) fn is_over(&self) -> bool {
        self.held_bytes() > (self.arena.capacity * self.block_bytes()) as u64
    }

    pub(in crate::pager) fn has_file(&self, number: usize) -> bool {
        self.files.get(number).is_some_and(Option::is_some)
    }

    pub(in crate::pager) fn add_file(&mut self, number: usize, file: &File) -> io::Result<()> {
        self.files
            .resize_with(self.files.len().max(number + 1), || None);
        self.files[number] = Some(direct::reopen(file, self.blocks.alignment)?);
        Ok(())
    }

    pub(in crate::pager) fn add_tensor(
        &mut self,
        (file, offset): (usize, usize),
        slice: Slice,
        experts: u32,
    ) -> Option<Pieces> {
        let tensor = Pieces {
            file,
            offset,
            slice,
            rows_a_piece: self.blocks.rows_of(slice)?,
            alignment: self.blocks.alignment,
            first: self.block_of.len() as u32,
        };
        // The blocks were sized for another model, such as one that this drafts for.
        if tensor.of_expert(0).len() * self.block_bytes()
            > 2 * (slice.rows * slice.row_bytes + self.blocks.alignment)
        {
            return None;
        }
        self.block_of
            .resize(tensor.of_expert(experts).start as usize, None);
        self.tensors.push(tensor);
        Some(tensor)
    }

    pub(in crate::pager) fn set_capacity(&mut self, bytes: u64) {
        self.arena.capacity = (bytes as usize / self.block_bytes()).max(1);
        for piece in self.arena.shrink() {
            self.block_of[piece as usize] = None;
            self.next_certain = 0;
        }
    }

    /// These pieces come before any guess, and in place of those demanded before.
    pub(in crate::pager) fn demand(&mut self, pieces: impl Iterator<Item = u32>) {
        let rescued = mem::take(&mut self.rescued);
        self.release(rescued);
        (self.certain, self.next_certain) = (pieces.collect(), 0);
        self.spent.clear();
        self.lull.end(system::now_ns());
    }

    pub(in crate::pager) fn guess(&mut self, pieces: impl Iterator<Item = u32>, are_sure: bool) {
        (self.guessed, self.guesses_are_sure) = (pieces.collect(), are_sure);
    }

    pub(in crate::pager) fn release(&mut self, pieces: impl IntoIterator<Item = u32>) {
        for piece in pieces {
            if let Some(block) = self.block_of[piece as usize].take() {
                self.arena[block].piece = None;
                self.arena.free_if_unclaimed(block);
            }
        }
    }

    /// The bytes of a file that are in the arena.
    pub(in crate::pager) fn held_of(&self, file: usize) -> Vec<Range<usize>> {
        let held = self.arena.idle_pieces();
        let held = held.map(|piece| (piece, self.tensor_of(piece)));
        held.filter(|(_, tensor)| tensor.file == file)
            .map(|(piece, tensor)| tensor.bytes(piece))
            .collect()
    }

    pub(in crate::pager) fn has(&self, piece: u32) -> bool {
        self.presence(piece) != Presence::Absent
    }

    pub(super) fn presence(&self, piece: u32) -> Presence {
        match self.block_of[piece as usize] {
            Some(block) if self.arena[block].is_being_read => Presence::Coming,
            Some(_) => Presence::Here,
            None => Presence::Absent,
        }
    }

    pub(super) fn is_reading(&self) -> bool {
        self.reads_under_way > 0
    }

    pub(super) fn has_sure_guesses(&self) -> bool {
        self.guesses_are_sure && !self.guessed.is_empty()
    }

    pub(super) fn has_unasked(&self) -> bool {
        self.next_certain < self.certain.len() || !self.guessed.is_empty()
    }

    /// Keeps a piece that is here in its place, and gives its block and its first row's address.
    pub(super) fn borrow(&mut self, tensor: &Pieces, piece: u32, is_last: bool) -> (u32, Address) {
        let block = self.block_of[piece as usize].expect("the piece is here");
        self.arena[block].users += 1;
        self.spent.extend(is_last.then_some(piece));
        let lead = tensor.bytes(piece).start % tensor.alignment;
        (block, self.arena[block].address + lead)
    }

    pub(super) fn give_back(&mut self, block: u32) {
        self.arena[block].users -= 1;
        self.arena.free_if_unclaimed(block);
    }

    fn tensor_of(&self, piece: u32) -> Pieces {
        self.tensors[self.tensors.partition_point(|it| it.first <= piece) - 1]
    }

    /// Claims blocks for the reads that should start now.
    pub(super) fn next_reads(&mut self) -> Vec<Read> {
        let mut reads = Vec::new();
        while let Some(&piece) = self.certain.get(self.next_certain) {
            if !self.ask(piece, BYTES_UNDER_WAY, true, &mut reads) {
                return reads;
            }
            self.next_certain += 1;
        }
        // Behind certain reads a guess would hold them up, on a disk that answers in batches.
        let window = match self.guesses_are_sure {
            true => BYTES_UNDER_WAY,
            false if self.is_reading() || self.guessed.is_empty() => 0,
            false => (self.lull.bytes_left(system::now_ns())).clamp(1, BYTES_UNDER_WAY),
        };
        while let Some(&piece) = self.guessed.front()
            && self.ask(piece, window, false, &mut reads)
        {
            self.guessed.pop_front();
        }
        reads
    }

    /// For a piece whose turn has come while nothing is under way.
    pub(super) fn rescue(&mut self, piece: u32) -> Vec<Read> {
        let mut reads = Vec::new();
        if !self.ask(piece, BYTES_UNDER_WAY, true, &mut reads) {
            let other = self.arena.idle_pieces().next();
            self.release(other);
            self.ask(piece, BYTES_UNDER_WAY, true, &mut reads);
        }
        if self.arena.bytes() == 0 {
            self.failure = Some((None, io::ErrorKind::OutOfMemory.into()));
        }
        self.rescued.extend((!reads.is_empty()).then_some(piece));
        reads
    }

    /// Gives whether the piece is now here or coming.
    fn ask(&mut self, piece: u32, window: usize, is_certain: bool, reads: &mut Vec<Read>) -> bool {
        if self.has(piece) {
            return true;
        }
        let tensor = self.tensor_of(piece);
        let bytes = tensor.aligned_bytes(piece);
        let continues = |read: &Read| {
            self.chains[read.number].as_ref().is_some_and(|chain| {
                (chain.tensor.first, chain.pieces.end) == (tensor.first, piece)
                    && bytes.end - chain.bytes.start <= READ_BYTES
                    && bytes.end > chain.bytes.end
            })
        };
        let is_new = !reads.last().is_some_and(continues);
        if is_new && (self.reads_under_way == DEPTH || self.bytes_under_way >= window) {
            return false;
        }
        let Some(block) = self.vacant_block(is_certain) else {
            return false;
        };
        if is_new {
            reads.push(self.begin_chain(tensor, piece));
        }
        let read = reads.last_mut().expect("one was begun");
        let chain = self.chains[read.number].as_mut().expect("it was begun");
        // What a piece shares with the one before is read once, and copied when it has come.
        let (shared, len) = (chain.bytes.end - bytes.start, bytes.end - chain.bytes.end);
        read.into.push([self.arena[block].address + shared, len]);
        (chain.pieces.end, chain.bytes.end) = (piece + 1, bytes.end);
        chain.blocks.push(block);
        (self.lull).asked(len, self.bytes_under_way == 0, system::now_ns());
        self.bytes_under_way += len;
        self.read_bytes += len as u64;
        self.block_of[piece as usize] = Some(block);
        self.arena[block].piece = Some(piece);
        self.arena[block].is_being_read = true;
        true
    }

    fn begin_chain(&mut self, tensor: Pieces, piece: u32) -> Read {
        let number = self.chains.iter().position(Option::is_none);
        let number = number.expect("fewer than all are under way");
        let offset = tensor.aligned_bytes(piece).start;
        self.chains[number] = Some(Chain {
            tensor,
            pieces: piece..piece,
            blocks: Vec::new(),
            bytes: offset..offset,
        });
        self.reads_under_way += 1;
        let file = self.files[tensor.file].as_ref();
        Read {
            number,
            file: file.expect("a tensor has its file").as_raw_fd(),
            offset,
            into: Vec::new(),
        }
    }

    fn vacant_block(&mut self, may_displace: bool) -> Option<u32> {
        self.arena.take().or_else(|| {
            let piece = self.spent.pop_front_if(|_| may_displace)?;
            self.release([piece]);
            self.arena.take()
        })
    }

    pub(super) fn land(&mut self, ended: Vec<Ended>) {
        for (number, outcome) in ended {
            let chain = self.chains[number].take().expect("it was under way");
            self.reads_under_way -= 1;
            self.bytes_under_way -= chain.bytes.len();
            if !self.is_reading() {
                self.lull.fell_idle(system::now_ns());
            }
            // The file's end may cut the last block short.
            let needed = chain.tensor.bytes(chain.pieces.end - 1).end - chain.bytes.start;
            let error = match outcome {
                Ok(bytes) => (bytes < needed).then(|| io::ErrorKind::UnexpectedEof.into()),
                Err(error) => Some(error),
            };
            match error {
                None => self.copy_shared_bytes(&chain),
                Some(error) => {
                    self.failure.get_or_insert((Some(chain.tensor.file), error));
                    let own = chain.blocks.iter().map(|&block| self.arena[block].piece);
                    self.release(own.flatten().collect::<Vec<_>>());
                }
            }
            for block in chain.blocks {
                self.arena[block].is_being_read = false;
                self.arena.free_if_unclaimed(block);
            }
        }
    }

    fn copy_shared_bytes(&self, chain: &Chain) {
        for (piece, blocks) in chain.pieces.clone().zip(chain.blocks.windows(2)) {
            let [before, own] = [piece, piece + 1].map(|piece| chain.tensor.aligned_bytes(piece));
            let from = self.arena[blocks[0]].address + (own.start - before.start);
            let to = self.arena[blocks[1]].address;
            // SAFETY: both blocks still belong to this read, and each holds its aligned bytes.
            unsafe {
                ptr::copy_nonoverlapping(from as *const u8, to as *mut u8, before.end - own.start);
            }
        }
    }
}
