//! Reads the spools of all traced processes as they grow.

use std::fs::{self, File, TryLockError};
use std::io::{self, Read, Seek, SeekFrom};
use std::os::unix::fs::{FileExt, PermissionsExt, symlink};
use std::path::Path;

use rustix::fs::{FallocateFlags, fallocate};
use tempfile::TempDir;
use tokenroof_probe::records::Record;
use tokenroof_probe::spool::{EXTENSION, FOLDER_VARIABLE, HEADER_BYTES, LOCK_FILE, TAILS_LINK};
use tokenroof_probe::tails::{Tail, Tails};
use tokenroof_probe::wire::Wire;

use super::interpret::{Interpreter, Output};
use super::{Reach, system};

/// A spool is read, and its room given back, in pieces of this size.
const PIECE_BYTES: u64 = 1 << 20;
/// Bounds one turn's reading, so that a fast process delays neither the others nor a flush.
const PIECES_A_TURN: usize = 16;

pub(super) struct Spools {
    folder: TempDir,
    lock: Option<File>,
    /// Without them, the probes write every record to their files.
    tails: Option<(Tails, File)>,
    spools: Vec<Spool>,
}

struct Spool {
    /// `None` once nothing more can come.
    file: Option<File>,
    tail: Option<usize>,
    /// Bytes up to here have been read.
    position: u64,
    discarded: u64,
    unparsed: Vec<u8>,
    interpreter: Interpreter,
}

#[derive(PartialEq)]
enum Liveness {
    Running,
    Gone,
    Unknown,
}

/// Whether this process runs under a launcher that still records.
pub(super) fn is_being_read() -> bool {
    let folder = std::env::var_os(FOLDER_VARIABLE);
    let lock = folder.and_then(|folder| File::open(Path::new(&folder).join(LOCK_FILE)).ok());
    lock.is_some_and(|lock| matches!(lock.try_lock_shared(), Err(TryLockError::WouldBlock)))
}

fn offer_tails(folder: &Path) -> Option<(Tails, File)> {
    let (file, path) = system::file_in_memory(folder.file_name()?.to_str()?).ok()?;
    file.set_len(Tails::FILE_BYTES).ok()?;
    let tails = Tails::map(&file)?;
    symlink(path, folder.join(TAILS_LINK)).ok()?;
    Some((tails, file))
}

fn tail_number(spool: &Path) -> Option<usize> {
    let number = Path::new(spool.file_stem()?).extension()?;
    number.to_str()?.parse().ok()
}

impl Spools {
    pub(super) fn create() -> io::Result<Self> {
        let private = fs::Permissions::from_mode(0o700);
        let folder = tempfile::Builder::new()
            .prefix("tokenroof-")
            .permissions(private)
            .tempdir()?;
        let lock = File::create(folder.path().join(LOCK_FILE))?;
        // Where files cannot be locked, the probe cannot lock it either, and carries on.
        let _ = lock.lock();
        Ok(Self {
            tails: offer_tails(folder.path()),
            folder,
            lock: Some(lock),
            spools: Vec::new(),
        })
    }

    pub(super) fn folder(&self) -> &Path {
        self.folder.path()
    }

    /// Lets the probes know that they can stop.
    pub(super) fn abandon(&mut self) {
        self.lock = None;
    }

    pub(super) fn reach(&self) -> Reach {
        let reach = |spool: &Spool| match spool.interpreter.has_steps() {
            true => Reach::Steps,
            false => Reach::Library,
        };
        self.spools.iter().map(reach).max().unwrap_or_default()
    }

    /// Of the processes that may still run.
    pub(super) fn pids(&self) -> impl Iterator<Item = u32> {
        let open = self.spools.iter().filter(|spool| spool.file.is_some());
        open.map(|spool| spool.interpreter.pid())
    }

    /// Each process in the trace, with its executable.
    pub(super) fn programs(&self) -> impl Iterator<Item = (u32, &Path)> {
        self.spools
            .iter()
            .filter_map(|spool| spool.interpreter.program())
    }

    pub(super) fn read(&mut self, output: &mut Output, last_time: bool) {
        self.adopt_new();
        for spool in self.spools.iter_mut().filter(|spool| spool.file.is_some()) {
            // What a process wrote before it let go of its lock, or gave a reason, is all that it wrote.
            let (liveness, now_ns) = (spool.liveness(), system::now_ns());
            let reason = spool.reason_for_stopping();
            let tail = self.tails.as_ref().and_then(|it| it.0.get(spool.tail?));
            let pieces = if last_time { usize::MAX } else { PIECES_A_TURN };
            let at_end = spool.read(tail, output, pieces).unwrap_or_else(|error| {
                output.notice(format!(
                    "the probe's records could not be read ({error}), so later steps are missing"
                ));
                spool.file = None;
                true
            });
            if let Some(reason) = reason.filter(|_| at_end) {
                output.alert(format!(
                    "the probe switched off, so later steps are missing: {reason}"
                ));
                spool.file = None;
            } else if last_time && liveness == Liveness::Running {
                output.notice("a traced process outlived the command, and its later steps are missing; run it in the foreground".to_owned());
            }
            if last_time || (at_end && liveness == Liveness::Gone) {
                spool.file = None;
            }
            match spool.file {
                None => spool.interpreter.end(output),
                Some(_) if at_end => spool.interpreter.release(now_ns, output),
                Some(_) => {}
            }
        }
    }

    /// A spool loses its name at once, so that nothing is left on disk however the launcher ends.
    fn adopt_new(&mut self) {
        let entries = fs::read_dir(self.folder()).into_iter().flatten().flatten();
        let mut paths: Vec<_> = entries.map(|entry| entry.path()).collect();
        paths.retain(|path| path.extension().is_some_and(|it| it == EXTENSION));
        paths.sort();
        for path in paths {
            let opened = File::options().read(true).write(true).open(&path);
            if let Ok(file) = opened.and_then(|file| fs::remove_file(&path).map(|()| file)) {
                self.spools.push(Spool {
                    file: Some(file),
                    tail: tail_number(&path),
                    position: HEADER_BYTES as u64,
                    discarded: PIECE_BYTES,
                    unparsed: Vec::new(),
                    interpreter: Interpreter::default(),
                });
            }
        }
    }
}

impl Spool {
    /// The probe locks its spool before it writes the header.
    fn liveness(&self) -> Liveness {
        let begun = |file: &&File| file.metadata().is_ok_and(|file| file.len() > 0);
        match self.file.as_ref().filter(begun).map(File::try_lock_shared) {
            Some(Ok(())) => Liveness::Gone,
            Some(Err(TryLockError::WouldBlock)) => Liveness::Running,
            _ => Liveness::Unknown,
        }
    }

    /// Gives whether it got to the end.
    fn read(
        &mut self,
        tail: Option<&Tail>,
        output: &mut Output,
        pieces: usize,
    ) -> io::Result<bool> {
        let Some(mut file) = self.file.as_ref() else {
            return Ok(true);
        };
        for _ in 0..pieces {
            let end = file.metadata()?.len();
            let wanted = end.saturating_sub(self.position).min(PIECE_BYTES);
            let len = if wanted > 0 {
                file.seek(SeekFrom::Start(self.position))?;
                Some(file.take(wanted).read_to_end(&mut self.unparsed)?)
            } else {
                tail.map_or(Some(0), |tail| tail.read(self.position, &mut self.unparsed))
            };
            let len = match len {
                Some(len) => len,
                None if file.metadata()?.len() > end => continue,
                None => return Err(io::ErrorKind::UnexpectedEof.into()),
            };
            self.position += len as u64;
            let mut rest = self.unparsed.as_slice();
            while let Some((mut body, after)) = split_record(rest) {
                let record = Record::take(&mut body).ok_or(io::ErrorKind::InvalidData)?;
                self.interpreter.take(record, output);
                rest = after;
            }
            self.unparsed.drain(..self.unparsed.len() - rest.len());
            while self.position.min(end) >= self.discarded + PIECE_BYTES {
                // Not every file system can give the room back.
                let punch = FallocateFlags::PUNCH_HOLE | FallocateFlags::KEEP_SIZE;
                let _ = fallocate(file, punch, self.discarded, PIECE_BYTES);
                self.discarded += PIECE_BYTES;
            }
            if wanted == 0 || len == 0 {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn reason_for_stopping(&self) -> Option<String> {
        let (file, mut header) = (self.file.as_ref()?, [0; HEADER_BYTES]);
        file.read_at(&mut header, 0).ok()?;
        let reason = header.split(|&byte| byte == 0).next()?;
        (!reason.is_empty()).then(|| String::from_utf8_lossy(reason).into_owned())
    }
}

fn split_record(bytes: &[u8]) -> Option<(&[u8], &[u8])> {
    let (len, rest) = bytes.split_first_chunk()?;
    rest.split_at_checked(u32::from_le_bytes(*len) as usize)
}
