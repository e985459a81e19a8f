//! Finds the models in a local folder.

use std::path::{MAIN_SEPARATOR, Path, PathBuf};
use std::{fs, io};

use walkdir::{DirEntry, WalkDir};

use super::choice;
use crate::ErrorKind;
use crate::diagnostic::Fault;

/// Deep enough for `snapshots/COMMIT/QUANTISATION/FILE` in Hugging Face's cache.
pub(super) const MAX_DEPTH: usize = 3;
/// Bounds the search when the folder is somebody's home.
const MAX_ENTRIES: usize = 200_000;

/// Subfolders count only if the folder itself has no model.
pub(super) fn only_model(folder: &Path) -> Result<PathBuf, Fault> {
    let mut names = model_files(folder, 0)?;
    if names.iter().all(|name| choice::is_companion(name)) {
        names = model_files(folder, MAX_DEPTH)?;
    }
    let spell = |name: &str| folder.join(name).display().to_string();
    choice::only(&choice::models(&names), "folder", spell).map(|name| folder.join(name))
}

/// Those of the subfolders too.
pub(super) fn models(folder: &Path) -> Result<Vec<PathBuf>, Fault> {
    let names = model_files(folder, MAX_DEPTH)?;
    match &choice::models(&names)[..] {
        [] => Err(choice::no_model("folder")),
        models => Ok(models.iter().map(|name| folder.join(name)).collect()),
    }
}

/// The model files in the folder of `file`.
pub(super) fn beside(file: &Path) -> Vec<String> {
    model_files(&file.with_file_name("."), 0).unwrap_or_default()
}

/// The relative names of the model files down to `depth` subfolders. Hidden ones are left out.
pub(super) fn model_files(root: &Path, depth: usize) -> io::Result<Vec<String>> {
    // Only a subfolder that cannot be read is passed over.
    fs::read_dir(root)?;
    let is_shown = |entry: &DirEntry| !entry.file_name().to_string_lossy().starts_with('.');
    let walk = WalkDir::new(root).min_depth(1).max_depth(depth + 1);
    let entries = walk.follow_links(true).into_iter().filter_entry(is_shown);
    let files = entries.take(MAX_ENTRIES).flatten();
    let names = files.filter_map(|entry| {
        let name = entry.path().strip_prefix(root).ok()?.to_string_lossy();
        let is_model = !entry.file_type().is_dir() && choice::is_model_file(&name);
        is_model.then(|| name.replace(MAIN_SEPARATOR, "/"))
    });
    Ok(names.collect())
}

pub(super) fn in_place_of_a_file(folder: &Path) -> Fault {
    let first = model_files(folder, 0).unwrap_or_default().into_iter().min();
    let example = first.map(|name| format!(", such as {}", folder.join(name).display()));
    let message = format!(
        "this is a directory; name a file{}",
        example.unwrap_or_default()
    );
    Fault::new(ErrorKind::Io(io::ErrorKind::IsADirectory), message)
}
