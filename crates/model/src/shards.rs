//! Finds the other files of a split model and checks that they belong together.

use std::collections::{HashMap, HashSet};
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::{iter, thread};

use crate::diagnostic::Fault;
use crate::safetensors::{INDEX_SUFFIX, Index};
use crate::source::Place;
use crate::{Error, ErrorKind, Format, Model, Reader, Shard, WarningKind};

const READ_AT_ONCE: usize = 8;

/// A file name of the form `PREFIX-00001-of-00003SUFFIX`.
pub(crate) struct ShardName<'a> {
    pub(crate) prefix: &'a str,
    number: &'a str,
    pub(crate) count: &'a str,
    pub(crate) suffix: &'a str,
}

impl<'a> ShardName<'a> {
    pub(crate) fn parse(name: &'a str) -> Option<Self> {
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
        let Self {
            prefix,
            count,
            suffix,
            ..
        } = self;
        format!(
            "{prefix}-{number:00$}-of-{count}{suffix}",
            self.number.len()
        )
    }
}

/// A safetensors header says nothing of other files, so the name must.
pub(crate) fn by_name(name: &str) -> Option<Shard> {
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

/// Reads the set that `place` is any one shard of, or just that file if it is whole.
pub(crate) fn read_set(reader: Reader, place: &Place) -> Result<Model, Error> {
    let given = reader.file(place)?;
    let Some(shard) = given.files[0].shard else {
        return Ok(given);
    };
    let name = place.name();
    let parts = ShardName::parse(&name);
    if matches!(given.files[0].format, Format::Safetensors {})
        && let Some(parts) = &parts
    {
        let stem = parts.prefix.trim_end_matches(".safetensors");
        let index = place.sibling(&format!("{stem}{INDEX_SUFFIX}"));
        // The names alone find the set if its index is absent, damaged or another set's.
        if let Some(Ok(index)) = index.as_ref().map(Index::read)
            && index.files().contains(&*name)
        {
            return gather_indexed(reader, place, &index, Some(given));
        }
    }
    let places = places_by_name(place, shard, parts)?;
    let model = gather(reader, &places, Some(given), |number, member| {
        let (expected, found) = (Some(Shard { number, ..shard }), member.files[0].shard);
        if matches!(member.files[0].format, Format::Safetensors {}) {
            member.files[0].shard = expected;
        } else if found != expected {
            return Err(format!(
                "its header says {}, not {}",
                describe(found),
                describe(expected)
            ));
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

pub(crate) fn read_indexed(reader: Reader, place: &Place) -> Result<Model, Error> {
    gather_indexed(reader, place, &Index::read(place)?, None)
}

fn gather_indexed(
    reader: Reader,
    beside: &Place,
    index: &Index,
    given: Option<Model>,
) -> Result<Model, Error> {
    let mut promised = HashMap::<_, Vec<_>>::new();
    for (tensor, file) in &index.weight_map {
        promised.entry(file.as_str()).or_default().push(tensor);
    }
    let names = Vec::from_iter(index.files());
    let places: Vec<_> = names
        .iter()
        .filter_map(|name| beside.sibling(name))
        .collect();
    let count = places.len() as u32;
    gather(reader, &places, given, |number, member| {
        member.files[0].shard = (count > 1).then_some(Shard {
            number,
            count,
            total_tensors: Some(index.weight_map.len() as u64),
        });
        let held: HashSet<_> = member.tensors.iter().map(|tensor| &tensor.name).collect();
        match promised[names[number as usize - 1]]
            .iter()
            .find(|name| !held.contains(*name))
        {
            Some(absent) => Err(format!("it lacks {absent}, which the index puts there")),
            None => Ok(()),
        }
    })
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
fn gather(
    reader: Reader,
    places: &[Place],
    given: Option<Model>,
    admit: impl Fn(u32, &mut Model) -> Result<(), String>,
) -> Result<Model, Error> {
    let (mut members, mut missing) = (Vec::new(), Vec::new());
    for (at, outcome) in read_each(reader, places, given) {
        match outcome {
            Ok(mut member) => {
                admit(at as u32 + 1, &mut member)
                    .map_err(|cause| mismatch(&places[at].location(), &cause))?;
                members.push(member);
            }
            Err(failure) if failure.is_not_found() => missing.push(&places[at]),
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
    let mut model = members
        .into_iter()
        .reduce(append)
        .expect("a set has a shard");
    model
        .warnings
        .extend(absences.map(|absence| absence.into_warning(WarningKind::MissingShard)));
    check_names(&model)?;
    Ok(model)
}

/// Each outcome with its place's position, in order. A failure other than absence ends the reading.
fn read_each(
    reader: Reader,
    places: &[Place],
    given: Option<Model>,
) -> Vec<(usize, Result<Model, Error>)> {
    let known = given.and_then(|given| {
        let at = places
            .iter()
            .position(|place| place.location() == given.files[0].location)?;
        Some((at, Ok(given)))
    });
    let skipped = known.as_ref().map(|(at, _)| *at);
    let outcomes = Mutex::new(Vec::from_iter(known));
    let next = AtomicUsize::new(0);
    let work = || {
        let turns = iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed));
        for at in turns
            .take_while(|&at| at < places.len())
            .filter(|&at| Some(at) != skipped)
        {
            let outcome = reader.file(&places[at]);
            if outcome
                .as_ref()
                .is_err_and(|failure| !failure.is_not_found())
            {
                next.store(places.len(), Ordering::Relaxed);
            }
            outcomes
                .lock()
                .expect("no holder panics")
                .push((at, outcome));
        }
    };
    thread::scope(|scope| {
        for _ in 1..READ_AT_ONCE.min(places.len()) {
            // Without more threads, this one reads them all.
            let _ = thread::Builder::new().spawn_scoped(scope, work);
        }
        work();
    });
    let mut outcomes = outcomes.into_inner().expect("no holder panics");
    outcomes.sort_by_key(|(at, _)| *at);
    outcomes
}

/// Only the first shard's keys describe the model.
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

fn mismatch(location: &str, cause: &str) -> Error {
    let message =
        format!("the shards do not belong together: {cause}; download the whole set again");
    error(location, message)
}

fn error(location: &str, message: String) -> Error {
    Fault::new(ErrorKind::Shards, message).at(location)
}
