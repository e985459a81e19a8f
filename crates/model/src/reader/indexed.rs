//! Reads a set of safetensors files by its index, or in spite of an index that is stale. Tools that
//! convert a model often copy the original's index beside shards of their own.

use std::collections::HashSet;

use super::shards::{self, ShardName};
use super::{Neighbours, Reader, choice};
use crate::diagnostic::Warnings;
use crate::place::Place;
use crate::safetensors::{INDEX_SUFFIX, Index};
use crate::{Error, ErrorKind, Format, Model, Shard, WarningKind};

const EXTENSION: &str = ".safetensors";

/// Reads the model whose index is at `place`.
pub(super) fn read(reader: Reader, place: &Place, neighbours: Neighbours) -> Result<Model, Error> {
    let index = Index::read(place)?;
    let failure = match gather(reader, place, &index, None) {
        Err(failure) if failure.kind() == ErrorKind::Shards => failure,
        outcome => return outcome,
    };
    let successor = successor(&place.name(), &index, neighbours());
    let file = successor.and_then(|name| place.sibling(&name));
    let file = file.ok_or(failure)?;
    let model = shards::read_named(reader, &file, reader.file(&file)?)?;
    Ok(in_spite_of(place, "names other files", model))
}

/// Reads the set that `place` is any one file of, or just that file if it is whole.
pub(super) fn read_set(reader: Reader, place: &Place) -> Result<Model, Error> {
    let (given, name) = (reader.file(place)?, place.name());
    let is_safetensors = matches!(given.files[0].format, Format::Safetensors {});
    let index_place = index_name(&name).filter(|_| is_safetensors);
    let index_place = index_place.and_then(|name| place.sibling(&name));
    // The names alone find the set if its index is absent or damaged.
    match index_place.and_then(|place| Some((Index::read(&place).ok()?, place))) {
        Some((index, at)) if index.files().contains(&*name) => {
            gather(reader, &at, &index, Some(given))
        }
        Some((_, at)) => {
            let model = shards::read_named(reader, place, given)?;
            Ok(in_spite_of(&at, "names other files", model))
        }
        None => shards::read_named(reader, place, given),
    }
}

/// What the index of `file` would be called.
fn index_name(file: &str) -> Option<String> {
    let stem = match ShardName::parse(file) {
        Some(shard) => shard.prefix.trim_end_matches(EXTENSION),
        None => file.strip_suffix(EXTENSION)?,
    };
    Some(format!("{stem}{INDEX_SUFFIX}"))
}

/// The first file of the one set that has taken the place of the index's. If any file of the
/// index is there, the download is unfinished, and a file under another name is another model.
fn successor(name: &str, index: &Index, mut neighbours: Vec<String>) -> Option<String> {
    let promised = index.files();
    if neighbours.iter().any(|file| promised.contains(&**file)) {
        return None;
    }
    neighbours
        .retain(|file| file.ends_with(EXTENSION) && index_name(file).as_deref() == Some(name));
    match choice::models(&neighbours)[..] {
        [only] => Some(only.to_owned()),
        _ => None,
    }
}

/// Reads the files that the index at `place` names.
fn gather(
    reader: Reader,
    place: &Place,
    index: &Index,
    given: Option<Model>,
) -> Result<Model, Error> {
    let names = Vec::from_iter(index.files());
    let places = Vec::from_iter(names.iter().filter_map(|name| place.sibling(name)));
    let count = places.len() as u32;
    let mut model = shards::gather(reader, &places, given, |number, member| {
        member.files[0].shard = (count > 1).then_some(Shard {
            number,
            count,
            total_tensors: Some(index.weight_map.len() as u64),
        });
        Ok(())
    })?;
    let name_of = |shard: Option<Shard>| names[shard.map_or(0, |it| it.number as usize - 1)];
    let read = Vec::from_iter(model.files.iter().map(|file| name_of(file.shard)));
    let held = model.tensors.iter().map(|it| (&*it.name, read[it.file]));
    let held: HashSet<_> = held.collect();
    let promised = index.weight_map.iter().map(|it| (&**it.0, &**it.1));
    let mut misplaced = promised.filter(|it| !held.contains(it) && read.contains(&it.1));
    let Some((tensor, file)) = misplaced.next() else {
        return Ok(model);
    };
    // Shards of two sets would have some of the tensors. Another split has all, and a conversion
    // that renames them has none.
    let held: HashSet<_> = held.iter().map(|(tensor, _)| *tensor).collect();
    let found = index.weight_map.keys().filter(|it| held.contains(&***it));
    if count > 1 && (1..index.weight_map.len()).contains(&found.count()) {
        let cause = format!("it lacks {tensor}, which the index puts there");
        let at = names.partition_point(|name| *name < file);
        return Err(shards::mismatch(&places[at].location(), &cause));
    }
    for shard in model.files.iter_mut().filter_map(|it| it.shard.as_mut()) {
        shard.total_tensors = None;
    }
    Ok(in_spite_of(place, "lists other tensors", model))
}

fn in_spite_of(index: &Place, fault: &str, mut model: Model) -> Model {
    let location = index.location();
    let mut warnings = Warnings::about(&location);
    let message = format!(
        "this index {fault} than those that were read, as when a conversion copies the \
         original's; it was passed over, but a program that trusts it will fail until it is deleted"
    );
    warnings.add(WarningKind::StaleIndex, message);
    model.warnings.append(&mut warnings.list);
    model
}
