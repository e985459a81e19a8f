//! The differences for people.

use tokenroof_analysis::model::{Change, Difference, Summary};
use tokenroof_model::{Key, Tensor};
use tokenroof_units::size;

use crate::figures::count;
use crate::inspect::words::{or_dash, parameters, shape};
use crate::metadata::{brief, meaning, type_name};
use crate::table;
use crate::text::for_terminal;

/// Long values are shown from a little before the place where they part.
const CHARACTERS_BEFORE: usize = 24;
const ITEMS_BEFORE: usize = 2;

pub fn text(difference: &Difference) -> String {
    let locations = difference.models.map(|model| &model.files()[0].location);
    let [a, b] = locations.map(|location| for_terminal(location));
    let mut sections = vec![format!("A: {a}\nB: {b}\n"), totals(&difference.summaries)];
    if !difference.tensors.is_empty() {
        let header = ["tensor", "A", "B", "size in A", "size in B"];
        let rows: Vec<_> = difference.tensors.iter().map(tensor).collect();
        sections.push(table::render(&header, &rows, 3));
    }
    if !difference.keys.is_empty() {
        sections.push(difference.keys.iter().map(key).collect());
    }
    let both = |tensors, keys| format!("{} and {}", count(tensors, "tensor"), count(keys, "key"));
    let verdict = match (difference.tensors.len(), difference.keys.len()) {
        (0, 0) => "No differences".to_owned(),
        (tensors, keys) => both(tensors, keys) + " differ",
    };
    let alike = both(difference.same_tensors, difference.same_keys);
    sections.push(format!(
        "{verdict}; {alike} are alike. The weights themselves were not compared.\n"
    ));
    sections.join("\n")
}

fn totals(summaries: &[Summary; 2]) -> String {
    let row = |label: &str, cell: fn(&Summary) -> Option<String>| {
        let [a, b] = summaries.each_ref().map(cell).map(or_dash);
        vec![label.to_owned(), a, b]
    };
    let rows = [
        row("tensors", |model| Some(model.tensors.to_string())),
        row("parameters", |model| Some(parameters(model.parameters))),
        row("weights", |model| Some(size(model.size_bytes))),
        row("bits per weight", |model| {
            model.bits_per_weight.map(|bits| format!("{bits:.2}"))
        }),
        row("bytes per token", |model| model.bytes_per_token.map(size)),
    ];
    table::render(&["total", "A", "B"], &rows, 1)
}

fn tensor(change: &Change<Tensor>) -> Vec<String> {
    let cells = |cell: fn(&Tensor) -> String| change.sides.map(|tensor| or_dash(tensor.map(cell)));
    let forms = cells(|tensor| format!("{} {}", tensor.data_type, shape(&tensor.dims)));
    // Each row is as wide as the widest.
    let name = format!("{:.200}", change.name);
    [&[name][..], &forms, &cells(|tensor| size(tensor.size))].concat()
}

fn key(change: &Change<Key>) -> String {
    let [name, a, b] = key_words(change).map(|words| for_terminal(&words).into_owned());
    format!("{name}\n  A: {a}\n  B: {b}\n")
}

/// The key, and its value in A and in B.
pub(crate) fn key_words(change: &Change<Key>) -> [String; 3] {
    let (unit, before) = match change.sides[0].and_then(|key| key.value.as_str()) {
        Some(_) => ("character", CHARACTERS_BEFORE),
        None => ("item", ITEMS_BEFORE),
    };
    let at = change.parts_at().unwrap_or(0);
    let from = at.saturating_sub(before);
    let [a, b] = change.sides.map(|key| match key {
        Some(key) => {
            let meaning = meaning(key).map(|name| format!(" ({name})"));
            let value = brief(&key.value, from) + &meaning.unwrap_or_default();
            format!("{} {value}", type_name(key))
        }
        None => "absent".to_owned(),
    });
    match from {
        0 => [change.name.to_owned(), a, b],
        _ => [format!("{}, from {unit} {at}", change.name), a, b],
    }
}
