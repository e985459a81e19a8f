//! Stops llama.cpp from reading all of a model that will not be kept.
//!
//! These hooks stand in for the C library's functions in every process, and allocators call them.
//! So they allocate nothing, and take no lock, until a call is seen to concern a model.

use std::ffi::{c_int, c_long};
use std::fs;
use std::mem::transmute;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};

use super::{ACTIVE, BUDGET, is_active};
use crate::host::system::{self, IS_X86, Scope, Version, madvise, syscall};
use crate::records::Address;

const PROT_READ: c_int = 1;
const MAP_SHARED: c_int = 1;
const MAP_POPULATE: c_int = 0x8000;
const POSIX_MADV_WILLNEED: c_int = 3;
const POSIX_MADV_DONTNEED: c_int = 4;
const SYS_MMAP: c_long = if IS_X86 { 9 } else { 222 };
const SYS_MLOCK: c_long = if IS_X86 { 149 } else { 228 };

unsafe extern "C" {
    fn pread(file: c_int, bytes: &mut [u8; 4], len: usize, offset: i64) -> isize;
}

/// The models' files that the process has mapped or is loading.
static FILES: Mutex<Vec<ModelFile>> = Mutex::new(Vec::new());
/// What their weights could have when the first of them was opened.
static ROOM: AtomicU64 = AtomicU64::new(u64::MAX);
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

struct ModelFile {
    path: PathBuf,
    version: Version,
    is_loading: bool,
}

fn model_files() -> MutexGuard<'static, Vec<ModelFile>> {
    FILES.lock().unwrap_or_else(PoisonError::into_inner)
}

pub(super) fn files() -> Vec<(PathBuf, Version)> {
    let files = model_files();
    Vec::from_iter(files.iter().map(|it| (it.path.clone(), it.version)))
}

/// llama.cpp opens every shard before it places any weight, so the whole size is known in time.
pub(crate) fn begin(path: &Path) -> Option<()> {
    let (budget, path) = ((*BUDGET)?, path.canonicalize().ok()?);
    let (version, mappings) = (Version::of(&path.metadata().ok()?), system::mappings());
    let is_mapped = |path: &PathBuf| mappings.iter().any(|mapping| mapping.is_of(path));
    let mut files = model_files();
    files.retain(|file| file.is_loading || is_mapped(&file.path));
    if files.is_empty() {
        ROOM.store(budget.expected(), Ordering::Relaxed);
    }
    files.retain(|file| file.path != path);
    files.push(ModelFile {
        path,
        version,
        is_loading: true,
    });
    Some(())
}

pub(crate) fn end() {
    model_files()
        .iter_mut()
        .for_each(|file| file.is_loading = false);
}

pub(super) fn room() -> u64 {
    ROOM.load(Ordering::Relaxed)
}

pub(super) fn outgrows_budget() -> bool {
    let bytes: u64 = model_files().iter().map(|file| file.version.len).sum();
    bytes > room()
}

/// Gives whether `file` is a model that does not fit beside those that are mapped already.
fn is_governed(file: c_int) -> Option<bool> {
    let mut magic = [0; 4];
    // SAFETY: the buffer has this length.
    if unsafe { pread(file, &mut magic, 4, 0) } != 4 || &magic != b"GGUF" {
        return None;
    }
    begin(&fs::read_link(format!("/proc/self/fd/{file}")).ok()?)?;
    ACTIVE.fetch_or(outgrows_budget(), Ordering::Relaxed);
    Some(is_active())
}

fn is_in_governed_model(at: Address) -> bool {
    let holds = |mapping: &system::Mapping| {
        mapping.addresses.contains(&at) && files().iter().any(|(path, _)| mapping.is_of(path))
    };
    is_active() && system::mappings().iter().any(holds)
}

/// Locked pages could not be released, and locking reads them all.
///
/// # Safety
/// As for the C library's function.
#[cfg_attr(preload, unsafe(no_mangle))]
pub unsafe extern "C" fn mlock(at: Address, len: usize) -> c_int {
    match is_in_governed_model(at) {
        true => 0,
        // SAFETY: this is the caller's own call.
        false => unsafe { syscall(SYS_MLOCK, at, len) as c_int },
    }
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
    if is_like_a_model && BUDGET.is_some() && is_governed(file) == Some(true) {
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
    // The C library ignores DONTNEED too, since the kernel's advice of that name destroys data.
    if advice == POSIX_MADV_DONTNEED || (advice == POSIX_MADV_WILLNEED && is_in_governed_model(at))
    {
        return 0;
    }
    // SAFETY: this is the caller's own advice.
    match unsafe { madvise(at, len, advice) } {
        0 => 0,
        _ => std::io::Error::last_os_error().raw_os_error().unwrap_or(0),
    }
}
