//! The page of `bench` and `compare`.

use serde_json::{Value, json};
use tokenroof_llama::redact::Hosts;
use tokenroof_results::compare::{
    Column, Comparison, Device, Outcome, RatioTable, Subject, sweeps,
};
use tokenroof_results::record::Record;

use super::data::packed_json;
use super::document::document;
use super::names::Names;
use super::rooflines;
use crate::compare::ratio_table::TableView;
use crate::compare::{self, Remark, words};
use crate::figures::count;

pub fn bench(comparison: &Comparison, cases: &[Vec<Record>]) -> String {
    let notes = crate::bench::conclusions(cases);
    page(comparison, "bench", notes, Vec::new())
}

/// `faults` are those of reading the files.
pub fn compare(comparison: &Comparison, faults: &[String]) -> String {
    page(comparison, "compare", Vec::new(), faults.to_vec())
}

fn page(
    comparison: &Comparison,
    command: &str,
    mut notes: Vec<String>,
    mut warnings: Vec<String>,
) -> String {
    let mut data = compare::document(comparison);
    let labels = words::case_labels(&comparison.cases);
    for (id, label) in labels.iter().enumerate() {
        data["cases"][id]["label"] = label.text.as_str().into();
    }
    for (index, table) in comparison.tables.iter().enumerate() {
        let (entry, view) = (
            &mut data["tables"][index],
            TableView::new(comparison, table),
        );
        entry["title"] = view.title().into();
        entry["notes"] = view.conclusions(&labels).into();
        for (position, column) in table.columns.iter().enumerate() {
            let entry = &mut entry["columns"][position];
            entry["name"] = column_name(comparison, table, column).into();
            for (number, outcome) in column.cells.values().enumerate() {
                qualify(&mut entry["results"][number], outcome);
            }
        }
    }
    let mut errors = Vec::new();
    warnings.extend(compare::warnings(comparison));
    for (index, device) in comparison.devices.iter().enumerate() {
        data["devices"][index] = json!({
            "name": device.name,
            "facts": compare::device_facts(device),
            "limits": rooflines::limits(device),
            "rates": rooflines::rates(device),
            "job": data["devices"][index]["job"].take(),
        });
        for outcome in device.all_outcomes() {
            let Some(why) = words::failure(outcome) else {
                continue;
            };
            let case = &labels[outcome.case].text;
            let place = words::place(device, &outcome.record.provider);
            match outcome.record.is_wrong() {
                true => errors.push(format!("{case} failed its check in {place}: {why}")),
                false => warnings.push(format!("{case} did not run in {place}: {why}")),
            }
        }
    }
    data["wrong_outputs"] = errors.len().into();
    for remark in compare::verdict(comparison) {
        match remark {
            Remark::Note(text) => notes.push(text),
            Remark::Warning(text) => warnings.push(text),
            Remark::Error(text) => errors.push(text),
        }
    }
    let paths = comparison.devices.iter().filter_map(|it| it.path.to_str());
    let names = Names::from_iter(paths);
    for (key, lines) in [("notes", notes), ("warnings", warnings), ("errors", errors)] {
        data[key] = lines.iter().map(|line| names.within(line)).collect();
    }
    let outcomes = comparison.devices.iter().flat_map(Device::all_outcomes);
    let records = Vec::from_iter(outcomes.map(|outcome| &outcome.record));
    data["caveats"] = crate::bench::caveats(&records.into_iter()).into();
    data["key"] = compare::key(comparison).into();
    data["bounds"] = rooflines::bounds();
    data["sweeps"] = json!(sweeps(&comparison.cases));
    hide_hosts(&mut data, &compare::ranks::hosts(comparison), false);
    let data = json!({ "comparison": packed_json(&data) });
    document("devices", command, &subject(&comparison.devices), &data)
}

/// Adds what the text puts beside a time, and parts a wrong output from a case that did not run.
fn qualify(result: &mut Value, outcome: &Outcome) {
    let record = &outcome.record;
    if outcome.timing.is_none() {
        result["status"] = if record.is_wrong() {
            "wrong"
        } else {
            "not run"
        }
        .into();
    }
    result["marks"] = crate::bench::marks(record).into();
    result["relative_error"] = outcome.timing.and_then(|it| it.relative_error()).into();
    let targets = outcome.timing.and(record.targets.as_ref());
    result["bytes_per_second"] = targets.map(|it| it.gb_per_s * 1e9).into();
    result["operations_per_second"] = targets.map(|it| it.tera_ops_per_s * 1e12).into();
}

fn hide_hosts(value: &mut Value, hosts: &Hosts, is_message: bool) {
    match value {
        Value::String(text) if is_message => *text = hosts.message(text),
        Value::Array(items) => {
            for item in items {
                hide_hosts(item, hosts, is_message);
            }
        }
        Value::Object(members) => {
            for (key, member) in members {
                if key == "host" {
                    let alias = member.as_str().and_then(|name| hosts.alias(name));
                    *member = alias.unwrap_or_default().into();
                }
                let is_message = matches!(&**key, "error" | "errors" | "notes" | "warnings");
                hide_hosts(member, hosts, is_message);
            }
        }
        _ => {}
    }
}

fn subject(devices: &[Device]) -> String {
    match devices {
        [only] => format!("Operators on {}", only.name),
        [one, other] => format!("Operators on {} and {}", one.name, other.name),
        _ => format!("Operators on {}", count(devices.len(), "device")),
    }
}

/// As short as tells it from the table's other columns, and never hiding that providers differ.
fn column_name(comparison: &Comparison, table: &RatioTable, column: &Column) -> String {
    let device = &comparison.devices[column.device];
    let providers = column.providers();
    let all_alike = table.columns.iter().all(|it| it.providers() == providers);
    match &table.subject {
        _ if providers.is_empty() => device.name.clone(),
        Subject::Providers if table.columns.len() > 1 => column.choice.names().join(" or "),
        _ if all_alike => device.name.clone(),
        _ => format!("{} ({})", device.name, providers.join(", ")),
    }
}
