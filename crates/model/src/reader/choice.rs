//! Tells which models a list of file names holds.

use std::collections::{BTreeMap, BTreeSet};

use super::shards::ShardName;
use crate::ErrorKind;
use crate::diagnostic::Fault;
use crate::safetensors::INDEX_SUFFIX;

/// What `transformers` loads from a folder, in its order of preference.
pub(super) const USUAL_NAMES: [&str; 2] = ["model.safetensors", "model.safetensors.index.json"];
const MOST_SHOWN: usize = 40;

fn ends_with(name: &str, end: &str) -> bool {
    name.to_ascii_lowercase().ends_with(end)
}

pub(super) fn is_model_file(name: &str) -> bool {
    let ends = [".gguf", ".safetensors", INDEX_SUFFIX];
    ends.iter().any(|end| ends_with(name, end))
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
    let stems = models.iter().map(|name| name.strip_suffix(INDEX_SUFFIX));
    let indexed: BTreeSet<_> = stems.flatten().collect();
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
            let (count, example) = (models.len(), spell(first));
            let mut list = models[..count.min(MOST_SHOWN)].join(", ");
            if count > MOST_SHOWN {
                list += &format!(" and {} more", count - MOST_SHOWN);
            }
            let message =
                format!("this {holder} has {count} models: {list}; name one, such as {example}");
            Err(Fault::new(ErrorKind::Ambiguous, message))
        }
    }
}
