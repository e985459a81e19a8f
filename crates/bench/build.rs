//! Lists the sources that the binary carries, so that a new file needs no entry anywhere.

use std::path::{Path, PathBuf};
use std::{env, fs};

use walkdir::WalkDir;

fn main() {
    embed("python", &["py"], "python_files.rs");
    embed("src/backend/cuda/kernels", &["cu", "cuh"], "cuda_files.rs");
}

/// Writes a slice of each file's name and text. Tools leave their caches in these folders, which
/// is why they are not taken with `include_dir`.
fn embed(folder: &str, extensions: &[&str], list: &str) {
    println!("cargo::rerun-if-changed={folder}");
    let mut entries = String::new();
    for entry in WalkDir::new(folder).sort_by_file_name() {
        let path = entry.expect("the folder can be read").into_path();
        if extensions
            .iter()
            .any(|it| path.extension() == Some(it.as_ref()))
        {
            let name = path
                .strip_prefix(folder)
                .expect("the file is in the folder");
            let from_root = Path::new("/").join(&path);
            let file = format!("concat!(env!(\"CARGO_MANIFEST_DIR\"), {from_root:?})");
            entries += &format!("({name:?}, include_str!({file})),");
        }
    }
    let out = PathBuf::from(env::var_os("OUT_DIR").expect("cargo runs this"));
    fs::write(out.join(list), format!("&[{entries}]")).expect("the list can be written");
}
