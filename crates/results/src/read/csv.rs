//! The CSV that xpu-perf writes beside its JSON lines: names, then arguments, then targets.

use std::path::Path;

use serde_json::{Map, Value};
use tokenroof_ops::xpu_perf::Heading;
use tokenroof_saved::number::Notation;
use tokenroof_saved::sheet::{Row, Sheet};

use super::{MAX_RESULTS, Problem, microseconds};
use crate::record::Record;

pub(super) const LATENCY: &str = "latency(us)";

const NAMES: [&str; 5] = ["", "sku_name", "provider", "op_name", "task_name"];
/// As a record spells them.
const TARGETS: [&str; 13] = [
    "read_bytes(B)",
    "write_bytes(B)",
    "io_bytes(B)",
    "mem_bw(GB/s)",
    "calc_flops",
    "calc_flops_power(tflops)",
    "calc_mem_ratio",
    "algo_size(B)",
    "bus_size(B)",
    "algo_bw(GB/s)",
    "bus_bw(GB/s)",
    "latency_list(us)",
    "kernels",
];

pub(super) fn parse(path: &Path, sheet: &Sheet) -> Result<Vec<Record>, Problem> {
    if sheet.rows().nth(MAX_RESULTS).is_some() {
        return Err(Problem::TooMany);
    }
    let notation = sheet.notation();
    // The older layout names the provider only in the file's name, and the device nowhere.
    let stem = path.file_stem().unwrap_or_default().to_string_lossy();
    let provider = stem.split('-').next().unwrap_or_default();
    let headings: Vec<_> = sheet.header.iter().map(|it| Heading::new(it)).collect();
    let record_of = |row: Row| {
        record(sheet, &headings, &row, notation, provider)
            .map_err(|cause| Problem::Line(row.line, cause))
    };
    sheet.rows().map(record_of).collect()
}

fn record(
    sheet: &Sheet,
    headings: &[Heading],
    row: &Row,
    notation: Notation,
    provider: &str,
) -> Result<Record, String> {
    if let Some(cause) = sheet.misfit(row) {
        return Err(cause);
    }
    let cell = |name: &str| sheet.column(name).map(|column| row.cell(column));
    let operator = cell("op_name").or(cell("task_name"));
    let operator = operator
        .filter(|name| !name.is_empty())
        .ok_or("the row names no operator; fill in its `op_name`, or remove it")?;
    let latency = cell(LATENCY).unwrap_or_default();
    let latency_us = microseconds(latency, notation)
        .map_err(|cause| format!("`{latency}` under {LATENCY} {cause}"))?;
    let mut record = Record {
        sku_name: cell("sku_name").unwrap_or_default().to_owned(),
        op_name: operator.to_owned(),
        // xpu-perf's own are in lower case.
        provider: cell("provider").unwrap_or(provider).to_lowercase(),
        ..Record::default()
    };
    let mut targets = Map::from_iter([(LATENCY.to_owned(), latency_us.into())]);
    for (heading @ Heading { name, .. }, cell) in headings.iter().zip(&row.cells) {
        if cell.is_empty() {
            continue;
        }
        let value = notation.value(cell);
        if let Some(target) = TARGETS.iter().find(|key| key.eq_ignore_ascii_case(name)) {
            targets.insert((*target).to_owned(), value);
        } else if !NAMES.contains(&name.as_str())
            && !name.ends_with(')')
            && !heading.is_remark(cell)
        {
            record.arguments.insert(name.clone(), value);
        }
    }
    record.targets = serde_json::from_value(Value::Object(targets))
        .map_err(|error| format!("a figure is not a number ({error}); correct or empty it"))?;
    Ok(record)
}
