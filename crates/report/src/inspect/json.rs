//! Everything about a model as one JSON object.

use std::collections::HashSet;
use std::io::{self, Write};

use serde::Serialize;
use serde_json::{Map, Value, json};
use tokenroof_analysis::model::{Inspection, Problem, tensor_uses};
use tokenroof_model::Model;

use crate::dump::{Listing, Row, file_json};
use crate::json_object::JsonObject;
use crate::metadata::{Whole, type_name};

const FORMAT_VERSION: u32 = 1;

#[derive(Serialize)]
struct TensorEntry<'a> {
    #[serde(flatten)]
    row: Row<'a>,
    parameters: u64,
    bytes_per_token: Option<u64>,
}

/// The object without its long parts, which are the metadata and the tensors.
pub fn document(model: &Model, inspection: &Inspection) -> Map<String, Value> {
    let Value::Object(mut object) = json!(inspection) else {
        unreachable!("a struct becomes an object");
    };
    let warnings = model.warnings().iter().map(ToString::to_string);
    object.insert(
        "files".to_owned(),
        model.files().iter().map(file_json).collect(),
    );
    object.insert("warnings".to_owned(), warnings.collect());
    object
}

pub fn write_json(model: &Model, inspection: &Inspection, out: impl Write) -> io::Result<()> {
    let mut object = JsonObject::begin(out, FORMAT_VERSION)?;
    for (key, value) in document(model, inspection) {
        match value {
            Value::Array(items) => object.list(&key, items)?,
            other => object.value(&key, other)?,
        }
    }
    let mut seen = HashSet::new();
    let keys: Vec<_> = model
        .keys()
        .iter()
        .filter(|key| seen.insert(&key.name))
        .collect();
    object.map(
        "metadata",
        keys.iter().map(|key| (&*key.name, Whole(&key.value))),
    )?;
    object.map(
        "metadata_types",
        keys.iter().map(|key| (&*key.name, type_name(key))),
    )?;

    let listing = Listing {
        model,
        experts: false,
    };
    let tensors = listing
        .rows()
        .zip(tensor_uses(model))
        .map(|(row, usage)| TensorEntry {
            row,
            parameters: usage.parameters,
            bytes_per_token: inspection
                .summary
                .bytes_per_token
                .and(Some(usage.bytes_per_token)),
        });
    object.list("tensors", tensors)?;
    object.end()
}

/// For a model too damaged to read.
pub fn write_problems_json(problems: &[Problem], out: impl Write) -> io::Result<()> {
    let mut object = JsonObject::begin(out, FORMAT_VERSION)?;
    object.list("problems", problems)?;
    object.end()
}
