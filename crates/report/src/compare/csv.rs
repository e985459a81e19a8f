//! The comparison as a row for each cell of each table. Add columns at the end, never rename.

use std::io::{self, Write};

use serde_json::{Value, json};
use tokenroof_results::compare::Comparison;

use super::words;
use crate::csv_writer::CsvWriter;
use crate::figures::settings;

/// Most are the keys of a result in JSON.
const HEADER: [&str; 28] = [
    "table",
    "operator",
    "arguments",
    "device",
    "backend",
    "provider",
    "status",
    "latency_us",
    "median_low_us",
    "median_high_us",
    "roofline_us",
    "roofline_fraction",
    "roofline_source",
    "win_back_us",
    "baseline_device",
    "baseline_provider",
    "speedup",
    "noise",
    "hardware",
    "software",
    "reduced_precision",
    "note",
    "flag",
    "error",
    "algo_gb_per_s",
    "bus_gb_per_s",
    "slowest_rank",
    "outlier_ranks",
];

pub fn write_csv(comparison: &Comparison, out: impl Write) -> io::Result<()> {
    let mut csv = CsvWriter::new(&HEADER, true, out)?;
    for (number, table) in (1..).zip(&comparison.tables) {
        let baseline = &table.columns[0];
        for column in &table.columns {
            for (&id, outcome) in &column.cells {
                let case = &comparison.cases[id];
                let outliers = outcome.ranks.iter().filter(|time| time.is_outlier);
                let outliers = Vec::from_iter(outliers.map(|time| time.rank.number.to_string()));
                let mut row = super::json::result(comparison, column, outcome);
                row["table"] = json!(number);
                row["arguments"] = json!(settings(&case.arguments));
                row["device"] = json!(comparison.devices[column.device].name);
                row["flag"] = json!(words::flag(case));
                row["outlier_ranks"] = json!(outliers.join(" "));
                if column.ratio(id).is_some() {
                    row["baseline_device"] = json!(comparison.devices[baseline.device].name);
                    row["baseline_provider"] = json!(baseline.cells[&id].record.provider);
                }
                write_row(&mut csv, &row)?;
            }
        }
    }
    csv.flush()
}

fn write_row(csv: &mut CsvWriter<impl Write>, row: &Value) -> io::Result<()> {
    for name in HEADER {
        match row[name].as_f64() {
            Some(number) => csv.verbatim(&number.to_string())?,
            None => csv.text(row[name].as_str().unwrap_or_default())?,
        }
    }
    csv.end_row()
}
