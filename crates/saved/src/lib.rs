//! Internal to tokenroof, with no stable API: files as editors, shells and spreadsheets save them.
#![doc(hidden)]

pub mod decode;
pub mod number;
pub mod sheet;

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use walkdir::{DirEntry, WalkDir};

/// What is wrong with one file.
#[derive(Debug, thiserror::Error)]
#[error("{}: {problem}", path.display())]
pub struct FileError<P> {
    pub path: PathBuf,
    pub problem: P,
}

/// For `map_err`.
pub fn at<P, E: Into<P>>(path: &Path) -> impl Fn(E) -> FileError<P> {
    move |problem| FileError {
        path: path.to_owned(),
        problem: problem.into(),
    }
}

/// A file's bytes, taken from `bytes_left`. `None` if it has more than that.
pub fn load(path: &Path, bytes_left: &mut u64) -> io::Result<Option<Vec<u8>>> {
    let file = File::open(path)?;
    let mut bytes = Vec::new();
    // A pipe has no length, so the read is bounded too.
    let mut length = file.metadata()?.len();
    if length <= *bytes_left {
        length = file.take(*bytes_left + 1).read_to_end(&mut bytes)? as u64;
    }
    Ok(bytes_left.checked_sub(length).map(|rest| {
        *bytes_left = rest;
        bytes
    }))
}

/// The files under `folder` that have one of the `extensions`, sorted. Hidden ones are left out:
/// macOS and editors put their own beside the user's.
pub fn files_under(folder: &Path, extensions: &[&str]) -> io::Result<Vec<PathBuf>> {
    let is_shown = |entry: &DirEntry| !entry.file_name().as_encoded_bytes().starts_with(b".");
    let walk = WalkDir::new(folder).min_depth(1).sort_by_file_name();
    let mut files = Vec::new();
    for entry in walk.into_iter().filter_entry(is_shown) {
        let path = entry?.into_path();
        let extension = path.extension().unwrap_or_default();
        let is_its = |wanted: &&str| extension.eq_ignore_ascii_case(wanted);
        if extensions.iter().any(is_its) && path.is_file() {
            files.push(path);
        }
    }
    Ok(files)
}
