//! Everything about a model as one JSON object.

use std::collections::HashSet;
use std::io::{self, Write};

use serde::{Serialize, Serializer};
use serde_json::{Value, json};
use tokenroof_analysis::model::{Inspection, Problem};
use tokenroof_llama::usage::tensor_uses;
use tokenroof_model::Model;

use crate::dump::{Row, file_json, rows};
use crate::metadata::{Whole, type_name};
use crate::model_notes;

#[derive(Serialize)]
struct Everything<'a> {
    #[serde(flatten)]
    figures: Value,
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

pub fn write_json(model: &Model, inspection: &Inspection, out: impl Write) -> io::Result<()> {
    let mut seen = HashSet::new();
    let mut keys = Vec::from_iter(model.keys());
    keys.retain(|key| seen.insert(&key.name));
    let values = keys.iter().map(|key| (&*key.name, Whole(&key.value)));
    let types = keys.iter().map(|key| (&*key.name, type_name(key)));
    let reads_known = inspection.summary.bytes_per_token.is_some();
    let tensors = rows(model, false).zip(tensor_uses(model));
    let tensors = tensors.map(|(row, usage)| TensorEntry {
        row,
        parameters: usage.parameters,
        bytes_per_token: reads_known.then_some(usage.bytes_per_token),
    });
    let (mut figures, [notes, cache_notes]) = (json!(inspection), model_notes::of(inspection));
    if inspection.kv_cache.is_some() {
        figures["kv_cache"]["notes"] = cache_notes.into();
    }
    figures["problems"] = inspection.problems.iter().map(problem).collect();
    figures["notes"] = notes.into();
    figures["files"] = model.files().iter().map(file_json).collect();
    figures["warnings"] = model.warnings().iter().map(ToString::to_string).collect();
    let everything = Everything {
        figures,
        metadata: values.collect(),
        metadata_types: types.collect(),
        tensors: tensors.collect(),
    };
    crate::document::write(everything, out)
}

fn problem(problem: &Problem) -> Value {
    json!({ "kind": problem.kind, "tensor_name": problem.tensor_name, "message": super::message(problem) })
}

/// For a model too damaged to read.
pub fn write_problems_json(problems: &[Problem], out: impl Write) -> io::Result<()> {
    let problems: Value = problems.iter().map(problem).collect();
    crate::document::write(json!({ "problems": problems }), out)
}
