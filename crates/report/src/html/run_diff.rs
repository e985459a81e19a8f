//! The page of `diff` for traces.

use serde_json::{Value, json};
use tokenroof_analysis::diff::Difference;
use tokenroof_llama::redact::{file_name, without_folders};

use super::document::document;
use crate::run_diff::{self as view, requests, words};

pub fn run_diff(difference: &Difference) -> String {
    let locations = || difference.a.iter().chain(&difference.b).map(String::as_str);
    let shareable = |text: &str| without_folders(text, locations());
    let mut phases = view::document(difference)["phases"].take();
    for (index, phase) in difference.phases.iter().enumerate() {
        let entry = &mut phases[index];
        entry["title"] = words::subject(phase.phase).into();
        entry["text"].take();
        entry["changes"].take();
        let settings = phase.changes.iter().map(|change| {
            let sides = [&change.a, &change.b];
            let [a, b] = sides.map(|side| shareable(&words::value(change.aspect, side)));
            json!([words::aspect(change.aspect), a, b])
        });
        entry["settings"] = settings.collect();
        let tables = &phase.tables;
        for (key, rows) in [
            ("by_op", &tables.by_op),
            ("by_component", &tables.by_component),
            ("by_backend", &tables.by_backend),
            ("by_layer", &tables.by_layer),
        ] {
            for (position, row) in rows.iter().enumerate() {
                entry[key][position]["text"] = words::row_name(&row.name).into();
            }
        }
    }
    let caveats = words::caveats(difference);
    let caveats: Value = caveats.iter().map(|text| shareable(text)).collect();
    let [a, b] = [&difference.a, &difference.b].map(|side| {
        let names: Vec<_> = side.iter().map(|location| file_name(location)).collect();
        names.join(", ")
    });
    let data = json!({
        "verdicts": view::verdicts(difference).iter().map(|text| shareable(text)).collect::<Value>(),
        "requests": difference.requests.as_ref().map(requests::rows),
        "phases": phases,
        "caveats": caveats,
    });
    document("run_diff", "diff", &format!("A: {a}; B: {b}"), &data)
}
