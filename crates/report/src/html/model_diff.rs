//! The page of `diff` for two models.

use serde_json::{Value, json};
use tokenroof_analysis::model::{Change, Difference};
use tokenroof_model::Tensor;

use super::data::packed_json;
use super::document::document;
use super::names::Names;
use crate::model_diff::{key_words, tensor_side};

pub fn model_diff(difference: &Difference) -> String {
    let files = difference.models.iter().flat_map(|model| model.files());
    let names: Names = files.map(|file| file.location.as_str()).collect();
    let [a, b] = difference
        .models
        .map(|model| names.of(&model.files()[0].location));
    let warnings = difference.models.iter().flat_map(|model| model.warnings());
    let warnings = warnings.map(|warning| names.within(&warning.to_string()));
    let changes = json!({
        "tensors": difference.tensors.iter().map(tensor).collect::<Value>(),
        "keys": difference.keys.iter().map(key_words).collect::<Vec<_>>(),
    });
    let data = json!({
        "summaries": difference.summaries,
        "same_tensors": difference.same_tensors,
        "same_keys": difference.same_keys,
        "warnings": warnings.collect::<Value>(),
        "changes": packed_json(&changes),
    });
    document("model_diff", "diff", &format!("A: {a}; B: {b}"), &data)
}

fn tensor(change: &Change<Tensor>) -> Value {
    let sides = change.sides.map(|side| side.map(tensor_side));
    json!({ "name": change.name, "sides": sides })
}
