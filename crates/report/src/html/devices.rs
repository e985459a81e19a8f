//! The page of `bench` and `compare`.

use std::collections::BTreeMap;

use serde_json::{Value, json};
use tokenroof_llama::redact::Hosts;
use tokenroof_ops::dtype::Dtype;
use tokenroof_results::compare::{Column, Comparison, Device, RatioTable, Subject, sweeps};

use super::data::packed_json;
use super::document::document;
use crate::compare::ratio_table::TableView;
use crate::compare::{self, Remark, words};
use crate::figures::count;

/// `command` is the one that made the comparison.
pub fn devices(comparison: &Comparison, command: &str) -> String {
    let mut data = compare::document(comparison);
    for (id, label) in words::case_labels(&comparison.cases).iter().enumerate() {
        data["cases"][id]["label"] = label.text.as_str().into();
    }
    for (index, table) in comparison.tables.iter().enumerate() {
        let entry = &mut data["tables"][index];
        entry["title"] = TableView::new(comparison, table).title().into();
        for (position, column) in table.columns.iter().enumerate() {
            entry["columns"][position]["name"] = column_name(comparison, table, column).into();
        }
    }
    for (index, each) in comparison.devices.iter().enumerate() {
        let job = data["devices"][index]["job"].take();
        data["devices"][index] = device(each, job);
    }
    data["sweeps"] = json!(sweeps(&comparison.cases));
    let (mut notes, mut warnings) = (Vec::new(), compare::warnings(comparison));
    for remark in compare::verdict(comparison) {
        match remark {
            Remark::Note(text) => notes.push(text),
            Remark::Warning(text) | Remark::Error(text) => warnings.push(text),
        }
    }
    (data["notes"], data["warnings"]) = (notes.into(), warnings.into());
    hide_hosts(&mut data, &compare::ranks::hosts(comparison), false);
    let data = json!({ "comparison": packed_json(&data) });
    document("devices", command, &subject(&comparison.devices), &data)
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
                let is_message = matches!(&**key, "error" | "notes" | "warnings");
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

/// The highest limits measured beside any case, unless a datasheet's were given.
fn device(device: &Device, job: Value) -> Value {
    let mut copy_gb_per_s = None::<f64>;
    let mut peaks = BTreeMap::<String, f64>::new();
    let records = device.all_outcomes().map(|each| &each.record);
    for limits in records.filter_map(|record| Some(record.roofline.as_ref()?.limits)) {
        copy_gb_per_s = Some(limits.copy_gb_per_s.max(copy_gb_per_s.unwrap_or(0.0)));
        if let Some(rate) = limits.matrix_tera_ops_per_s {
            let name = limits.matrix_dtype.unwrap_or(Dtype::Int8).to_string();
            let peak = peaks.entry(name).or_default();
            *peak = peak.max(rate);
        }
    }
    let mut memory = copy_gb_per_s.map(|rate| ("copy", rate));
    if let Some(peak) = device.peak {
        memory = Some(("datasheet", peak.gb_per_s));
        if let Some(rate) = peak.matrix_tera_ops_per_s {
            peaks.remove(&Dtype::Int8.to_string());
            peaks.insert(format!("datasheet {}", Dtype::Int8), rate);
        }
    }
    let limit = |name: &str, rate: f64| json!({ "name": name, "rate": rate });
    json!({
        "name": device.name,
        "facts": compare::device_facts(device),
        "memory": memory.map(|(name, rate)| limit(name, rate * 1e9)),
        "peaks": peaks.iter().map(|(name, rate)| limit(name, rate * 1e12)).collect::<Value>(),
        "rates": rates(device),
        "job": job,
    })
}

fn rates(device: &Device) -> Value {
    let rates = device.all_outcomes().filter_map(|outcome| {
        let targets = outcome.timing.and(outcome.record.targets.as_ref())?;
        Some(json!({
            "case": outcome.case,
            "provider": outcome.record.provider,
            "operations_per_byte": targets.calc_mem_ratio,
            "operations_per_second": targets.tera_ops_per_s * 1e12,
            "bytes": targets.io_bytes,
            "bytes_per_second": targets.gb_per_s * 1e9,
            "roofline_fraction": outcome.floor.map(|floor| floor.fraction),
        }))
    });
    rates.collect()
}
