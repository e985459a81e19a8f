//! Finds a model's files in the local Ollama store.

mod tensors;

use std::path::{Path, PathBuf};
use std::{env, fs};

use serde::Deserialize;

use crate::diagnostic::Fault;
use crate::place::{Place, path_setting, stays_inside};
use crate::{Error, ErrorKind, Model, Reader};

const MAX_MANIFEST_BYTES: u64 = 16 << 20;
/// What a name may leave out: the host, then the namespace.
const DEFAULTS: [&str; 2] = ["registry.ollama.ai", "library"];
/// The start of a layer's media type.
const IMAGE: &str = "application/vnd.ollama.image.";

#[derive(Deserialize)]
struct Manifest {
    layers: Option<Vec<Layer>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Layer {
    media_type: String,
    digest: String,
    #[serde(default)]
    name: String,
}

enum Weights {
    Gguf(Place),
    Tensors { blobs: Vec<Place>, config: Place },
}

/// `name` is `[[HOST/]NAMESPACE/]NAME[:TAG]`, and `location` is how the user wrote it.
pub(super) fn open(reader: Reader, name: &str, location: &str) -> Result<Model, Error> {
    match find(name).map_err(|fault| fault.at(location))? {
        Weights::Gguf(file) => reader.read(&file),
        Weights::Tensors { blobs, config } => tensors::read(reader, &blobs, &config),
    }
}

pub(super) fn is_installed(name: &str) -> bool {
    installed(name).is_some()
}

fn find(name: &str) -> Result<Weights, Fault> {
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

fn weights(store: &Path, manifest: PathBuf) -> Result<Weights, Fault> {
    let advice = "its manifest is corrupt; pull the model again";
    let corrupt = || Fault::new(ErrorKind::Corrupt, advice);
    let text = Place::Path(manifest).text(MAX_MANIFEST_BYTES)?;
    let manifest: Manifest = serde_json::from_str(&text).map_err(|_| corrupt())?;
    let layers = |kind: &'static str| {
        let all = manifest.layers.iter().flatten();
        all.filter(move |layer| layer.media_type.strip_prefix(IMAGE) == Some(kind))
    };
    let blob = |layer: &Layer| {
        let name = Some(layer.digest.replace(':', "-")).filter(|name| stays_inside(name));
        let path = store.join("blobs").join(name.ok_or_else(corrupt)?);
        if let Ok(false) = path.try_exists() {
            let message = format!("{} is missing; pull the model again", path.display());
            return Err(Fault::not_found(message));
        }
        Ok(Place::Path(path))
    };
    if let Some(layer) = layers("model").next() {
        return blob(layer).map(Weights::Gguf);
    }
    let own = layers("tensor").filter(|layer| !layer.name.starts_with("draft."));
    let blobs: Vec<_> = own.map(blob).collect::<Result<_, _>>()?;
    let message = match layers("json").find(|layer| layer.name == "config.json") {
        _ if blobs.is_empty() => {
            "this model has no GGUF file or tensors here, as is so for Ollama's cloud models"
        }
        Some(config) => return blob(config).map(|config| Weights::Tensors { blobs, config }),
        None => "this model has no config.json of its own, as is so for Ollama's image models",
    };
    let message = format!("{message}; name another");
    Err(Fault::new(ErrorKind::NotAModel, message))
}
