//! Finds the other files of a split model and checks that they belong together.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use crate::diagnostic::Fault;
use crate::{Error, ErrorKind, Model, Shard};

pub(crate) fn open_all(path: &Path) -> Result<Model, Error> {
    let given = Model::open(path)?;
    let Some(shard) = given.files[0].shard else {
        return Ok(given);
    };
    let paths = paths_of_set(path, shard)?;
    let mut missing = paths
        .iter()
        .filter(|path| matches!(path.try_exists(), Ok(false)));
    if let Some(first) = missing.next() {
        let (absent, count) = (1 + missing.count(), shard.count);
        let message = format!(
            "this shard is missing (the set lacks {absent} of its {count} files); \
             download every shard into one directory"
        );
        return Err(error(first, message));
    }

    let mut given = Some(given);
    let mut members = Vec::new();
    for (number, member_path) in (1..).zip(&paths) {
        let member = match given.take_if(|_| number == shard.number) {
            Some(given) => given,
            None => Model::open(member_path)?,
        };
        let (expected, found) = (Some(Shard { number, ..shard }), member.files[0].shard);
        if found != expected {
            let cause = format!(
                "its header says {}, not {}",
                describe(found),
                describe(expected)
            );
            return Err(mismatch(member_path, &cause));
        }
        members.push(member);
    }
    let model = members
        .into_iter()
        .reduce(append)
        .expect("a set has two or more shards");
    check_tensors(&model, shard, &paths)?;
    Ok(model)
}

/// Links are not followed: in Hugging Face's cache only the link has the shard's name.
fn paths_of_set(path: &Path, shard: Shard) -> Result<Vec<PathBuf>, Error> {
    let tag = |number: u32| format!("-{number:05}-of-{:05}", shard.count);
    if shard.number > shard.count {
        return Err(mismatch(
            path,
            &format!("its header says {}", describe(Some(shard))),
        ));
    }
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let Some((prefix, suffix)) = name.rsplit_once(&tag(shard.number)) else {
        let message = format!(
            "cannot find the other shards: the header says shard {} of {}, so name this file \
             NAME{}.gguf and put the others beside it",
            shard.number,
            shard.count,
            tag(shard.number)
        );
        return Err(error(path, message));
    };
    let sibling = |number| path.with_file_name(format!("{prefix}{}{suffix}", tag(number)));
    Ok((1..=shard.count).map(sibling).collect())
}

fn append(mut model: Model, mut next: Model) -> Model {
    for tensor in &mut next.tensors {
        tensor.file = model.files.len();
    }
    model.files.append(&mut next.files);
    model.tensors.append(&mut next.tensors);
    model.warnings.append(&mut next.warnings);
    model
}

/// Shards of two different splits of one model can have the same names and the same keys.
fn check_tensors(model: &Model, shard: Shard, paths: &[PathBuf]) -> Result<(), Error> {
    let mut homes = HashMap::new();
    for tensor in &model.tensors {
        let home = *homes.entry(&tensor.name).or_insert(tensor.file);
        if home != tensor.file {
            let cause = format!("{} is also in {}", tensor.name, paths[home].display());
            return Err(mismatch(&paths[tensor.file], &cause));
        }
    }
    let found = model.tensors.len() as u64;
    match shard.total_tensors {
        Some(total) if total != found => {
            let cause = format!("the set should have {total} tensors but has {found}");
            Err(mismatch(&paths[0], &cause))
        }
        _ => Ok(()),
    }
}

fn describe(shard: Option<Shard>) -> String {
    let Some(Shard {
        number,
        count,
        total_tensors,
    }) = shard
    else {
        return "a whole model".to_owned();
    };
    let total = total_tensors.map(|total| format!(" in a set of {total} tensors"));
    format!("shard {number} of {count}{}", total.unwrap_or_default())
}

fn mismatch(path: &Path, cause: &str) -> Error {
    error(
        path,
        format!("the shards do not belong together: {cause}; download the whole set again"),
    )
}

fn error(path: &Path, message: String) -> Error {
    Fault::new(ErrorKind::Shards, message).at(&path.display().to_string())
}
