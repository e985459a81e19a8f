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

use tokenroof_probe::memory::{Environment, field, text};

fn entries(folder: impl AsRef<Path>) -> impl Iterator<Item = PathBuf> {
    let entries = std::fs::read_dir(folder).into_iter().flatten();
    entries.flatten().map(|entry| entry.path())
}
