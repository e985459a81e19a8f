//! Finds a model's file in the local Ollama store.

use std::path::{Path, PathBuf};
use std::{env, fs};

use serde::Deserialize;

use crate::diagnostic::Fault;
use crate::place::{Place, path_setting, stays_inside};
use crate::{Error, ErrorKind, Model, Reader};

const MAX_MANIFEST_BYTES: u64 = 16 << 20;
/// What a name may leave out: the host, then the namespace.
const DEFAULTS: [&str; 2] = ["registry.ollama.ai", "library"];

#[derive(Deserialize)]
struct Manifest {
    layers: Option<Vec<Layer>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Layer {
    media_type: String,
    digest: String,
}

/// `name` is `[[HOST/]NAMESPACE/]NAME[:TAG]`, and `location` is how the user wrote it.
pub(super) fn open(reader: Reader, name: &str, location: &str) -> Result<Model, Error> {
    let file = find(name).map_err(|fault| fault.at(location))?;
    reader.read(&Place::Path(file))
}

pub(super) fn is_installed(name: &str) -> bool {
    installed(name).is_some()
}

fn find(name: &str) -> Result<PathBuf, Fault> {
    let advice = "write ollama:NAME or ollama:NAME:TAG, as `ollama list` shows it";
    manifest_path(name).ok_or_else(|| Fault::invalid(advice))?;
    let (store, manifest) = installed(name).ok_or_else(|| {
        let stores = Vec::from_iter(stores().iter().map(|store| store.display().to_string()));
        Fault::not_found(format!(
            "no such model in {}; check the name and tag with `ollama list`, run `ollama pull \
             {name}`, or set OLLAMA_MODELS to the store",
            stores.join(" or ")
        ))
    })?;
    weights(&store, manifest)
}

/// The store that has the model, and its manifest.
fn installed(name: &str) -> Option<(PathBuf, PathBuf)> {
    let parts = manifest_path(name)?;
    stores().into_iter().find_map(|store| {
        let manifest = parts.iter().try_fold(store.join("manifests"), entry)?;
        Some((store, manifest))
    })
}

/// The user's own store comes before that of the system's service.
fn stores() -> Vec<PathBuf> {
    if let Some(store) = path_setting("OLLAMA_MODELS") {
        return vec![store];
    }
    let services = ["/usr/share/ollama", "/var/lib/ollama"].map(PathBuf::from);
    let homes = env::home_dir().into_iter().chain(services);
    Vec::from_iter(homes.map(|home| home.join(".ollama").join("models")))
}

fn manifest_path(name: &str) -> Option<Vec<&str>> {
    let (path, tag) = name.rsplit_once(':').unwrap_or((name, "latest"));
    let given: Vec<_> = path.split('/').collect();
    let defaults = DEFAULTS.get(..3_usize.checked_sub(given.len())?)?;
    (stays_inside(path) && stays_inside(tag)).then(|| [defaults, &given, &[tag]].concat())
}

/// Ollama's names match in any letter case.
fn entry(folder: PathBuf, name: &&str) -> Option<PathBuf> {
    if folder.join(name).exists() {
        return Some(folder.join(name));
    }
    let mut entries = fs::read_dir(folder).ok()?.flatten();
    let alike = entries.find(|entry| entry.file_name().eq_ignore_ascii_case(name))?;
    Some(alike.path())
}

fn weights(store: &Path, manifest: PathBuf) -> Result<PathBuf, Fault> {
    let advice = "its manifest is corrupt; pull the model again";
    let corrupt = || Fault::new(ErrorKind::Corrupt, advice);
    let text = Place::Path(manifest).text(MAX_MANIFEST_BYTES)?;
    let manifest: Manifest = serde_json::from_str(&text).map_err(|_| corrupt())?;
    let mut layers = manifest.layers.iter().flatten();
    let Some(layer) = layers.find(|layer| layer.media_type == "application/vnd.ollama.image.model")
    else {
        let message =
            "this model has no GGUF file here, as is so for Ollama's cloud models; name another";
        return Err(Fault::new(ErrorKind::NotAModel, message));
    };
    let blob = layer.digest.replace(':', "-");
    if !stays_inside(&blob) {
        return Err(corrupt());
    }
    Ok(store.join("blobs").join(blob))
}
