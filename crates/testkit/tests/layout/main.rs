//! Holds the code to the layout that `docs/architecture.md` gives.

mod crates;
mod modules;
mod scan;

use std::path::{Path, PathBuf};

fn root() -> PathBuf {
    // Cargo sets it when it runs a test, so that a copy of the repository checks itself.
    Path::new(&std::env::var("CARGO_MANIFEST_DIR").unwrap()).join("../..")
}

/// The name of each folder under `crates`.
fn crate_names() -> Vec<String> {
    let folders = root().join("crates").read_dir().unwrap();
    let names = folders.map(|folder| folder.unwrap().file_name().into_string().unwrap());
    names.collect()
}
