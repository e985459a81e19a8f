//! The page of `diff` for traces.

use serde_json::{Value, json};
use tokenroof_analysis::diff::Difference;

use super::document::document;
use super::names::Names;
use crate::run_diff::{self as view, kernels, requests, words};
use crate::table::Grid;

pub fn run_diff(difference: &Difference) -> String {
    let locations = difference.a.iter().chain(&difference.b);
    let names: Names = locations.map(String::as_str).collect();
    let shareable = |text: &str| names.within(text);
    let verdicts = view::verdicts(difference);
    let mut phases = view::document(difference)["phases"].take();
    for (index, phase) in difference.phases.iter().enumerate() {
        let entry = &mut phases[index];
        entry["title"] = words::subject(phase.phase).into();
        entry["is_answer"] = (verdicts.first() == Some(&words::verdict(phase))).into();
        entry["by_kernel"] = json!(Grid::new(&kernels::HEADER, kernels::rows(phase, true)));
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
    let [a, b] = [&difference.a, &difference.b]
        .map(|side| Vec::from_iter(side.iter().map(|location| names.of(location))).join(", "));
    let data = json!({
        "verdicts": verdicts.iter().map(|text| shareable(text)).collect::<Value>(),
        "requests": difference.requests.as_ref().map(requests::rows),
        "phases": phases,
        "caveats": caveats,
    });
    document("run_diff", "diff", &format!("A: {a}; B: {b}"), &data)
}
