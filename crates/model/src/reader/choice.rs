//! Tells which models a list of file names holds.

use std::collections::{BTreeMap, BTreeSet};

use super::shards::ShardName;
use crate::ErrorKind;
use crate::diagnostic::Fault;
use crate::safetensors::INDEX_SUFFIX;

/// What `transformers` loads from a folder, in its order of preference.
pub(super) const USUAL_NAMES: [&str; 2] = ["model.safetensors", "model.safetensors.index.json"];
/// What llama.cpp's `-hf` takes for a draft, in just this letter case: a model that has its draft
/// layers inside is usually called `…-MTP-…`.
const DRAFT_MARKS: [&str; 4] = ["mtp-", "eagle3-", "dflash-", "dspark-"];
const MOST_SHOWN: usize = 40;

fn ends_with(name: &str, end: &str) -> bool {
    name.to_ascii_lowercase().ends_with(end)
}

pub(super) fn is_model_file(name: &str) -> bool {
    let ends = [".gguf", ".safetensors", INDEX_SUFFIX];
    ends.iter().any(|end| ends_with(name, end))
}

/// A file for each model among `names`, which are relative paths with slashes.
pub(super) fn models<'a>(names: &'a [String]) -> Vec<&'a str> {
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
    // Other safetensors files beside or below these are parts, or the weights for another library.
    let usual = |name: &&'a str| {
        let (folder, file) = split_folder(name);
        Some((folder, USUAL_NAMES.iter().position(|usual| *usual == file)?))
    };
    let heads: BTreeSet<_> = models.iter().filter_map(usual).collect();
    models.retain(|name| {
        let head = heads.iter().find(|(folder, _)| name.starts_with(folder));
        ends_with(name, ".gguf") || head.is_none_or(|head| usual(name) == Some(*head))
    });
    let stems = models.iter().map(|name| name.strip_suffix(INDEX_SUFFIX));
    let indexed: BTreeSet<_> = stems.flatten().collect();
    models.retain(|name| {
        let shard = ShardName::parse(name).filter(|_| !ends_with(name, ".gguf"));
        shard.is_none_or(|shard| !indexed.contains(shard.prefix))
    });
    let best = models.iter().map(|name| Role::of(name)).min();
    models.retain(|name| Some(Role::of(name)) == best);
    models
}

/// The folder with its last slash, and the file.
pub(super) fn split_folder(name: &str) -> (&str, &str) {
    name.split_at(name.rfind('/').map_or(0, |slash| slash + 1))
}

/// What a file is for. Each counts only if there is none of an earlier kind.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Role {
    Model,
    Draft,
    /// A projector or an importance matrix.
    Accessory,
}

impl Role {
    fn of(name: &str) -> Self {
        let (_, file) = split_folder(name);
        let lower = file.to_ascii_lowercase();
        let is_matrix = lower.starts_with("imatrix") || lower.ends_with("imatrix.gguf");
        if is_matrix || lower.contains("mmproj") {
            Self::Accessory
        } else if lower.ends_with(".gguf") && DRAFT_MARKS.iter().any(|mark| file.contains(mark)) {
            Self::Draft
        } else {
            Self::Model
        }
    }
}

/// Whether the file goes with a model, and is not one to choose.
pub(super) fn is_companion(name: &str) -> bool {
    Role::of(name) != Role::Model
}

pub(super) fn no_model(holder: &str) -> Fault {
    let message = format!(
        "this {holder} has no .gguf or .safetensors file; look for a GGUF or safetensors build of \
         the model"
    );
    Fault::new(ErrorKind::NotAModel, message)
}

/// The one model of a `holder`, such as a folder. `spell` writes a name as the user should.
pub(super) fn only<'a>(
    models: &[&'a str],
    holder: &str,
    spell: impl Fn(&str) -> String,
) -> Result<&'a str, Fault> {
    match models {
        [only] => Ok(only),
        [] => Err(no_model(holder)),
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
