//! Finds the other files of a split model and checks that they belong together.

use std::collections::HashMap;
use std::thread;

use super::Reader;
use crate::diagnostic::Fault;
use crate::place::Place;
use crate::{Error, ErrorKind, Format, Model, Shard, WarningKind};

const READ_AT_ONCE: usize = 8;

/// A file name of the form `PREFIX-00001-of-00003SUFFIX`.
pub(super) struct ShardName<'a> {
    pub(super) prefix: &'a str,
    number: &'a str,
    pub(super) count: &'a str,
    pub(super) suffix: &'a str,
}

impl<'a> ShardName<'a> {
    pub(super) fn parse(name: &'a str) -> Option<Self> {
        let (before, after) = name.rsplit_once("-of-")?;
        let (prefix, number) = before.rsplit_once('-')?;
        let digits = after.bytes().take_while(u8::is_ascii_digit).count();
        let (count, suffix) = after.split_at(digits);
        let numeric = number.parse::<u16>().is_ok() && count.parse::<u16>().is_ok();
        numeric.then_some(Self {
            prefix,
            number,
            count,
            suffix,
        })
    }

    fn with_number(&self, number: u32) -> String {
        let number = format!("{number:00$}", self.number.len());
        format!("{}-{number}-of-{}{}", self.prefix, self.count, self.suffix)
    }
}

/// A safetensors header says nothing of other files, so the name must.
pub(super) fn by_name(name: &str) -> Option<Shard> {
    let name = ShardName::parse(name)?;
    let (number, count): (u32, u32) = (name.number.parse().ok()?, name.count.parse().ok()?);
    // Some sets count from 0, and give their last number as the count.
    let from_zero = u32::from(number == 0);
    (number <= count && count + from_zero > 1).then_some(Shard {
        number: number + from_zero,
        count: count + from_zero,
        total_tensors: None,
    })
}

/// Reads the set that `given`, from `place`, is any one shard of. A whole file stays as it is.
pub(super) fn read_named(reader: Reader, place: &Place, given: Model) -> Result<Model, Error> {
    let Some(shard) = given.files[0].shard else {
        return Ok(given);
    };
    let places = places_by_name(place, shard, ShardName::parse(&place.name()))?;
    let model = gather(reader, &places, Some(given), |number, member| {
        let (expected, found) = (Some(Shard { number, ..shard }), member.files[0].shard);
        if matches!(member.files[0].format, Format::Safetensors {}) {
            member.files[0].shard = expected;
        } else if found != expected {
            let (found, expected) = (describe(found), describe(expected));
            return Err(format!("its header says {found}, not {expected}"));
        }
        Ok(())
    })?;
    let found = model.tensors.len() as u64;
    match shard.total_tensors {
        Some(total) if total != found && model.files.len() == places.len() => {
            let cause = format!("the set should have {total} tensors but has {found}");
            Err(mismatch(&model.files[0].location, &cause))
        }
        _ => Ok(model),
    }
}

/// Links are not followed: in Hugging Face's cache only the link has the shard's name.
fn places_by_name(
    given: &Place,
    shard: Shard,
    name: Option<ShardName>,
) -> Result<Vec<Place>, Error> {
    if shard.number > shard.count {
        let cause = format!("its header says {}", describe(Some(shard)));
        return Err(mismatch(&given.location(), &cause));
    }
    let named = by_name(&given.name()).map(|named| (named.number, named.count));
    let places = name
        .filter(|_| named == Some((shard.number, shard.count)))
        .and_then(|name| {
            let first = u32::from(name.number.parse() != Ok(0));
            (first..first + shard.count)
                .map(|number| given.sibling(&name.with_number(number)))
                .collect()
        });
    places.ok_or_else(|| {
        let Shard { number, count, .. } = shard;
        let message = format!(
            "cannot find the other shards: the header says shard {number} of {count}, so name \
             this file NAME-{number:05}-of-{count:05}.gguf and put the others beside it"
        );
        error(&given.location(), message)
    })
}

/// Reads the files at `places` and joins them. `admit` is given each with its number, from 1.
pub(super) fn gather(
    reader: Reader,
    places: &[Place],
    mut given: Option<Model>,
    admit: impl Fn(u32, &mut Model) -> Result<(), String>,
) -> Result<Model, Error> {
    let (mut members, mut missing) = (Vec::new(), Vec::new());
    let batches = places.chunks(READ_AT_ONCE);
    let outcomes = batches.flat_map(|batch| read_together(reader, batch, &mut given));
    for ((number, place), outcome) in (1..).zip(places).zip(outcomes) {
        match outcome {
            Ok(mut member) => {
                admit(number, &mut member).map_err(|cause| mismatch(&place.location(), &cause))?;
                members.push(member);
            }
            Err(failure) if failure.is_not_found() => missing.push(place),
            Err(failure) => return Err(failure),
        }
    }
    let mut absences = missing.iter().map(|place| {
        let message = format!(
            "this shard is missing (the set lacks {} of its {} files); download every shard into \
             one directory",
            missing.len(),
            places.len()
        );
        error(&place.location(), message)
    });
    if (!reader.checking || members.is_empty())
        && let Some(first) = absences.next()
    {
        return Err(first);
    }
    let joined = members.into_iter().reduce(append);
    let mut model = joined.expect("a set has a shard");
    let warnings = absences.map(|absence| absence.into_warning(WarningKind::MissingShard));
    model.warnings.extend(warnings);
    check_names(&model)?;
    Ok(model)
}

/// `given` stands for the file that it was read from.
fn read_together(
    reader: Reader,
    places: &[Place],
    given: &mut Option<Model>,
) -> Vec<Result<Model, Error>> {
    thread::scope(|scope| {
        let threads = Vec::from_iter(places.iter().map(|place| {
            let known = given.take_if(|given| given.files[0].location == place.location());
            let read = move || known.map_or_else(|| reader.file(place), Ok);
            (place, thread::Builder::new().spawn_scoped(scope, read))
        }));
        let outcomes = threads.into_iter().map(|(place, thread)| match thread {
            Ok(thread) => thread.join().expect("reading does not panic"),
            // Without more threads, this one reads them all.
            Err(_) => reader.file(place),
        });
        outcomes.collect()
    })
}

/// Only the first shard's keys describe the model.
pub(super) fn append(mut model: Model, mut next: Model) -> Model {
    for tensor in &mut next.tensors {
        tensor.file = model.files.len();
    }
    model.files.append(&mut next.files);
    model.tensors.append(&mut next.tensors);
    model.warnings.append(&mut next.warnings);
    model
}

/// Shards of two different splits of one model can have the same names and the same keys.
fn check_names(model: &Model) -> Result<(), Error> {
    let mut homes = HashMap::with_capacity(model.tensors.len());
    for tensor in &model.tensors {
        let home = *homes.entry(&tensor.name).or_insert(tensor.file);
        if home != tensor.file {
            let cause = format!("{} is also in {}", tensor.name, model.files[home].location);
            return Err(mismatch(&model.files[tensor.file].location, &cause));
        }
    }
    Ok(())
}

fn describe(shard: Option<Shard>) -> String {
    let Some(shard) = shard else {
        return "a whole model".to_owned();
    };
    let place = format!("shard {} of {}", shard.number, shard.count);
    match shard.total_tensors {
        Some(total) => format!("{place} in a set of {total} tensors"),
        None => place,
    }
}

pub(super) fn mismatch(location: &str, cause: &str) -> Error {
    let message =
        format!("the shards do not belong together: {cause}; download the whole set again");
    error(location, message)
}

fn error(location: &str, message: String) -> Error {
    Fault::new(ErrorKind::Shards, message).at(location)
}
