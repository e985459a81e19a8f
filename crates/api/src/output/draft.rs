//! A file that has no name until it is published, so that no ending of the process leaves it behind.

use std::fs::{File, Metadata};
use std::io::{self, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use tempfile::{Builder, NamedTempFile, PersistError};

use super::{folder_of, signals};

pub struct Draft {
    pub(super) file: File,
    /// `None` once it is published, and for a stream.
    pub(super) target: Option<PathBuf>,
    /// The name that it has or will have. `None` for a stream.
    path: Option<PathBuf>,
    /// The file that it will replace, kept open for its lock.
    pub(super) former: Option<File>,
}

impl Draft {
    pub(super) fn stream(file: File) -> Self {
        Self {
            file,
            target: None,
            path: None,
            former: None,
        }
    }

    pub(super) fn new(target: PathBuf, former: Option<File>) -> io::Result<Self> {
        let file = nameless(folder_of(&target))?;
        Ok(Self {
            file,
            path: Some(target.clone()),
            target: Some(target),
            former,
        })
    }

    pub fn is_published(&self) -> bool {
        self.target.is_none()
    }

    pub fn is_stream(&self) -> bool {
        self.path.is_none()
    }

    /// Leaves of it only its last `len` bytes, behind `start`. A reader sees one file or the other.
    pub fn keep_end(&mut self, start: &[u8], len: u64) -> io::Result<()> {
        let path = self.path.clone().ok_or(io::ErrorKind::NotSeekable)?;
        let mut shorter = nameless(folder_of(&path))?;
        shorter.write_all(start)?;
        self.file.seek(SeekFrom::End(-(len as i64)))?;
        io::copy(&mut self.file, &mut shorter)?;
        let longer = std::mem::replace(&mut self.file, shorter);
        if self.is_published() {
            (self.target, self.former) = (Some(path), Some(longer));
            self.publish()?;
        }
        Ok(())
    }

    /// Gives it its name. What is written afterwards goes to the named file.
    pub fn publish(&mut self) -> io::Result<()> {
        let Some(target) = &self.target else {
            return Ok(());
        };
        let former = self.former.as_ref().map(File::metadata).transpose()?;
        // Some file systems tell of a full disk only now.
        self.file.sync_data()?;
        let _held = signals::hold();
        let named = named(&self.file, folder_of(target), former.as_ref())?;
        // On Windows a lock would keep readers out too.
        let _ = cfg!(unix).then(|| named.as_file().try_lock());
        self.file = match self.former.take() {
            Some(former) => {
                // Windows replaces no file that is open.
                drop(former);
                named
                    .persist(target)
                    .or_else(|failed| overwrite_mounted(target, failed))?
            }
            None => named.persist_noclobber(target)?,
        };
        self.target = None;
        Ok(())
    }
}

impl Write for Draft {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.file.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.flush()
    }
}

fn nameless(folder: &Path) -> io::Result<File> {
    #[cfg(target_os = "linux")]
    {
        use rustix::fs::{Mode, OFlags, open};
        // Unlike a temporary file, it has the usual permissions.
        let flags = OFlags::TMPFILE | OFlags::RDWR | OFlags::CLOEXEC;
        if let Ok(file) = open(folder, flags, Mode::from_raw_mode(0o666)) {
            return Ok(file.into());
        }
    }
    folder.metadata()?;
    // Its own error would name a file that the user never asked for.
    tempfile::tempfile_in(folder).map_err(|error| error.kind().into())
}

/// `file` under a passing name, since only a rename replaces another file in one step.
fn named(mut file: &File, folder: &Path, former: Option<&Metadata>) -> io::Result<NamedTempFile> {
    let mut builder = Builder::new();
    builder.prefix(".tokenroof-");
    let inherit = |file: &File| former.map_or(Ok(()), |former| inherit_access(file, former));
    #[cfg(target_os = "linux")]
    {
        use std::os::fd::AsRawFd;

        use rustix::fs::{AtFlags, CWD, linkat};
        let own = format!("/proc/self/fd/{}", file.as_raw_fd());
        let link = |path: &Path| {
            inherit(file)?;
            linkat(CWD, &own, CWD, path, AtFlags::SYMLINK_FOLLOW)?;
            file.try_clone()
        };
        if let Ok(linked) = builder.make_in(folder, link) {
            return Ok(linked);
        }
    }
    let mut copy = builder.make_in(folder, |path| File::create_new(path))?;
    inherit(copy.as_file())?;
    file.rewind()?;
    io::copy(&mut file, copy.as_file_mut())?;
    copy.as_file().sync_data()?;
    Ok(copy)
}

/// A single file that is mounted into a container cannot be renamed over.
fn overwrite_mounted(target: &Path, mut failed: PersistError) -> io::Result<File> {
    if failed.error.kind() != io::ErrorKind::ResourceBusy {
        return Err(failed.error);
    }
    let mut file = File::options()
        .read(true)
        .write(true)
        .truncate(true)
        .open(target)?;
    let _ = file.try_lock();
    failed.file.rewind()?;
    io::copy(&mut failed.file, &mut file)?;
    Ok(file)
}

/// Lets nobody read `file` who could not read `former`.
pub(super) fn inherit_access(file: &File, former: &Metadata) -> io::Result<()> {
    let permissions = former.permissions();
    #[cfg(unix)]
    let permissions = {
        use std::os::unix::fs::{MetadataExt, PermissionsExt, fchown};
        // Only root may give a file away.
        let _ = fchown(file, Some(former.uid()), None);
        let _ = fchown(file, None, Some(former.gid()));
        match file.metadata()?.gid() == former.gid() {
            true => permissions,
            false => PermissionsExt::from_mode(permissions.mode() & !0o070),
        }
    };
    // A file system without permissions may refuse even those that a file has.
    match file.metadata()?.permissions() == permissions {
        true => Ok(()),
        false => file.set_permissions(permissions),
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn a_draft_that_cannot_be_linked_is_copied_and_goes_on_growing() {
        let folder = tempfile::tempdir().unwrap();
        let target = folder.path().join("out");
        let mut draft = Draft::new(target.clone(), None).unwrap();
        let (file, name) = NamedTempFile::new_in(&folder).unwrap().into_parts();
        name.close().unwrap();
        draft.file = file;
        draft.write_all(b"one ").unwrap();
        draft.publish().unwrap();
        draft.write_all(b"two").unwrap();
        drop(draft);
        assert_eq!(fs::read(target).unwrap(), b"one two");
        assert_eq!(fs::read_dir(&folder).unwrap().count(), 1);
    }

    #[test]
    fn a_file_that_took_the_name_meanwhile_stays() {
        let folder = tempfile::tempdir().unwrap();
        let target = folder.path().join("out");
        let mut draft = Draft::new(target.clone(), None).unwrap();
        fs::write(&target, "theirs").unwrap();
        assert!(draft.publish().is_err());
        // Windows lists a nameless file until it is closed.
        drop(draft);
        assert_eq!(fs::read(target).unwrap(), b"theirs");
        assert_eq!(fs::read_dir(&folder).unwrap().count(), 1);
    }
}
