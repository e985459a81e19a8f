//! Reads experts past the page cache into memory of our own, and hands their rows out as they come.

mod arena;
pub(super) mod blocks;
pub(super) mod direct;
mod lull;
mod pieces;
pub(super) mod product;
mod queue;
mod store;
#[cfg(test)]
mod tests;

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};
use std::{io, thread};

use self::blocks::Blocks;
pub(super) use self::pieces::Pieces;
use self::queue::{Queue, Read};
use self::store::{Presence, Store};
use crate::host::system;
use crate::records::Address;

/// A worker that sleeps is slow to wake, and holds up the others at each of ggml's barriers.
const SPIN_NS: u64 = 10_000_000;
/// Many workers would otherwise queue for the store while each asks the kernel.
const COLLECT_NS: u64 = 20_000;
const TENDING_PAUSE: Duration = Duration::from_millis(4);
const SLEEP: Duration = Duration::from_millis(20);
/// Reads end nearly in order, so rows that are here are looked for only this far ahead.
const LOOK_AHEAD: usize = 256;

pub(super) struct Stream {
    /// It is dropped first, which waits until the kernel has finished with the arena.
    queue: Queue,
    store: Mutex<Store>,
    landings: AtomicU64,
    has_landed: Condvar,
    has_unasked: AtomicBool,
}

/// Some experts of one tensor, whose rows the workers share out.
pub(super) struct Work {
    tensor: Pieces,
    rows_a_share: usize,
    /// Each piece with the rows that nobody has taken yet.
    left: Mutex<VecDeque<(u32, Range<usize>)>>,
}

/// Consecutive rows of an expert, in memory.
pub(super) struct Share {
    pub(super) expert: u32,
    pub(super) rows: Range<usize>,
    pub(super) address: Address,
    block: u32,
}

impl Work {
    /// The experts' rows that nobody has taken, as after a failure.
    pub(super) fn abandon(&self) -> Vec<(u32, Range<usize>)> {
        let mut left = self.left.lock().unwrap_or_else(PoisonError::into_inner);
        let of_expert = |(piece, rows)| (self.tensor.expert(piece), rows);
        left.drain(..).map(of_expert).collect()
    }

    fn take(&self, store: &mut Store) -> Result<Option<Share>, u32> {
        let mut left = self.left.lock().unwrap_or_else(PoisonError::into_inner);
        let Some(&(first, _)) = left.front() else {
            return Ok(None);
        };
        let is_here = |(piece, _): &(u32, _)| store.presence(*piece) == Presence::Here;
        let place = left.iter().take(LOOK_AHEAD).position(is_here);
        let place = place.ok_or(first)?;
        let (piece, untaken) = &mut left[place];
        let (piece, start) = (*piece, untaken.start);
        untaken.start = untaken.end.min(start + self.rows_a_share);
        let (rows, is_last) = (start..untaken.start, untaken.start == untaken.end);
        if is_last {
            left.remove(place);
        }
        let (block, address) = store.borrow(&self.tensor, piece, is_last);
        let skipped = rows.start - self.tensor.rows(piece).start;
        Ok(Some(Share {
            expert: self.tensor.expert(piece),
            rows,
            address: address + skipped * self.tensor.slice.row_bytes,
            block,
        }))
    }
}

impl Stream {
    pub(super) fn new(blocks: Blocks) -> io::Result<Self> {
        Ok(Self {
            queue: Queue::new()?,
            store: Mutex::new(Store::new(blocks)),
            landings: AtomicU64::new(0),
            has_landed: Condvar::new(),
            has_unasked: AtomicBool::new(false),
        })
    }

    pub(super) fn store(&self) -> MutexGuard<'_, Store> {
        self.store.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Those that are here come first, while the others arrive.
    pub(super) fn work(&self, tensor: Pieces, experts: &[u32], rows_a_share: usize) -> Work {
        let mut pieces: Vec<_> = experts
            .iter()
            .flat_map(|&it| tensor.of_expert(it))
            .collect();
        let store = self.store();
        pieces.sort_by_key(|&piece| store.presence(piece));
        let left = pieces.into_iter().map(|piece| (piece, tensor.rows(piece)));
        Work {
            tensor,
            rows_a_share,
            left: Mutex::new(left.collect()),
        }
    }

    /// Starts what reads there is room for, and does not wait.
    pub(super) fn ask(&self) {
        let mut store = self.store();
        let reads = self.next_reads(&mut store);
        drop(store);
        self.start(&reads);
    }

    /// The same, at no cost if all have been started.
    #[inline]
    pub(super) fn keep_asking(&self) {
        if self.has_unasked.load(Ordering::Relaxed) {
            self.ask();
        }
    }

    /// Keeps a prompt's reads going through long nodes, and while the host waits for a GPU.
    pub(super) fn tend(&self, time: Duration) {
        let start = Instant::now();
        while self.store().has_sure_guesses() && start.elapsed() < time {
            self.ask();
            thread::sleep(TENDING_PAUSE);
        }
        thread::sleep(time.saturating_sub(start.elapsed()));
    }

    /// Calls `consume` until no share is left or a read has failed, and gives the time it waited.
    /// Any number of threads may do so at once.
    pub(super) fn share_out(&self, work: &Work, mut consume: impl FnMut(&Share)) -> u64 {
        let (mut borrowed, mut waited_ns) = (None, 0);
        loop {
            let mut store = self.store();
            if let Some(block) = borrowed.take() {
                store.give_back(block);
            }
            let mut reads = self.next_reads(&mut store);
            if reads.is_empty() {
                match work.take(&mut store) {
                    Ok(None) => return waited_ns,
                    Ok(Some(share)) => {
                        drop(store);
                        borrowed = Some(share.block);
                        consume(&share);
                        continue;
                    }
                    Err(_) if store.failure.is_some() || self.store.is_poisoned() => {
                        return waited_ns;
                    }
                    Err(_) if store.is_reading() => {
                        let start_ns = system::now_ns();
                        self.wait(store, start_ns + SPIN_NS);
                        waited_ns += system::now_ns() - start_ns;
                        continue;
                    }
                    Err(piece) => reads = store.rescue(piece),
                }
            }
            drop(store);
            match reads.is_empty() {
                // Other workers are multiplying every block.
                true => thread::yield_now(),
                false => self.start(&reads),
            }
        }
    }

    fn next_reads(&self, store: &mut Store) -> Vec<Read> {
        let now_ns = system::now_ns();
        if store.is_reading() && !store.has_collector && now_ns > store.collected_ns + COLLECT_NS {
            store.collected_ns = now_ns;
            let ended = self.queue.ended(0);
            if !ended.is_empty() {
                store.land(ended);
                self.announce(store);
            }
        }
        let reads = match store.failure {
            None => store.next_reads(),
            Some(_) => Vec::new(),
        };
        self.has_unasked
            .store(store.has_unasked(), Ordering::Relaxed);
        reads
    }

    /// The store is not locked meanwhile, since this takes as long as several shares.
    fn start(&self, reads: &[Read]) {
        // SAFETY: the store keeps their blocks until `land`, and the queue is dropped before it.
        let refused = unsafe { self.queue.start(reads) };
        if !refused.is_empty() {
            let mut store = self.store();
            store.land(refused);
            self.announce(&store);
        }
    }

    fn announce(&self, store: &Store) {
        self.landings.fetch_add(1, Ordering::Relaxed);
        if store.sleepers > 0 {
            self.has_landed.notify_all();
        }
    }

    /// Until some read has ended. One worker asks the kernel, and the others watch that one.
    fn wait(&self, mut store: MutexGuard<Store>, spin_until_ns: u64) {
        let (seen, spins) = (self.landings.load(Ordering::Relaxed), || {
            thread::yield_now();
            system::now_ns() < spin_until_ns
        });
        let is_unchanged = || self.landings.load(Ordering::Relaxed) == seen;
        let collects = !std::mem::replace(&mut store.has_collector, true);
        drop(store);
        if collects {
            let mut ended = Vec::new();
            while ended.is_empty() && is_unchanged() && !self.store.is_poisoned() {
                let wait_ns = if spins() { 0 } else { SLEEP.as_nanos() as u64 };
                ended = self.queue.ended(wait_ns);
            }
            let mut store = self.store();
            store.has_collector = false;
            store.land(ended);
            return self.announce(&store);
        }
        while is_unchanged() {
            if !spins() {
                let mut store = self.store();
                store.sleepers += 1;
                let woken = (self.has_landed).wait_timeout_while(store, SLEEP, |_| is_unchanged());
                woken.unwrap_or_else(PoisonError::into_inner).0.sleepers -= 1;
                return;
            }
        }
    }
}
