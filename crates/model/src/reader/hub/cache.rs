//! The caches that Hugging Face's tools and llama.cpp fill. Both have the same layout.

use std::path::{Path, PathBuf};

use super::Name;
use crate::place::{Place, path_setting, stays_inside};
use crate::reader::{choice, folder};
use crate::{Error, Model, Reader};

const MAX_REFERENCE_BYTES: u64 = 1024;

/// `None` if no cache has anything of the model.
pub(super) fn open(reader: Reader, name: &Name) -> Option<Result<Model, Error>> {
    let mut failure = None;
    for snapshot in snapshots(name) {
        match open_in(reader, name, &snapshot) {
            Some(Ok(model)) => return Some(Ok(model)),
            outcome => failure = failure.or(outcome),
        }
    }
    failure
}

fn open_in(reader: Reader, name: &Name, snapshot: &Path) -> Option<Result<Model, Error>> {
    if let Some(file) = name.file() {
        let file = Some(snapshot.join(file)).filter(|file| file.exists())?;
        return Some(reader.read(&Place::Path(file)));
    }
    let files = Some(files_in(snapshot)).filter(|files| !files.is_empty())?;
    let (file, reader) = (name.choose(&files), reader.all_shards(true));
    Some(file.and_then(|file| reader.read(&Place::Path(snapshot.join(file)))))
}

/// `None` if no cache has a model of the repository.
pub(super) fn list(name: &Name) -> Option<Result<Vec<String>, Error>> {
    let files = Vec::from_iter(snapshots(name).flat_map(|snapshot| files_in(&snapshot)));
    (!files.is_empty()).then(|| name.models(&files))
}

/// A companion that is alone here need not be alone in the repository, so it never counts.
fn files_in(snapshot: &Path) -> Vec<String> {
    let mut files = folder::model_files(snapshot, folder::MAX_DEPTH).unwrap_or_default();
    files.retain(|file| !choice::is_companion(file));
    files
}

fn snapshots(name: &Name) -> impl Iterator<Item = PathBuf> {
    let usual = path_setting("HF_HUB_CACHE")
        .or_else(|| path_setting("HUGGINGFACE_HUB_CACHE"))
        .or_else(|| Some(super::home()?.join("hub")));
    let caches = path_setting("LLAMA_CACHE").into_iter().chain(usual);
    caches.filter_map(|cache| {
        let repository = cache.join(format!("models--{}", name.id().replace('/', "--")));
        let reference = Place::Path(repository.join("refs").join(name.revision()));
        let reference = reference.text(MAX_REFERENCE_BYTES);
        let commit = reference.as_deref().map_or(name.revision(), str::trim);
        stays_inside(commit).then(|| repository.join("snapshots").join(commit))
    })
}
