//! Stops llama.cpp from reading all of a model that will not be kept.
//!
//! These hooks stand in for the C library's functions in every process, and allocators call them.
//! So they allocate nothing, and take no lock, until a call is seen to concern a model.

use std::ffi::{c_int, c_long};
use std::fs::{self, File};
use std::mem::transmute;
use std::path::PathBuf;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Mutex, PoisonError};

use super::{ACTIVE, BUDGET, is_active};
use crate::preload::system::{self, Scope};
use crate::records::Address;

const PROT_READ: c_int = 1;
const MAP_SHARED: c_int = 1;
const MAP_POPULATE: c_int = 0x8000;
const POSIX_MADV_WILLNEED: c_int = 3;
const POSIX_MADV_DONTNEED: c_int = 4;
const SYS_MMAP: c_long = if cfg!(target_arch = "x86_64") { 9 } else { 222 };

unsafe extern "C" {
    fn syscall(number: c_long, ...) -> c_long;
    fn pread(file: c_int, bytes: &mut [u8; 4], len: usize, offset: i64) -> isize;
}

/// The models that the process has mapped, each with its length.
static FILES: Mutex<Vec<(PathBuf, u64)>> = Mutex::new(Vec::new());
static NEXT_MMAP: AtomicUsize = AtomicUsize::new(0);

/// Looking a symbol up allocates, so it is done as the probe is loaded and not inside a hook.
#[cfg_attr(preload, unsafe(link_section = ".init_array"))]
#[used]
static FIND_NEXT: extern "C" fn() = {
    extern "C" fn find() {
        NEXT_MMAP.store(Scope::NEXT.find(c"mmap").unwrap_or(0), Ordering::Relaxed);
    }
    find
};

pub(super) fn files() -> Vec<PathBuf> {
    let files = FILES.lock().unwrap_or_else(PoisonError::into_inner);
    files.iter().map(|(path, _)| path.clone()).collect()
}

/// Gives whether `file` is a model that does not fit beside those that are mapped already.
fn outgrows_budget(file: c_int) -> Option<bool> {
    let mut magic = [0; 4];
    // SAFETY: the buffer has this length.
    if unsafe { pread(file, &mut magic, 4, 0) } != 4 || &magic != b"GGUF" {
        return None;
    }
    let budget = (*BUDGET)?;
    let path = fs::read_link(format!("/proc/self/fd/{file}")).ok()?;
    let len = File::open(&path).ok()?.metadata().ok()?.len();
    let mappings = system::mappings();
    let mut files = FILES.lock().unwrap_or_else(PoisonError::into_inner);
    let is_mapped = |path: &PathBuf| mappings.iter().any(|mapping| mapping.is_of(path));
    files.retain(|(other, _)| *other != path && is_mapped(other));
    files.push((path, len));
    if files.iter().map(|(_, len)| len).sum::<u64>() > budget.bytes {
        ACTIVE.store(true, Ordering::Relaxed);
    }
    Some(is_active())
}

/// # Safety
/// As for the C library's function.
#[cfg_attr(preload, unsafe(no_mangle))]
pub unsafe extern "C" fn mmap(
    at: Address,
    len: usize,
    protection: c_int,
    mut flags: c_int,
    file: c_int,
    offset: i64,
) -> Address {
    let is_like_a_model =
        protection == PROT_READ && flags & !MAP_POPULATE == MAP_SHARED && offset == 0;
    if is_like_a_model && BUDGET.is_some() && outgrows_budget(file) == Some(true) {
        flags = MAP_SHARED;
    }
    type Mmap = unsafe extern "C" fn(Address, usize, c_int, c_int, c_int, i64) -> Address;
    // SAFETY: the caller's own call goes on, to a function of this type or to the kernel.
    unsafe {
        match transmute::<Address, Option<Mmap>>(NEXT_MMAP.load(Ordering::Relaxed)) {
            Some(next) => next(at, len, protection, flags, file, offset),
            None => {
                let [protection, flags, file] = [protection, flags, file].map(c_long::from);
                syscall(SYS_MMAP, at, len, protection, flags, file, offset) as Address
            }
        }
    }
}

/// # Safety
/// As for the C library's function.
#[cfg_attr(preload, unsafe(no_mangle))]
pub unsafe extern "C" fn mmap64(
    at: Address,
    len: usize,
    protection: c_int,
    flags: c_int,
    file: c_int,
    offset: i64,
) -> Address {
    // SAFETY: on 64-bit systems the two are one function.
    unsafe { mmap(at, len, protection, flags, file, offset) }
}

/// # Safety
/// As for the C library's function.
#[cfg_attr(preload, unsafe(no_mangle))]
pub unsafe extern "C" fn posix_madvise(at: Address, len: usize, advice: c_int) -> c_int {
    let is_in_a_model = || {
        let mapping = system::mappings()
            .into_iter()
            .find(|mapping| mapping.addresses.contains(&at));
        mapping.is_some_and(|mapping| files().iter().any(|path| mapping.is_of(path)))
    };
    // The C library ignores DONTNEED too, since the kernel's advice of that name destroys data.
    if advice == POSIX_MADV_DONTNEED
        || (advice == POSIX_MADV_WILLNEED && is_active() && is_in_a_model())
    {
        return 0;
    }
    // SAFETY: this is the caller's own advice.
    match unsafe { super::pages::madvise(at, len, advice) } {
        0 => 0,
        _ => std::io::Error::last_os_error().raw_os_error().unwrap_or(0),
    }
}
