//! Finds the model in a local folder.

use std::path::{Path, PathBuf};
use std::{fs, io};

use super::choice;
use crate::ErrorKind;
use crate::diagnostic::Fault;

/// Deep enough for `snapshots/COMMIT/QUANTISATION/FILE` in Hugging Face's cache.
pub(super) const MAX_DEPTH: usize = 3;
/// Bounds the search when the folder is somebody's home.
const MAX_FOLDERS: usize = 1000;

/// Subfolders count only if the folder itself has no model.
pub(super) fn only_model(folder: &Path) -> Result<PathBuf, Fault> {
    let mut names = model_files(folder, 0)?;
    if names.iter().all(|name| choice::is_companion(name)) {
        names = model_files(folder, MAX_DEPTH)?;
    }
    let spell = |name: &str| folder.join(name).display().to_string();
    choice::only(&choice::models(&names), "folder", spell).map(|name| folder.join(name))
}

/// The relative names of the model files down to `depth` subfolders. Hidden ones are left out.
pub(super) fn model_files(root: &Path, depth: usize) -> io::Result<Vec<String>> {
    let (mut names, mut folders) = (Vec::new(), vec![(String::new(), 0)]);
    for at in 0..MAX_FOLDERS {
        let Some((prefix, level)) = folders.get(at).cloned() else {
            break;
        };
        let entries = match fs::read_dir(root.join(&prefix)) {
            Err(_) if level > 0 => continue,
            entries => entries?,
        };
        for entry in entries.flatten() {
            let name = entry.file_name().to_string_lossy().into_owned();
            if name.starts_with('.') {
                continue;
            }
            if entry.path().is_dir() {
                folders.extend((level < depth).then(|| (format!("{prefix}{name}/"), level + 1)));
            } else if choice::is_model_file(&name) {
                names.push(format!("{prefix}{name}"));
            }
        }
    }
    Ok(names)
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
