//! Writes result lines as they come, so that a crash keeps every finished case.

use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use crate::record::Record;

#[derive(Debug, thiserror::Error)]
#[error("cannot write {}: {cause}; give -o a file in a writable folder with room", path.display())]
pub struct WriteError {
    path: PathBuf,
    cause: io::Error,
}

pub struct ResultFile {
    path: PathBuf,
    file: File,
    /// The bytes of whole lines written so far.
    len: u64,
}

impl ResultFile {
    /// Fails at once if `path` cannot be written. What it holds stays until the first record.
    pub fn open(path: &Path) -> Result<Self, WriteError> {
        match File::options().append(true).create(true).open(path) {
            Ok(file) => Ok(Self {
                path: path.to_owned(),
                file,
                len: 0,
            }),
            Err(cause) => Err(WriteError {
                path: path.to_owned(),
                cause,
            }),
        }
    }

    /// As `open`, but what it holds is kept.
    pub fn extend(path: &Path) -> Result<Self, WriteError> {
        let opened = Self::open(path)?;
        let about = opened
            .file
            .metadata()
            .map_err(|cause| opened.error(cause))?;
        Ok(Self {
            len: about.len(),
            ..opened
        })
    }

    /// Does now what the first record would.
    pub fn drop_earlier_run(&self) -> Result<(), WriteError> {
        (self.keep_only_whole_lines()).map_err(|cause| self.error(cause))
    }

    fn error(&self, cause: io::Error) -> WriteError {
        let path = self.path.clone();
        WriteError { path, cause }
    }

    pub fn append(&mut self, record: &Record) -> Result<(), WriteError> {
        self.write_line(&line(record)).map_err(|cause| {
            // The write's own error is the one to report.
            let _ = self.keep_only_whole_lines();
            self.error(cause)
        })
    }

    fn write_line(&mut self, line: &str) -> io::Result<()> {
        if self.len == 0 {
            self.keep_only_whole_lines()?;
        }
        self.file.write_all(line.as_bytes())?;
        self.len += line.len() as u64;
        Ok(())
    }

    fn keep_only_whole_lines(&self) -> io::Result<()> {
        if self.file.metadata()?.is_file() {
            // Windows does not let a handle that appends also truncate.
            File::options()
                .write(true)
                .open(&self.path)?
                .set_len(self.len)?;
        }
        Ok(())
    }
}

/// A record as one line of JSON, with its line break.
pub fn line(record: &Record) -> String {
    serde_json::to_string(record).expect("a record has only string keys") + "\n"
}
