//! System calls that the standard library lacks.
#![allow(unsafe_code, reason = "foreign calls")]

use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, FromRawFd};
use std::path::PathBuf;

/// The probe's clock.
pub(super) fn now_ns() -> u64 {
    let mut time = libc::timespec {
        tv_sec: 0,
        tv_nsec: 0,
    };
    // SAFETY: the pointer is to a live value.
    unsafe { libc::clock_gettime(libc::CLOCK_MONOTONIC, &raw mut time) };
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}

pub(super) fn user() -> u32 {
    // SAFETY: it has no preconditions.
    unsafe { libc::geteuid() }
}

/// Gives back the room of a part of a file, where the file system can.
pub(super) fn discard(file: &File, from: u64, len: u64) {
    let mode = libc::FALLOC_FL_PUNCH_HOLE | libc::FALLOC_FL_KEEP_SIZE;
    // SAFETY: the descriptor is open.
    unsafe { libc::fallocate(file.as_raw_fd(), mode, from as _, len as _) };
}

/// Whether the file lies on a mount from which code may be run.
pub(super) fn may_hold_code(file: &File) -> bool {
    // SAFETY: the struct has only numbers, and the descriptor is open.
    unsafe {
        let mut mount: libc::statvfs = std::mem::zeroed();
        libc::fstatvfs(file.as_raw_fd(), &raw mut mount) == 0 && mount.f_flag & libc::ST_NOEXEC == 0
    }
}

pub(super) fn file_in_memory(name: &str) -> io::Result<File> {
    let name = std::ffi::CString::new(name)?;
    // SAFETY: the name is a C string, and a descriptor that is returned has no other owner.
    unsafe {
        match libc::memfd_create(name.as_ptr(), libc::MFD_CLOEXEC) {
            -1 => Err(io::Error::last_os_error()),
            descriptor => Ok(File::from_raw_fd(descriptor)),
        }
    }
}

/// The path under which other processes can open one of this one's files.
pub(super) fn path_for_others(file: &File) -> PathBuf {
    format!("/proc/{}/fd/{}", std::process::id(), file.as_raw_fd()).into()
}
