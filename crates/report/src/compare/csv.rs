//! The comparison as a row for each cell of each table. Add columns at the end, never rename.

use tokenroof_results::compare::{CaseId, Column, Comparison, Pair, Table};

use super::words;
use crate::text::{for_spreadsheet, for_terminal};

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

pub fn csv(comparison: &Comparison) -> Result<Vec<u8>, csv::Error> {
    let mut writer = csv::Writer::from_writer(Vec::new());
    writer.write_record(HEADER)?;
    for (number, table) in (1..).zip(&comparison.tables) {
        let pairs = std::iter::once(None).chain(table.pairs.iter().map(Some));
        for (column, pair) in table.columns.iter().zip(pairs) {
            for &case in column.cells.keys() {
                writer.write_record(row(comparison, (number, table), (column, pair), case))?;
            }
        }
    }
    writer
        .into_inner()
        .map_err(|error| error.into_error().into())
}

fn row(
    comparison: &Comparison,
    (table_number, table): (usize, &Table),
    (column, pair): (&Column, Option<&Pair>),
    id: CaseId,
) -> [String; HEADER.len()] {
    let text = |cell: &str| for_terminal(&for_spreadsheet(cell)).into_owned();
    let maybe = |cell: Option<&str>| cell.map(text).unwrap_or_default();
    let number = |cell: Option<f64>| cell.map(|number| number.to_string()).unwrap_or_default();
    let (case, outcome, baseline) = (&comparison.cases[id], &column.cells[&id], &table.columns[0]);
    let interval = outcome.time().and_then(|time| time.interval_us);
    let ratio = pair.and_then(|pair| pair.ratios.get(&id));
    let gap = ratio.and_then(|ratio| ratio.gap);
    [
        table_number.to_string(),
        text(&case.operator),
        text(&words::arguments(case)),
        text(words::device_name(comparison, column)),
        text(&outcome.record.backend),
        text(&outcome.record.provider),
        text(words::status(outcome)),
        number(outcome.time().map(|time| time.median_us)),
        number(interval.map(|(low, _)| low)),
        number(interval.map(|(_, high)| high)),
        number(outcome.floor.map(|floor| floor.latency_us)),
        number(outcome.floor.map(|floor| floor.fraction)),
        maybe(words::roofline_source(outcome)),
        number(outcome.win_back_us()),
        maybe(ratio.map(|_| words::device_name(comparison, baseline))),
        maybe(ratio.map(|_| baseline.cells[&id].record.provider.as_str())),
        number(ratio.map(|ratio| ratio.speedup)),
        maybe(ratio.map(|ratio| words::noise(ratio.noise))),
        number(gap.map(|gap| gap.hardware)),
        number(gap.map(|gap| gap.software)),
        maybe(outcome.reduced_precision()),
        maybe(outcome.note.as_deref()),
        maybe(case.flag.as_deref()),
        maybe(outcome.timing.as_ref().err().map(String::as_str)),
        number(outcome.traffic().map(|traffic| traffic.algorithm_gb_per_s)),
        number(outcome.traffic().map(|traffic| traffic.bus_gb_per_s)),
        number(outcome.slowest_rank().map(|rank| rank as f64)),
        Vec::from_iter(outcome.outlier_ranks().map(|rank| rank.to_string())).join(" "),
    ]
}
