//! The newest bytes of each spool, in memory that the launcher shares.
//!
//! A step leaves the caches cold, so a write to a file after each would cost more than all the rest
//! of the probe. A process appends to its tail instead, and moves that to its spool when it is full.
//! The launcher reads both, so nothing is lost however the process ends.
#![allow(unsafe_code, reason = "a shared mapping")]

use std::cell::UnsafeCell;
use std::ffi::{c_int, c_long};
use std::fs::File;
use std::mem::offset_of;
use std::os::fd::AsRawFd;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering, fence};
use std::{ptr, slice};

/// Later processes write straight to their spools. A tail takes no memory until it is used.
const TAILS: usize = 64;
const CAPACITY: usize = 128 << 10;

unsafe extern "C" {
    fn mmap(at: usize, len: usize, access: c_int, flags: c_int, file: c_int, from: c_long)
    -> isize;
    fn munmap(at: usize, len: usize) -> c_int;
    safe fn posix_fallocate(file: c_int, from: c_long, len: c_long) -> c_int;
}

const READ_AND_WRITE: c_int = 3;
const MAP_SHARED: c_int = 1;

#[repr(C)]
struct Shared {
    claimed: AtomicUsize,
    tails: [Tail; TAILS],
}

/// Holds the bytes of a spool from offset `start` to `end`. Those before are in its file.
#[repr(C)]
pub struct Tail {
    start: AtomicU64,
    end: AtomicU64,
    bytes: UnsafeCell<[u8; CAPACITY]>,
}

pub struct Tails(*const Shared);

// SAFETY: the mapping belongs to no thread.
unsafe impl Send for Tails {}

impl Tails {
    pub const FILE_BYTES: u64 = size_of::<Shared>() as u64;

    /// `file` must have been all zeros, and be used for nothing else.
    pub fn map(file: &File) -> Option<Self> {
        if file.metadata().ok()?.len() != Self::FILE_BYTES {
            return None;
        }
        let (len, file) = (size_of::<Shared>(), file.as_raw_fd());
        // SAFETY: the kernel chooses the address, so nothing is overwritten.
        let address = unsafe { mmap(0, len, READ_AND_WRITE, MAP_SHARED, file, 0) };
        (address != -1).then(|| Self(address as *const Shared))
    }

    fn shared(&self) -> &Shared {
        // SAFETY: the mapping has this size, any bits are valid, and all of it may change.
        unsafe { &*self.0 }
    }

    /// The number of a tail that nobody else writes. `file` is the one that was mapped.
    pub fn claim(&self, file: &File) -> Option<usize> {
        // Touching a page for which there is no memory would kill the process.
        let reserve = |from: usize, len: usize| {
            posix_fallocate(file.as_raw_fd(), from as c_long, len as c_long) == 0
        };
        let first = offset_of!(Shared, tails);
        let number =
            reserve(0, first).then(|| self.shared().claimed.fetch_add(1, Ordering::Relaxed))?;
        (number < TAILS && reserve(first + number * size_of::<Tail>(), size_of::<Tail>()))
            .then_some(number)
    }

    pub fn get(&self, number: usize) -> Option<&Tail> {
        self.shared().tails.get(number)
    }
}

impl Drop for Tails {
    fn drop(&mut self) {
        // SAFETY: this is the mapping that `map` made, and nothing borrows it.
        unsafe { munmap(self.0 as usize, size_of::<Shared>()) };
    }
}

impl Tail {
    /// Gives whether there was room. For the tail's owner only, like `held` and `restart_at`.
    pub(crate) fn append(&self, bytes: &[u8]) -> bool {
        let len = self.held().len();
        if bytes.len() > CAPACITY - len {
            return false;
        }
        // SAFETY: they fit, and no reader trusts what lies beyond `end`.
        unsafe { ptr::copy_nonoverlapping(bytes.as_ptr(), self.first().add(len), bytes.len()) };
        self.end.fetch_add(bytes.len() as u64, Ordering::Release);
        true
    }

    pub(crate) fn held(&self) -> &[u8] {
        let (start, end) = (&self.start, &self.end);
        let len = (end.load(Ordering::Relaxed)).saturating_sub(start.load(Ordering::Relaxed));
        // SAFETY: the length is within the array, and only the caller writes there.
        unsafe { slice::from_raw_parts(self.first(), (len as usize).min(CAPACITY)) }
    }

    /// Empties the tail, once the file holds everything before `offset`.
    pub(crate) fn restart_at(&self, offset: u64) {
        self.start.store(offset, Ordering::Relaxed);
        self.end.store(offset, Ordering::Release);
        // A reader that sees a newer byte must also see the new start.
        fence(Ordering::Release);
    }

    /// Adds the spool's bytes from `position` on to `out`, and counts them. Gives `None` if the
    /// first of them have moved to the file.
    pub fn read(&self, position: u64, out: &mut Vec<u8>) -> Option<usize> {
        let end = self.end.load(Ordering::Acquire);
        let start = self.start.load(Ordering::Relaxed);
        let skipped = position.checked_sub(start)?.min(CAPACITY as u64) as usize;
        let len = end
            .saturating_sub(position)
            .min((CAPACITY - skipped) as u64) as usize;
        if len == 0 {
            return Some(0);
        }
        out.reserve(len);
        let room = out.spare_capacity_mut().as_mut_ptr().cast();
        // SAFETY: both ranges are in bounds. If the owner wrote meanwhile, the copy is not used.
        unsafe { ptr::copy_nonoverlapping(self.first().add(skipped), room, len) };
        fence(Ordering::Acquire);
        (self.start.load(Ordering::Relaxed) == start).then(|| {
            // SAFETY: these bytes were just written.
            unsafe { out.set_len(out.len() + len) };
            len
        })
    }

    fn first(&self) -> *mut u8 {
        self.bytes.get().cast()
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Mutex;

    use super::*;

    #[test]
    fn a_reader_gets_every_byte_once_while_the_tail_is_reused() {
        let path = std::env::temp_dir().join(format!("tokenroof-tails-{}", std::process::id()));
        let shared = File::create_new(&path).unwrap();
        std::fs::remove_file(path).unwrap();
        assert!(Tails::map(&shared).is_none());
        shared.set_len(Tails::FILE_BYTES).unwrap();
        let (writing, reading) = (Tails::map(&shared).unwrap(), Tails::map(&shared).unwrap());
        let stream: Vec<u8> = (0..200 * CAPACITY).map(|at| (at % 251) as u8).collect();
        let (file, stream, shared) = (&Mutex::new(Vec::new()), &stream, &shared);
        std::thread::scope(|scope| {
            scope.spawn(move || {
                let tail = writing.get(writing.claim(shared).unwrap()).unwrap();
                for record in stream.chunks(5000).filter(|record| !tail.append(record)) {
                    let mut file = file.lock().unwrap();
                    file.extend_from_slice(tail.held());
                    file.extend_from_slice(record);
                    tail.restart_at(file.len() as u64);
                }
            });
            let mut read = Vec::new();
            while read.len() < stream.len() {
                if reading
                    .get(0)
                    .unwrap()
                    .read(read.len() as u64, &mut read)
                    .is_none()
                {
                    read.extend_from_slice(&file.lock().unwrap()[read.len()..]);
                }
            }
            assert!(read == *stream);
        });
        assert_eq!(
            std::iter::from_fn(|| reading.claim(shared)).count(),
            TAILS - 1
        );
    }
}
