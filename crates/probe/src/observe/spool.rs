//! The file that this process's records go to.

use std::fs::{self, File, OpenOptions};
use std::io;
use std::mem::ManuallyDrop;
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use crate::host::system;
use crate::records::Record;
use crate::spool::{EXTENSION, HEADER_BYTES, LOCK_FILE, TAILS_LINK};
use crate::tails::{Tail, Tails};
use crate::wire::Wire;

const LAUNCHER_CHECK_NS: u64 = 1_000_000_000;

pub(super) struct Spool {
    /// Never closed, since the host may have closed it and reused its number.
    file: ManuallyDrop<File>,
    identity: (u64, u64),
    /// The bytes in the file.
    len: u64,
    tail: Option<(Tails, usize)>,
    lock_path: PathBuf,
    launcher_seen_ns: u64,
}

pub(super) fn append(record: &Record, out: &mut Vec<u8>) {
    let start = out.len();
    out.extend([0; 4]);
    record.put(out);
    let len = (out.len() - start - 4) as u32;
    out[start..start + 4].copy_from_slice(&len.to_le_bytes());
}

fn identity(file: &File) -> io::Result<(u64, u64)> {
    file.metadata().map(|file| (file.dev(), file.ino()))
}

fn claim_tail(folder: &Path) -> Option<(Tails, usize)> {
    // In another namespace the link may lead to some other process's file.
    let place = fs::read_link(folder.join(TAILS_LINK)).ok()?;
    let expected = format!("/memfd:{} (deleted)", folder.file_name()?.to_str()?);
    if fs::read_link(&place).ok()? != Path::new(&expected) {
        return None;
    }
    let file = File::options().read(true).write(true).open(place).ok()?;
    let tails = Tails::map(&file)?;
    let number = tails.claim(&file)?;
    Some((tails, number))
}

impl Spool {
    pub(super) fn create(folder: &Path) -> io::Result<Self> {
        let tail = claim_tail(folder);
        let number = tail.as_ref().map(|(_, number)| format!(".{number}"));
        // The time sorts the spools, and tells apart the programs that one process executes.
        let name = format!(
            "{:020}-{}{}.{EXTENSION}",
            system::now_ns(),
            system::pid(),
            number.unwrap_or_default()
        );
        let mut options = OpenOptions::new();
        let file = options
            .read(true)
            .write(true)
            .create_new(true)
            .mode(0o600)
            .open(folder.join(name))?;
        // The lock ends with the process, which tells the launcher that no more will come.
        let _ = file.lock();
        system::keep_open(&file);
        let mut spool = Self {
            identity: identity(&file)?,
            file: ManuallyDrop::new(file),
            len: 0,
            tail,
            lock_path: folder.join(LOCK_FILE),
            launcher_seen_ns: 0,
        };
        spool.write_through(&[0; HEADER_BYTES])?;
        Ok(spool)
    }

    fn tail(&self) -> Option<&Tail> {
        let (tails, number) = self.tail.as_ref()?;
        tails.get(*number)
    }

    pub(super) fn write(&mut self, bytes: &[u8]) -> io::Result<()> {
        match self.tail().is_some_and(|tail| tail.append(bytes)) {
            true => Ok(()),
            false => self.write_through(bytes),
        }
    }

    /// Moves the tail to the file, followed by `bytes`.
    fn write_through(&mut self, bytes: &[u8]) -> io::Result<()> {
        let mut len = self.len;
        for piece in self.tail().map(Tail::held).into_iter().chain([bytes]) {
            self.write_at(piece, len)?;
            len += piece.len() as u64;
        }
        self.len = len;
        self.tail().inspect(|tail| tail.restart_at(len));
        Ok(())
    }

    pub(super) fn write_reason(&self, reason: &str) -> io::Result<()> {
        self.write_at(&reason.as_bytes()[..reason.len().min(HEADER_BYTES)], 0)
    }

    fn write_at(&self, bytes: &[u8], offset: u64) -> io::Result<()> {
        if identity(&self.file)? != self.identity {
            return Err(io::Error::other("the program closed the file"));
        }
        // Passing the limit would raise a signal that kills the host.
        if offset + bytes.len() as u64 > system::file_size_limit() {
            return Err(io::ErrorKind::FileTooLarge.into());
        }
        self.file.write_all_at(bytes, offset)
    }

    /// Without a launcher to empty it, the spool would grow for as long as the host runs.
    pub(super) fn is_abandoned(&mut self) -> bool {
        let now = system::now_ns();
        if now - self.launcher_seen_ns < LAUNCHER_CHECK_NS {
            return false;
        }
        self.launcher_seen_ns = now;
        match File::open(&self.lock_path) {
            Ok(lock) => lock.try_lock_shared().is_ok(),
            Err(error) => error.kind() == io::ErrorKind::NotFound,
        }
    }
}
