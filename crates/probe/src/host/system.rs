//! The few system calls that the standard library lacks, as 64-bit Linux with glibc has them.

use std::ffi::{CStr, CString, c_char, c_int, c_long, c_void};
use std::fs::{File, Metadata};
use std::ops::Range;
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::ptr;
use std::sync::Once;
use std::sync::atomic::{AtomicU32, Ordering};

use crate::records::{Address, Usage};

unsafe extern "C" {
    safe fn clock_gettime(clock: c_int, time: &mut [i64; 2]) -> c_int;
    safe fn getrusage(who: c_int, usage: &mut [i64; 18]) -> c_int;
    safe fn getrlimit(resource: c_int, limits: &mut [u64; 2]) -> c_int;
    safe fn getpagesize() -> c_int;
    safe fn geteuid() -> u32;
    safe fn pthread_atfork(
        before: Option<extern "C" fn()>,
        in_parent: Option<extern "C" fn()>,
        in_child: extern "C" fn(),
    ) -> c_int;
    safe fn posix_fadvise(file: c_int, offset: i64, len: i64, advice: c_int) -> c_int;
    pub(crate) fn syscall(number: c_long, ...) -> c_long;
    pub(crate) fn madvise(at: Address, len: usize, advice: c_int) -> c_int;
    fn access(path: *const c_char, mode: c_int) -> c_int;
    fn mincore(address: Address, len: usize, pages: *mut u8) -> c_int;
    fn mmap(at: usize, len: usize, access: c_int, flags: c_int, file: c_int, from: i64) -> isize;
    fn munmap(address: Address, len: usize) -> c_int;
    fn dlopen(path: *const c_char, flags: c_int) -> *mut c_void;
    fn dlsym(library: *mut c_void, name: *const c_char) -> Address;
    safe fn dladdr(address: Address, info: &mut [*const c_char; 4]) -> c_int;
}

pub(crate) const IS_X86: bool = cfg!(target_arch = "x86_64");
const CLOCK_MONOTONIC: c_int = 1;
const RUSAGE_SELF: c_int = 0;
const RLIMIT_FSIZE: c_int = 1;
const POSIX_FADV_RANDOM: c_int = 1;
pub(crate) const POSIX_FADV_WILLNEED: c_int = 3;
pub(crate) const POSIX_FADV_DONTNEED: c_int = 4;
const W_OK: c_int = 2;
const PROT_NONE: c_int = 0;
const MAP_SHARED: c_int = 1;
const PROT_READ_WRITE: c_int = 3;
const MAP_PRIVATE_ANONYMOUS: c_int = 0x22;
const MADV_DONTFORK: c_int = 10;
const MADV_HUGEPAGE: c_int = 14;
const MADV_DONTDUMP: c_int = 16;
const HUGE_PAGE_BYTES: usize = 2 << 20;
const RTLD_LAZY: c_int = 1;
const RTLD_NOLOAD: c_int = 4;

pub(crate) fn now_ns() -> u64 {
    let mut time = [0; 2];
    clock_gettime(CLOCK_MONOTONIC, &mut time);
    (time[0] * 1_000_000_000 + time[1]) as u64
}

pub(crate) fn usage() -> Usage {
    let mut fields = [0; 18];
    getrusage(RUSAGE_SELF, &mut fields);
    let (major_faults, blocks_read) = (fields[9] as u64, fields[11] as u64);
    Usage {
        time_ns: now_ns(),
        major_faults,
        disk_bytes: blocks_read * 512,
    }
}

/// The thread pointer, which no other live thread of the process has.
#[inline]
pub(crate) fn thread() -> Address {
    let pointer;
    // SAFETY: each ABI keeps it there, and reading it changes nothing.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        std::arch::asm!("mov {}, fs:0", out(reg) pointer, options(nostack, readonly, preserves_flags));
        #[cfg(target_arch = "aarch64")]
        std::arch::asm!("mrs {}, tpidr_el0", out(reg) pointer, options(nostack, nomem, preserves_flags));
    }
    pointer
}

/// Remembered until a fork, since it is needed several times a step.
pub(crate) fn pid() -> u32 {
    static PID: AtomicU32 = AtomicU32::new(0);
    static WATCHING_FORKS: Once = Once::new();
    extern "C" fn ask() {
        PID.store(std::process::id(), Ordering::Relaxed);
    }
    WATCHING_FORKS.call_once(|| {
        pthread_atfork(None, None, ask);
        ask();
    });
    PID.load(Ordering::Relaxed)
}

pub(crate) fn page_bytes() -> usize {
    getpagesize() as usize
}

pub(crate) fn file_size_limit() -> u64 {
    let mut limits = [u64::MAX; 2];
    getrlimit(RLIMIT_FSIZE, &mut limits);
    limits[0]
}

/// A length of 0 would mean the rest of the file.
pub(crate) fn advise(file: &File, range: Range<usize>, advice: c_int) {
    if !range.is_empty() {
        let (start, len) = (range.start as i64, range.len() as i64);
        posix_fadvise(file.as_raw_fd(), start, len, advice);
    }
}

/// Drops the pages of `file` that no process has mapped.
pub(crate) fn evict(file: &File) {
    // Pages that are not yet on disk would stay.
    let _ = file.sync_data();
    posix_fadvise(file.as_raw_fd(), 0, 0, POSIX_FADV_DONTNEED);
}

/// Keeps reads of `file` from bringing in more than was asked for.
pub(crate) fn forbid_readahead(file: &File) {
    posix_fadvise(file.as_raw_fd(), 0, 0, POSIX_FADV_RANDOM);
}

/// Of a file that the process neither owns nor may write, the kernel calls every page resident.
pub(crate) fn tells_residency(path: &Path) -> bool {
    let writable = CString::new(path.as_os_str().as_bytes()).is_ok_and(|path| {
        // SAFETY: the path ends in a zero.
        unsafe { access(path.as_ptr(), W_OK) == 0 }
    });
    let owned = |file: std::fs::Metadata| [0, file.uid()].contains(&geteuid());
    writable || path.metadata().is_ok_and(owned)
}

/// Sets the low bit of each of `pages` if that page from `address` on is in memory.
pub(crate) fn residency_at(address: Address, pages: &mut [u8]) -> bool {
    // SAFETY: the kernel checks the range, and writes one byte for each of its pages.
    unsafe { mincore(address, pages.len() * page_bytes(), pages.as_mut_ptr()) == 0 }
}

/// The same for pages of a file, through a mapping that is never touched and so reads nothing.
pub(crate) fn residency_in(file: &File, first_page: usize, pages: &mut [u8]) -> bool {
    let (len, offset) = (pages.len() * page_bytes(), first_page * page_bytes());
    let file = file.as_raw_fd();
    // SAFETY: the kernel chooses the address, so nothing is overwritten.
    let address = unsafe { mmap(0, len, PROT_NONE, MAP_SHARED, file, offset as i64) };
    if address == -1 {
        return false;
    }
    let known = residency_at(address as Address, pages);
    // SAFETY: this is the mapping made above, and nothing refers to it.
    unsafe { munmap(address as Address, len) };
    known
}

/// Keeps a file, and its lock, for as long as this program runs, even if the host closes it.
pub(crate) fn keep_open(file: &File) {
    // SAFETY: the kernel chooses the address, and the mapping is never touched.
    unsafe { mmap(0, 1, PROT_NONE, MAP_SHARED, file.as_raw_fd(), 0) };
}

/// What tells that a file has been written.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Version {
    pub(crate) len: u64,
    pub(crate) changed_ns: u64,
}

impl Version {
    pub(crate) fn of(file: &Metadata) -> Self {
        let changed_ns = file.mtime().saturating_mul(1_000_000_000) + file.mtime_nsec();
        Self {
            len: file.len(),
            changed_ns: changed_ns.max(0) as u64,
        }
    }
}

/// Memory in huge pages, where the kernel has them. A forked process does not get it.
pub(crate) struct Anonymous {
    pub(crate) address: Address,
    mapping: Range<Address>,
}

impl Anonymous {
    pub(crate) fn new(bytes: usize) -> Option<Self> {
        let len = bytes + HUGE_PAGE_BYTES;
        // SAFETY: the kernel chooses the address, so nothing is overwritten.
        let start = unsafe { mmap(0, len, PROT_READ_WRITE, MAP_PRIVATE_ANONYMOUS, -1, 0) };
        let start = (start != -1).then_some(start as Address)?;
        let address = start.next_multiple_of(HUGE_PAGE_BYTES);
        let mapping = address..(address + bytes).next_multiple_of(page_bytes());
        // SAFETY: all of it lies in the mapping just made.
        unsafe {
            munmap(start, address - start);
            munmap(mapping.end, (start + len).saturating_sub(mapping.end));
            for advice in [MADV_HUGEPAGE, MADV_DONTFORK, MADV_DONTDUMP] {
                madvise(address, mapping.len(), advice);
            }
        }
        Some(Self { address, mapping })
    }
}

impl Drop for Anonymous {
    fn drop(&mut self) {
        // SAFETY: the mapping is ours.
        unsafe { munmap(self.mapping.start, self.mapping.len()) };
    }
}

/// Where symbols are looked up.
#[derive(Clone, Copy)]
pub(crate) struct Scope(*mut c_void);

// SAFETY: the loader's handles may be used from any thread.
unsafe impl Send for Scope {}
// SAFETY: as above.
unsafe impl Sync for Scope {}

impl Scope {
    pub(crate) const GLOBAL: Self = Self(ptr::null_mut());
    /// The global scope, after the probe.
    pub(crate) const NEXT: Self = Self(ptr::without_provenance_mut(usize::MAX));

    /// A library that is loaded already, and its dependencies. It stays loaded from then on.
    pub(crate) fn of_library(path: &CStr) -> Option<Self> {
        // SAFETY: the path ends in a zero, and with RTLD_NOLOAD no initialiser runs.
        let library = unsafe { dlopen(path.as_ptr(), RTLD_LAZY | RTLD_NOLOAD) };
        (!library.is_null()).then_some(Self(library))
    }

    /// The library that holds `address`.
    pub(crate) fn around(address: Address) -> Option<Self> {
        let mut info = [ptr::null(); 4];
        let found = dladdr(address, &mut info) != 0 && !info[0].is_null();
        // SAFETY: the loader's name for a loaded library is a C string.
        Self::of_library(found.then(|| unsafe { CStr::from_ptr(info[0]) })?)
    }

    pub(crate) fn find(self, name: &CStr) -> Option<Address> {
        // SAFETY: the handle is never closed, and the name ends in a zero.
        Some(unsafe { dlsym(self.0, name.as_ptr()) }).filter(|&address| address != 0)
    }
}

/// One line of `/proc/self/maps` that names a file.
#[derive(Clone)]
pub(crate) struct Mapping {
    pub(crate) addresses: Range<Address>,
    pub(crate) file_offset: usize,
    pub(crate) inode: u64,
    pub(crate) path: Vec<u8>,
}

impl Mapping {
    /// `path` must be without links, as the kernel spells it.
    pub(crate) fn is_of(&self, path: &Path) -> bool {
        self.path == path.as_os_str().as_bytes()
    }
}

pub(crate) fn mappings() -> Vec<Mapping> {
    let parse = |line: &[u8]| {
        let (fields, path) = line.split_at(line.iter().position(|&byte| byte == b'/')?);
        let mut fields = str::from_utf8(fields).ok()?.split([' ', '-']);
        let number = |field: Option<&str>| usize::from_str_radix(field?, 16).ok();
        let addresses = number(fields.next())?..number(fields.next())?;
        // The permissions come between, and their dashes split them into pieces.
        let file_offset = number(fields.find(|field| field.len() >= 8))?;
        let (inode, path) = (fields.nth(1)?.parse().ok()?, path.to_vec());
        Some(Mapping {
            addresses,
            file_offset,
            inode,
            path,
        })
    };
    let maps = std::fs::read("/proc/self/maps").unwrap_or_default();
    maps.split(|&byte| byte == b'\n')
        .filter_map(parse)
        .collect()
}
