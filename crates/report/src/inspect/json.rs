//! Everything about a model as one JSON object.

use std::collections::HashSet;
use std::io::{self, Write};

use serde::{Serialize, Serializer};
use serde_json::{Map, Value, json};
use tokenroof_analysis::model::{Inspection, Problem, tensor_uses};
use tokenroof_model::Model;

use crate::dump::{Listing, Row, file_json};
use crate::metadata::{Whole, type_name};

#[derive(Serialize)]
struct Everything<'a> {
    #[serde(flatten)]
    figures: Map<String, Value>,
    #[serde(serialize_with = "as_map")]
    metadata: Vec<(&'a str, Whole<'a>)>,
    #[serde(serialize_with = "as_map")]
    metadata_types: Vec<(&'a str, String)>,
    tensors: Vec<TensorEntry<'a>>,
}

fn as_map<S: Serializer>(pairs: &[(&str, impl Serialize)], to: S) -> Result<S::Ok, S::Error> {
    to.collect_map(pairs.iter().map(|(name, value)| (name, value)))
}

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
    let mut seen = HashSet::new();
    let mut keys = Vec::from_iter(model.keys());
    keys.retain(|key| seen.insert(&key.name));
    let values = keys.iter().map(|key| (&*key.name, Whole(&key.value)));
    let types = keys.iter().map(|key| (&*key.name, type_name(key)));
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
    let everything = Everything {
        figures: document(model, inspection),
        metadata: values.collect(),
        metadata_types: types.collect(),
        tensors: tensors.collect(),
    };
    crate::document::write(everything, out)
}

/// For a model too damaged to read.
pub fn write_problems_json(problems: &[Problem], out: impl Write) -> io::Result<()> {
    crate::document::write(json!({ "problems": problems }), out)
}
