//! A trace file that takes its name only once it has a step, so a failed run replaces nothing.

use std::fs::{self, File, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use tempfile::TempPath;

use super::{Sink, signals};
use crate::{Fact, Info, Step, Writer};

pub struct TraceFile {
    writer: Writer<File>,
    /// The file's name until its first step, and its name from then on.
    unnamed: Option<(TempPath, PathBuf)>,
    has_steps: bool,
}

impl TraceFile {
    pub fn create(path: &Path) -> io::Result<Self> {
        signals::survive_size_limit();
        let (file, unnamed) = if path.metadata().is_ok_and(|existing| !existing.is_file()) {
            (File::options().write(true).open(path)?, None)
        } else {
            // A link keeps pointing at the trace.
            let path = fs::canonicalize(path).or_else(|_| std::path::absolute(path))?;
            let mut builder = tempfile::Builder::new();
            builder
                .prefix(".tokenroof-")
                .permissions(Permissions::from_mode(0o666));
            let folder = path.parent().unwrap_or(&path);
            // tempfile's own error would name a file that the user never asked for.
            let created = builder
                .tempfile_in(folder)
                .map_err(|error| io::Error::from(error.kind()));
            let (file, temporary) = created?.into_parts();
            (file, Some((temporary, path)))
        };
        let writer = Writer::new(file)?;
        Ok(Self {
            writer,
            unnamed,
            has_steps: false,
        })
    }

    /// Whether there is a trace at the path.
    pub fn is_saved(&self) -> bool {
        self.has_steps && self.unnamed.is_none()
    }
}

impl Sink for TraceFile {
    fn fact(&mut self, fact: &Fact) -> io::Result<()> {
        self.writer.fact(fact)
    }

    fn step(&mut self, step: &Step, _: &Info) -> io::Result<()> {
        self.has_steps = true;
        self.writer.step(step)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.writer.flush()?;
        if let Some((temporary, path)) = self.unnamed.take_if(|_| self.has_steps) {
            temporary
                .persist(path)
                .inspect_err(|_| self.has_steps = false)?;
        }
        Ok(())
    }
}
