//! Internal to tokenroof, with no stable API: what the host and its GPUs are, and how fast its
//! memory and disk are.
#![doc(hidden)]

#[cfg(target_os = "linux")]
pub mod disk;
pub mod gpu;
pub mod host;
pub mod limits;
pub mod memory;
pub mod products;
mod program;

use std::path::{Path, PathBuf};

/// Gives a variable's value.
type Environment<'a> = &'a dyn Fn(&str) -> Option<String>;

/// A file in which the kernel says something, or nothing where it does not.
fn text(path: impl AsRef<Path>) -> String {
    std::fs::read_to_string(path).unwrap_or_default()
}

/// The number after `name`, in the first line that begins with it.
fn field(text: &str, name: &str) -> Option<u64> {
    let rest = text.lines().find_map(|line| line.strip_prefix(name))?;
    rest.split_whitespace().next()?.parse().ok()
}

fn entries(folder: impl AsRef<Path>) -> impl Iterator<Item = PathBuf> {
    let entries = std::fs::read_dir(folder).into_iter().flatten();
    entries.flatten().map(|entry| entry.path())
}
