//! Tells which models a list of file names holds.

use std::collections::{BTreeMap, BTreeSet};

use crate::ErrorKind;
use crate::diagnostic::Fault;
use crate::safetensors::INDEX_SUFFIX;
use crate::shards::ShardName;

/// What `transformers` loads from a folder, in its order of preference.
pub(super) const USUAL_NAMES: [&str; 2] = ["model.safetensors", "model.safetensors.index.json"];
const MOST_SHOWN: usize = 40;

fn ends_with(name: &str, end: &str) -> bool {
    name.to_ascii_lowercase().ends_with(end)
}

pub(super) fn is_model_file(name: &str) -> bool {
    [".gguf", ".safetensors", INDEX_SUFFIX]
        .iter()
        .any(|end| ends_with(name, end))
}

/// A file for each model among `names`, which are relative paths with slashes.
pub(super) fn models(names: &[String]) -> Vec<&str> {
    let mut sets = BTreeMap::new();
    for name in names.iter().filter(|name| is_model_file(name)) {
        let shard = ShardName::parse(name);
        let set = shard.map_or((name.as_str(), "", ""), |shard| {
            (shard.prefix, shard.count, shard.suffix)
        });
        let first = sets.entry(set).or_insert(name.as_str());
        *first = name.as_str().min(first);
    }
    let mut models: Vec<_> = sets.into_values().collect();
    // Other safetensors files beside these are the same weights for another library.
    if let Some(usual) = USUAL_NAMES.into_iter().find(|usual| models.contains(usual)) {
        models.retain(|name| *name == usual || ends_with(name, ".gguf"));
    }
    let indexed: BTreeSet<_> = models
        .iter()
        .filter_map(|name| name.strip_suffix(INDEX_SUFFIX))
        .collect();
    models.retain(|name| {
        let shard = ShardName::parse(name).filter(|_| !ends_with(name, ".gguf"));
        shard.is_none_or(|shard| !indexed.contains(shard.prefix))
    });
    if !models.iter().all(|name| is_companion(name)) {
        models.retain(|name| !is_companion(name));
    }
    models
}

/// A projector or an importance matrix goes with a model, and is not one to choose.
pub(super) fn is_companion(name: &str) -> bool {
    let file = name.rsplit('/').next().unwrap_or(name).to_ascii_lowercase();
    file.contains("mmproj") || file.starts_with("imatrix") || file.ends_with("imatrix.gguf")
}

/// The one model of a `holder`, such as a folder. `spell` writes a name as the user should.
pub(super) fn only<'a>(
    models: &[&'a str],
    holder: &str,
    spell: impl Fn(&str) -> String,
) -> Result<&'a str, Fault> {
    match models {
        [only] => Ok(only),
        [] => Err(Fault::new(
            ErrorKind::NotAModel,
            format!(
                "this {holder} has no .gguf or .safetensors file; look for a GGUF or safetensors \
                 build of the model"
            ),
        )),
        [first, ..] => {
            let mut list = models[..models.len().min(MOST_SHOWN)].join(", ");
            if models.len() > MOST_SHOWN {
                list += &format!(" and {} more", models.len() - MOST_SHOWN);
            }
            let message = format!(
                "this {holder} has {} models: {list}; name one, such as {}",
                models.len(),
                spell(first)
            );
            Err(Fault::new(ErrorKind::Ambiguous, message))
        }
    }
}
