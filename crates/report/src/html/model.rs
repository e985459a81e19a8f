//! The page of `inspect`.

use serde_json::{Value, json};
use tokenroof_analysis::model::Inspection;
use tokenroof_llama::redact::file_name;
use tokenroof_llama::usage::tensor_uses;
use tokenroof_model::Model;
use tokenroof_trace::{ModelFile, ModelTable};

use super::data::packed_json;
use super::document::document;
use super::families::styles;
use super::names::Names;
use crate::model_notes;

/// A damaged file may have a problem with every tensor.
const MOST_NOTICES: usize = 100;

pub fn model(model: &Model, inspection: &Inspection) -> String {
    let table = ModelTable::from(model);
    let mut tensors = tensor_table(&table);
    let uses = tensor_uses(model).into_iter();
    tensors["bytes_per_token"] = uses.map(|usage| usage.bytes_per_token).collect();

    let names: Names = table.files.iter().map(|file| &*file.path).collect();
    let mut facts = crate::inspect::facts(model, inspection);
    for (_, value) in &mut facts {
        *value = names.within(value);
    }

    let mut notices = model_notes::of(inspection).concat();
    notices.extend(model.warnings().iter().map(ToString::to_string));
    notices.extend(inspection.problems.iter().map(crate::inspect::message));
    notices.truncate(MOST_NOTICES);
    for notice in &mut notices {
        *notice = names.within(notice);
    }
    if notices.len() == MOST_NOTICES {
        notices.push("`tokenroof inspect --check` lists the other problems.".to_owned());
    }

    let labels = table.tensors.iter().map(|row| &row.component);
    let components = model.tensors().iter().map(|tensor| tensor.component);
    let groups = Vec::from_iter(components.clone().map(|it| it.any_expert().to_string()));
    let weights = labels
        .zip(components.clone())
        .chain(groups.iter().zip(components));
    let data = json!({
        "inspection": inspection,
        "facts": facts,
        "notices": notices,
        "components": styles(weights, [].iter()),
        "table": packed_json(&tensors),
    });
    document("model", "inspect", &model_name(&table, &names), &data)
}

/// What `page/src/model/layout.js` lays out.
pub(super) fn tensor_table(table: &ModelTable) -> Value {
    let file = |file: &ModelFile| json!({ "name": file_name(&file.path), "len": file.len });
    json!({ "files": table.files.iter().map(file).collect::<Value>(), "tensors": table.tensors })
}

pub(super) fn model_name(table: &ModelTable, names: &Names) -> String {
    let file = table.files.first().map(|file| names.of(&file.path));
    subject(table.name.as_deref(), file.as_deref())
}

/// The file's name, which tells quantisations apart, and the model's own.
pub(super) fn subject(name: Option<&str>, file: Option<&str>) -> String {
    // A model converted from the Hugging Face cache is named after its commit.
    let is_hash =
        |name: &str| name.len() >= 32 && name.chars().all(|sign| sign.is_ascii_hexdigit());
    match (file, name.filter(|name| !is_hash(name))) {
        (Some(file), Some(name)) => format!("{file} ({name})"),
        _ => file.or(name).unwrap_or("Unnamed model").to_owned(),
    }
}
