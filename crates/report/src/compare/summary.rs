//! The head of a comparison in Markdown: the devices, the speed-ups and a model's tokens a second.

use std::collections::BTreeMap;

use tokenroof_llama::redact;
use tokenroof_results::compare::{Column, Comparison, RatioTable};
use tokenroof_units::{factor, significant};

use super::ratio_table::TableView;
use super::{device_facts, words};
use crate::figures::marked;
use crate::markdown::{escaped, table};

/// Its tables have no column in `(us)`, so `compare` passes over them when it reads the file.
pub(super) fn blocks(comparison: &Comparison) -> Vec<String> {
    let devices = comparison.devices.iter().map(|device| {
        let facts = redact::addresses(&device_facts(device).join(", ")).into_owned();
        format!("- **{}**: {}", escaped(&device.name), escaped(&facts))
    });
    let mut blocks = vec![Vec::from_iter(devices).join("\n")];
    for ratios in &comparison.tables {
        blocks.extend(speed_ups(comparison, ratios));
        blocks.extend(model_speeds(comparison, ratios));
    }
    blocks
}

fn heading(comparison: &Comparison, column: &Column) -> String {
    let device = &comparison.devices[column.device].name;
    format!("{device} {}", column.providers().join(" or "))
        .trim_end()
        .to_owned()
}

fn speed_ups(comparison: &Comparison, ratios: &RatioTable) -> Option<String> {
    let (baseline, others) = ratios.columns.split_first()?;
    let labels = words::case_labels(&comparison.cases);
    let row = |name: &str, cell: &dyn Fn(&Column) -> Option<String>| {
        let cells: Vec<_> = others.iter().map(cell).collect();
        let shown = cells
            .iter()
            .map(|cell| cell.clone().unwrap_or("-".to_owned()));
        (cells.iter().any(Option::is_some))
            .then(|| [name.to_owned()].into_iter().chain(shown).collect())
    };
    let of_case = |&case: &usize| {
        row(&labels[case].text, &|column| {
            column.ratio(case).map(|it| marked(it.speedup, it.noise))
        })
    };
    let mut rows: Vec<Vec<String>> = baseline.cells.keys().filter_map(of_case).collect();
    rows.extend(row("Geometric mean", &|column| {
        Some(factor(column.pair.as_ref()?.mean?.speedup))
    }));
    let names = others.iter().map(|column| heading(comparison, column));
    let header: Vec<_> = ["Speed-up".to_owned()].into_iter().chain(names).collect();
    let lead = format!(
        "Speed-ups are over {}. A ~ marks one within the noise.",
        heading(comparison, baseline)
    );
    let remarks = TableView::new(comparison, ratios)
        .omissions(&labels)
        .join(" ");
    let parts = [escaped(&lead), table(&header, &rows, 1), escaped(&remarks)];
    (!rows.is_empty()).then(|| {
        parts
            .map(|it| it.trim_end().to_owned())
            .join("\n\n")
            .trim_end()
            .to_owned()
    })
}

fn model_speeds(comparison: &Comparison, ratios: &RatioTable) -> Option<String> {
    let mut steps = BTreeMap::<_, Vec<String>>::new();
    for (place, column) in ratios.columns.iter().enumerate() {
        for (step, speed) in column.tokens_per_second() {
            let row = steps
                .entry(step)
                .or_insert(vec!["-".to_owned(); ratios.columns.len()]);
            row[place] = significant(speed);
        }
    }
    let rows = steps
        .into_iter()
        .map(|(step, speeds)| [vec![step.to_owned()], speeds].concat());
    let names = ratios
        .columns
        .iter()
        .map(|column| heading(comparison, column));
    let header: Vec<_> = ["Tokens a second".to_owned()]
        .into_iter()
        .chain(names)
        .collect();
    let rows: Vec<_> = rows.collect();
    (!rows.is_empty()).then(|| table(&header, &rows, 1).trim_end().to_owned())
}
