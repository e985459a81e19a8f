//! Linux's asynchronous reads. They need no thread, and containers often forbid io_uring.

use std::ffi::{c_int, c_long};
use std::io;

use crate::host::system::{IS_X86, syscall};
use crate::records::Address;

const SETUP: c_long = if IS_X86 { 206 } else { 0 };
const DESTROY: c_long = if IS_X86 { 207 } else { 1 };
const GET_EVENTS: c_long = if IS_X86 { 208 } else { 4 };
const SUBMIT: c_long = if IS_X86 { 209 } else { 2 };
const READ_VECTORED: u16 = 7;

/// The most reads that may be under way.
pub(super) const DEPTH: usize = 64;

/// Consecutive bytes of a file, scattered over stretches of memory.
pub(super) struct Read {
    pub(super) number: usize,
    pub(super) file: c_int,
    pub(super) offset: usize,
    /// Each an address and a length.
    pub(super) into: Vec<[usize; 2]>,
}

/// A read's number, and its bytes or its error.
pub(super) type Ended = (usize, io::Result<usize>);

/// `struct iocb`, on a little-endian machine.
#[derive(Default)]
#[repr(C)]
struct Control {
    number: usize,
    key_and_flags: u64,
    operation: u16,
    priority: i16,
    file: c_int,
    vectors: Address,
    vector_count: usize,
    offset: usize,
    unused: [u64; 2],
}

pub(super) struct Queue(usize);

impl Queue {
    pub(super) fn new() -> io::Result<Self> {
        let mut context = 0_usize;
        // SAFETY: the kernel writes one word.
        match unsafe { syscall(SETUP, DEPTH, &raw mut context) } {
            0 => Ok(Self(context)),
            _ => Err(io::Error::last_os_error()),
        }
    }

    /// Gives those that could not be started.
    ///
    /// # Safety
    /// A read's memory must be left to the kernel until it has ended, or the queue is dropped.
    pub(super) unsafe fn start(&self, reads: &[Read]) -> Vec<Ended> {
        let control = |read: &Read| Control {
            number: read.number,
            operation: READ_VECTORED,
            file: read.file,
            vectors: read.into.as_ptr() as Address,
            vector_count: read.into.len(),
            offset: read.offset,
            ..Control::default()
        };
        let controls: Vec<_> = reads.iter().map(control).collect();
        let pointers: Vec<&Control> = controls.iter().collect();
        let (mut rest, mut refused) = (&pointers[..], Vec::new());
        while let [first, others @ ..] = rest {
            // The disk hears of none until all of a call are prepared, so the first goes alone.
            let is_first = rest.len() == reads.len() && others.len() > 1;
            let count = if is_first { 1 } else { rest.len() };
            // SAFETY: the kernel copies the controls and their vectors before it returns.
            match unsafe { syscall(SUBMIT, self.0, count, rest.as_ptr()) } {
                started @ 1.. => rest = &rest[started as usize..],
                _ => {
                    refused.push((first.number, Err(io::Error::last_os_error())));
                    rest = others;
                }
            }
        }
        refused
    }

    /// Waits up to `wait_ns`, which is under a second, for the first.
    pub(super) fn ended(&self, wait_ns: u64) -> Vec<Ended> {
        let (mut events, timeout) = ([[0_i64; 4]; DEPTH], [0, wait_ns]);
        // SAFETY: there is room for this many of `struct io_event`.
        let count = unsafe {
            let events = events.as_mut_ptr();
            syscall(GET_EVENTS, self.0, 1_usize, DEPTH, events, &timeout)
        };
        let outcome = |&[number, _, result, _]: &[i64; 4]| {
            let error = |_| io::Error::from_raw_os_error(-result as c_int);
            (number as usize, usize::try_from(result).map_err(error))
        };
        events[..count.max(0) as usize]
            .iter()
            .map(outcome)
            .collect()
    }
}

impl Drop for Queue {
    fn drop(&mut self) {
        // SAFETY: the context is ours. The call returns when its reads have ended.
        unsafe { syscall(DESTROY, self.0) };
    }
}
