//! What is said on stderr beside the rows.

use tokenroof_model::{Format, Model, ModelFile, Tensor};

use super::Listing;
use super::csv::DIM_COLUMNS;

/// A few lines about the files and the model.
pub fn summary(model: &Model) -> Vec<String> {
    let mut lines: Vec<_> = model.files().iter().map(describe).collect();
    lines.extend(model.name().map(|name| format!("name: {name}")));
    lines.extend(model.architecture().map(|it| format!("architecture: {it}")));
    let (tensors, count) = (model.tensors().iter(), model.tensors().len());
    let bytes: u128 = tensors.map(|tensor| u128::from(tensor.size)).sum();
    let rounded = tokenroof_units::bytes(bytes as f64);
    lines.push(format!("tensors: {count}, {bytes} bytes ({rounded})"));
    lines
}

fn describe(file: &ModelFile) -> String {
    let mut facts = Vec::new();
    if let Format::Gguf {
        version,
        big_endian,
        alignment,
        key_count,
        ..
    } = file.format
    {
        facts.push(format!("GGUF version {version}"));
        facts.extend(big_endian.then(|| "big-endian".to_owned()));
        let keys = if key_count == 1 { "key" } else { "keys" };
        facts.push(format!("{key_count} {keys}, alignment {alignment}"));
    } else if let Format::Safetensors { .. } = file.format {
        facts.push("safetensors".to_owned());
    }
    facts.push(format!("data from byte {}", file.data_offset));
    if let Some(shard) = file.shard {
        facts.push(format!("shard {} of {}", shard.number, shard.count));
    }
    if file.len.is_none() {
        facts.push("a stream, so not checked for missing data".to_owned());
    }
    format!("file: {} ({})", file.location, facts.join(", "))
}

/// The model's own warnings, then what this listing leaves out.
pub fn warnings(listing: &Listing, as_csv: bool) -> Vec<String> {
    let model = &listing.model;
    let mut warnings: Vec<_> = model.warnings().iter().map(ToString::to_string).collect();
    if let [file] = model.files()
        && let Some(shard) = file.shard
    {
        warnings.push(format!(
            "{}: this is shard {} of {} of a split model, and only its own tensors are listed; \
             --all-shards lists the set",
            file.location, shard.number, shard.count
        ));
    }
    if as_csv {
        let problem =
            "has more than four dimensions; its size counts them all, and --format json shows them";
        warnings.extend(first_case(model, problem, |tensor| {
            tensor.dims.len() > DIM_COLUMNS
        }));
    }
    if listing.experts {
        let problem = "is listed whole: its type or shape does not show where each expert lies";
        warnings.extend(first_case(model, problem, |tensor| {
            tensor.packs_experts() && tensor.expert_count().is_none()
        }));
    }
    warnings
}

fn first_case(model: &Model, problem: &str, has_it: impl Fn(&Tensor) -> bool) -> Option<String> {
    let mut cases = model.tensors().iter().filter(|tensor| has_it(tensor));
    let first = cases.next()?;
    let more = match cases.count() {
        0 => String::new(),
        more => format!(" (and {more} more like it)"),
    };
    let location = &model.files()[first.file].location;
    Some(format!("{location}: \"{}\" {problem}{more}", first.name))
}
