//! Internal to tokenroof, with no stable API: files as editors, shells and spreadsheets save them.
#![doc(hidden)]

pub mod decode;
pub mod number;
pub mod sheet;

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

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
    let mut files = Vec::new();
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        let path = entry.path();
        let extension = path.extension().unwrap_or_default();
        if entry.file_name().as_encoded_bytes().starts_with(b".") {
            continue;
        }
        // Links to folders are not followed: they may form a loop.
        if entry.file_type()?.is_dir() {
            files.extend(files_under(&path, extensions)?);
        } else if (extensions.iter()).any(|wanted| extension.eq_ignore_ascii_case(wanted))
            && path.is_file()
        {
            files.push(path);
        }
    }
    files.sort();
    Ok(files)
}
