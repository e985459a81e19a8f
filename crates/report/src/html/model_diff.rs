//! The page of `diff` for two models.

use serde_json::{Value, json};
use tokenroof_analysis::model::{Change, Difference};
use tokenroof_llama::redact::{file_name, without_folders};
use tokenroof_model::Tensor;

use super::data::packed_json;
use super::document::document;
use crate::model_diff::{key_words, tensor_side};

pub fn model_diff(difference: &Difference) -> String {
    let locations = difference.models.map(|model| &*model.files()[0].location);
    let [a, b] = locations.map(file_name);
    let warnings = difference.models.iter().flat_map(|model| {
        let locations = || model.files().iter().map(|file| file.location.as_str());
        let warnings = model.warnings().iter();
        warnings.map(move |warning| without_folders(&warning.to_string(), locations()))
    });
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
