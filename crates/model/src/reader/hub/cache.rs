//! The cache that Hugging Face's tools fill.

use std::path::PathBuf;

use super::Name;
use crate::place::{Place, path_setting, stays_inside};
use crate::reader::{choice, folder};
use crate::{Error, Model, Reader};

const MAX_REFERENCE_BYTES: u64 = 1024;

/// `None` if the hub must be asked. Unless `offline`, that includes a cached model that
/// cannot be read, as when it lacks a shard.
pub(super) fn open(reader: Reader, name: &Name, offline: bool) -> Option<Result<Model, Error>> {
    let snapshot = snapshot(name)?;
    let outcome = if name.is_file() {
        let file = Some(snapshot.join(name.path)).filter(|file| file.exists())?;
        reader.read(&Place::Path(file))
    } else {
        let files = folder::model_files(&snapshot, folder::MAX_DEPTH).ok()?;
        if files.iter().all(|file| choice::is_companion(file)) {
            return None;
        }
        let (file, reader) = (name.choose(&files), reader.all_shards(true));
        file.and_then(|file| reader.read(&Place::Path(snapshot.join(file))))
    };
    (offline || outcome.is_ok()).then_some(outcome)
}

fn snapshot(name: &Name) -> Option<PathBuf> {
    let cache = path_setting("HF_HUB_CACHE")
        .or_else(|| path_setting("HUGGINGFACE_HUB_CACHE"))
        .or_else(|| Some(super::home()?.join("hub")))?;
    let repository = cache.join(format!("models--{}", name.repository.replace('/', "--")));
    let reference =
        Place::Path(repository.join("refs").join(name.revision)).text(MAX_REFERENCE_BYTES);
    let commit = reference.as_deref().map_or(name.revision, str::trim);
    stays_inside(commit).then(|| repository.join("snapshots").join(commit))
}
