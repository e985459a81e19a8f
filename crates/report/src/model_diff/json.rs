//! Every difference, with whole values.

use std::io::{self, Write};

use serde::Serialize;
use serde_json::{Value, json};
use tokenroof_analysis::model::{Change, Difference};
use tokenroof_model::{Key, Tensor};

use crate::document;
use crate::metadata::{Whole, type_name};

#[derive(Serialize)]
struct Document<'a> {
    #[serde(flatten)]
    rest: Value,
    /// Not in a `Value`, which would give an `f32` more digits.
    metadata: Vec<KeyEntry<'a>>,
}

#[derive(Serialize)]
struct KeyEntry<'a> {
    key: &'a str,
    change: &'a str,
    a: Option<KeySide<'a>>,
    b: Option<KeySide<'a>>,
}

#[derive(Serialize)]
struct KeySide<'a> {
    #[serde(rename = "type")]
    stored_as: String,
    value: Whole<'a>,
}

pub fn write_json(difference: &Difference, out: impl Write) -> io::Result<()> {
    let totals = |side: usize| {
        let summary = &difference.summaries[side];
        json!({
            "path": difference.models[side].files()[0].location,
            "architecture": summary.architecture,
            "tensor_count": summary.tensors,
            "parameters": summary.parameters,
            "size_bytes": summary.size_bytes,
            "bits_per_weight": summary.bits_per_weight,
            "bytes_per_token": summary.bytes_per_token,
        })
    };
    let warnings = difference.models.iter().flat_map(|model| model.warnings());
    let rest = json!({
        "kind": "models",
        "same": difference.is_empty(),
        "a": totals(0),
        "b": totals(1),
        "warnings": warnings.map(ToString::to_string).collect::<Value>(),
        "tensors": difference.tensors.iter().map(tensor).collect::<Value>(),
    });
    let metadata = difference.keys.iter().map(key).collect();
    document::write(Document { rest, metadata }, out)
}

fn tensor(change: &Change<Tensor>) -> Value {
    let [a, b] = change.sides.map(|tensor| tensor.map(tensor_side));
    json!({ "tensor_name": change.name, "change": kind(change), "a": a, "b": b })
}

pub(crate) fn tensor_side(tensor: &Tensor) -> Value {
    json!({ "type": tensor.data_type.to_string(), "dims": tensor.dims, "size_bytes": tensor.size })
}

fn key<'a>(change: &Change<'a, Key>) -> KeyEntry<'a> {
    let side = |key: &'a Key| KeySide {
        stored_as: type_name(key),
        value: Whole(&key.value),
    };
    let [a, b] = change.sides.map(|key| key.map(side));
    KeyEntry {
        key: change.name,
        change: kind(change),
        a,
        b,
    }
}

fn kind<T>(change: &Change<T>) -> &'static str {
    match change.sides {
        [None, _] => "added",
        [_, None] => "removed",
        _ => "changed",
    }
}
