//! Reserves a name in a folder before any file has it, and without leaving one there.
//!
//! The lock is on one byte of the folder itself, which only Linux offers. Elsewhere, the second of
//! two writers of a new file fails when it publishes its draft.

use std::fs::File;
use std::path::Path;

pub(super) struct NameLock {
    _folder: File,
}

pub(super) struct Taken;

impl NameLock {
    /// `None` where the folder cannot be locked.
    pub(super) fn take(path: &Path) -> Result<Option<Self>, Taken> {
        Self::look(path, true)
    }

    pub(super) fn is_taken(path: &Path) -> bool {
        Self::look(path, false).is_err()
    }

    #[cfg(target_os = "linux")]
    #[allow(unsafe_code, reason = "foreign calls")]
    fn look(path: &Path, takes: bool) -> Result<Option<Self>, Taken> {
        use std::os::fd::AsRawFd;

        let Ok(folder) = File::open(super::folder_of(path)) else {
            return Ok(None);
        };
        let byte = crc32fast::hash(path.file_name().unwrap_or_default().as_encoded_bytes()) >> 1;
        let request = |command, kind: libc::c_int| {
            // SAFETY: the struct has only numbers, and outlives the call on an open descriptor.
            unsafe {
                let mut lock: libc::flock = std::mem::zeroed();
                (lock.l_type, lock.l_start, lock.l_len) = (kind as _, byte as _, 1);
                let done = libc::fcntl(folder.as_raw_fd(), command, &raw mut lock) == 0;
                done.then_some(libc::c_int::from(lock.l_type))
            }
        };
        // A folder takes only shared locks, so each writer takes one and looks for another's.
        let shared = request(
            libc::F_OFD_SETLK,
            if takes { libc::F_RDLCK } else { libc::F_UNLCK },
        );
        match shared.and_then(|_| request(libc::F_OFD_GETLK, libc::F_WRLCK)) {
            Some(libc::F_RDLCK) => Err(Taken),
            _ => Ok(Some(Self { _folder: folder })),
        }
    }

    #[cfg(not(target_os = "linux"))]
    fn look(_: &Path, _: bool) -> Result<Option<Self>, Taken> {
        Ok(None)
    }
}
