//! The one writer of every file that a user names. A command claims its outputs before any work.

mod content;
mod draft;
mod name_lock;
mod page;
mod results;
mod signals;

use std::fs::{self, File, TryLockError};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow, bail, ensure};

pub use self::content::Content;
pub use self::draft::Draft;
use self::name_lock::NameLock;
pub use self::page::PageFile;
pub use self::results::ResultFile;

/// As many as Linux follows.
const MAX_LINKS: usize = 40;

/// Where a view is written. Parquet's writer needs `Send`.
pub type Sink<'a> = &'a mut (dyn Write + Send);

/// A path that this command alone will write, and where it can destroy nothing but an older
/// output of the same kind.
pub struct Output {
    path: PathBuf,
    draft: Draft,
    _name: Option<NameLock>,
}

impl Output {
    pub fn claim<P: AsRef<Path>>(
        path: &Path,
        content: Content,
        inputs: impl IntoIterator<Item = P>,
    ) -> anyhow::Result<Self> {
        let (name, target) = (path.display(), followed(path));
        let cannot_write = |error| {
            anyhow!(
                "cannot write {name}: {error}; name a file in a folder that exists, has room and can be written"
            )
        };
        let Some(target) = target else {
            ensure!(
                !is_disk(path),
                "{name} is a disk, and would be lost; name a file"
            );
            let stream = File::options().append(true).open(path);
            return Ok(Self {
                path: path.to_owned(),
                draft: Draft::stream(stream.map_err(cannot_write)?),
                _name: None,
            });
        };
        ensure!(
            !path.to_string_lossy().ends_with(std::path::is_separator),
            "{name} names a folder; add the name of a file"
        );
        let is_target = |input: P| same_file::is_same_file(input, &target).unwrap_or(false);
        // Opening a pipe to compare it would wait for its writer.
        let mut inputs = inputs.into_iter().filter(|input| input.as_ref().is_file());
        ensure!(
            !inputs.any(is_target),
            "{name} is also an input, and would be lost; choose another name for the output"
        );
        let in_use = || {
            anyhow!(
                "{name} is being written already, by another tokenroof or as another output of this one; choose another name"
            )
        };
        let name_lock = NameLock::take(&target).map_err(|_| in_use())?;
        let former = match File::options().read(true).write(true).open(&target) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => None,
            opened => Some(opened.map_err(cannot_write)?),
        };
        if let Some(former) = &former {
            if matches!(former.try_lock(), Err(TryLockError::WouldBlock)) {
                return Err(in_use());
            }
            if let Some(found) = Content::of(former).map_err(cannot_write)?
                && found != content
            {
                let found = match found {
                    Content::Other => format!("exists and is not {content}"),
                    _ => format!("is {found}, not {content}"),
                };
                bail!("{name} {found}, and would be lost; choose another name, or remove it");
            }
        }
        Ok(Self {
            path: path.to_owned(),
            draft: Draft::new(target, former).map_err(cannot_write)?,
            _name: name_lock,
        })
    }

    /// For a file that is to appear before it is complete.
    pub fn draft(&mut self) -> &mut Draft {
        &mut self.draft
    }

    /// Writes the file whole or not at all.
    pub fn write(mut self, fill: impl FnOnce(Sink) -> anyhow::Result<()>) -> anyhow::Result<()> {
        match buffered(&mut self.draft, fill).and_then(|()| Ok(self.draft.publish()?)) {
            Err(error) if error.is::<io::Error>() => Err(error).with_context(|| self.failure()),
            outcome => outcome,
        }
    }

    /// What to say before the cause of a failed write.
    pub fn failure(&self) -> String {
        format!(
            "cannot write {} (make room, or write it to another disk)",
            self.path.display()
        )
    }
}

/// The plain file that `path` names or will name, so that a link keeps pointing at it. `None` for
/// a pipe, a device or an open descriptor, which are written in place.
fn followed(path: &Path) -> Option<PathBuf> {
    let mut target = path.to_owned();
    for _ in 0..MAX_LINKS {
        let folder = folder_of(&target);
        let is_descriptors =
            |real: PathBuf| real.starts_with("/proc") || real == Path::new("/dev/fd");
        if folder.canonicalize().is_ok_and(is_descriptors) {
            return None;
        }
        match fs::read_link(&target) {
            Ok(link) => target = folder.join(link),
            Err(_) => break,
        }
    }
    (target.is_file() || !target.exists()).then_some(target)
}

/// Whether a tokenroof has claimed `path`, as far as this system shows that.
pub(crate) fn is_claimed(path: &Path) -> bool {
    followed(path).is_some_and(|target| NameLock::is_taken(&target))
}

fn folder_of(path: &Path) -> &Path {
    let folder = path.parent().filter(|folder| *folder != Path::new(""));
    folder.unwrap_or(Path::new("."))
}

#[cfg(unix)]
fn is_disk(path: &Path) -> bool {
    use std::os::unix::fs::FileTypeExt;
    let about = path.metadata();
    about.is_ok_and(|about| about.file_type().is_block_device())
}

#[cfg(not(unix))]
fn is_disk(_: &Path) -> bool {
    false
}

pub fn buffered(
    out: impl Write + Send,
    fill: impl FnOnce(Sink) -> anyhow::Result<()>,
) -> anyhow::Result<()> {
    let mut out = BufWriter::with_capacity(1 << 16, out);
    fill(&mut out)?;
    Ok(out.flush()?)
}
