//! Files that are read past the page cache.

use std::ffi::{c_int, c_long};
use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{FileExt, OpenOptionsExt};

use super::blocks::SAFE_ALIGNMENT;
use crate::host::system::{IS_X86, syscall};

const O_DIRECT: c_int = if IS_X86 { 0x4000 } else { 0x10000 };
const STATX: c_long = if IS_X86 { 332 } else { 291 };
const AT_EMPTY_PATH: c_long = 0x1000;
const STATX_DIOALIGN: u32 = 0x2000;
const SECTOR: usize = 512;

/// A finer alignment wastes less of each block. Linux tells it from 6.1 on, for some file systems.
pub(in crate::pager) fn alignment(file: &File) -> usize {
    told_alignment(file).map_or(SAFE_ALIGNMENT, |told| told.max(SECTOR))
}

/// 0 for a file whose direct reads would go through the page cache after all.
fn told_alignment(file: &File) -> Option<usize> {
    let (mut about, file) = ([0_u32; 64], c_long::from(file.as_raw_fd()));
    let wanted = c_long::from(STATX_DIOALIGN);
    // SAFETY: `about` has the size of `struct statx`.
    unsafe {
        syscall(
            STATX,
            file,
            c"".as_ptr(),
            AT_EMPTY_PATH,
            wanted,
            about.as_mut_ptr(),
        )
    };
    let (told, in_memory, in_file) = (about[0], about[38], about[39]);
    (told & STATX_DIOALIGN != 0).then_some(in_memory.max(in_file) as usize)
}

/// Opens `file` again, and tries a read with no more than this alignment.
pub(super) fn reopen(file: &File, alignment: usize) -> io::Result<File> {
    if told_alignment(file) == Some(0) {
        return Err(io::ErrorKind::Unsupported.into());
    }
    let path = format!("/proc/self/fd/{}", file.as_raw_fd());
    let direct = File::options()
        .read(true)
        .custom_flags(O_DIRECT)
        .open(path)?;
    let mut buffer = vec![0; 4 * alignment];
    let start = buffer.as_ptr().align_offset(2 * alignment) + alignment;
    direct.read_at(&mut buffer[start..][..alignment], alignment as u64)?;
    Ok(direct)
}
