//! The comparison for a terminal.

use tokenroof_results::compare::{Comparison, Device, Noise, Outcome};

use super::ranks;
use super::ratio_table::TableView;
use super::words::{self, CaseLabel};
use crate::figures::{count, paragraph, settings};

pub fn text(comparison: &Comparison) -> String {
    let labels = words::case_labels(&comparison.cases);
    let mut sections = vec![comparison.devices.iter().map(legend).collect::<String>()];
    for table in &comparison.tables {
        let view = TableView::new(comparison, table);
        sections.extend([view.grid(&labels), view.summary(&labels)]);
    }
    let jobs = comparison.devices.iter();
    sections.extend(jobs.filter_map(|device| ranks::section(device, &labels)));
    sections.extend([case_notes(comparison, &labels), paragraph(&key(comparison))]);
    sections.retain(|section| !section.is_empty());
    sections.join("\n")
}

fn legend(device: &Device) -> String {
    let mut facts = device_facts(device);
    facts.insert(0, format!("from {}", device.path.display()));
    paragraph(&format!("{}: {}", device.label, facts.join(", ")))
}

pub(crate) fn device_facts(device: &Device) -> Vec<String> {
    let mut facts = Vec::new();
    let mut add = |fact: String| {
        // Bounded, in case every line of a file describes another machine.
        if !fact.is_empty() && fact != device.label && facts.len() < 32 && !facts.contains(&fact) {
            facts.push(fact);
        }
    };
    add(device.sku_name.clone());
    if device.is_table {
        add("a table with no checks or spreads".into());
    }
    let records = || device.all_outcomes().map(|outcome| &outcome.record);
    records().for_each(|record| add(record.backend.clone()));
    for machine in records().filter_map(|record| record.machine.as_ref()) {
        add(count(machine.threads, "thread"));
        add(machine.isa.clone().unwrap_or_default());
        for (name, version) in &machine.versions {
            add(format!("{name} {version}"));
        }
    }
    for method in records().filter_map(|record| record.method.as_ref()) {
        add(format!("timed by {}", method.timer));
    }
    if let Some(peak) = device.peak {
        add(format!("datasheet {} GB/s", peak.gb_per_s));
        if let Some(rate) = peak.matrix_tera_ops_per_s {
            add(format!("datasheet {rate} TOP/s"));
        }
    }
    facts
}

fn case_notes(comparison: &Comparison, labels: &[CaseLabel]) -> String {
    let mut notes = Vec::new();
    for (id, (case, label)) in comparison.cases.iter().zip(labels).enumerate() {
        let name = &label.text;
        if label.is_numbered {
            notes.push(format!("{name}: {}", settings(&case.arguments)));
        }
        let shapes = label.shared.iter();
        notes.extend(shapes.map(|shape| format!("{} has {shape}.", case.operator)));
        if let Some(flag) = words::flag(case) {
            notes.push(format!(
                "{name} is flagged, and matched only with exact copies: {flag}."
            ));
        }
        for device in &comparison.devices {
            for outcome in device.outcomes.get(&id).into_iter().flatten() {
                if let Some(failure) = words::failure(outcome) {
                    let place = words::place(device, &outcome.record.provider);
                    notes.push(format!("{name} failed in {place}: {failure}"));
                }
            }
        }
    }
    notes.iter().map(|note| paragraph(note)).collect()
}

/// Explains the marks and columns that the tables use.
pub(crate) fn key(comparison: &Comparison) -> String {
    let columns = || comparison.tables.iter().flat_map(|table| &table.columns);
    let cells = || columns().flat_map(|column| column.cells.values());
    let any_cell = |holds: fn(&Outcome) -> bool| cells().any(|cell| holds(cell));
    let pairs = || columns().flat_map(|column| &column.pair);
    let ratios = || pairs().flat_map(|pair| pair.ratios.values());
    let mut key = Vec::new();
    if any_cell(|cell| cell.timing.is_some_and(|time| time.interval_us.is_some())) {
        key.push("±: the median's 95% interval.");
    }
    if any_cell(Outcome::is_unsettled) {
        key.push("*: the median had not settled.");
    }
    if ratios().any(|ratio| ratio.noise == Noise::Within) {
        key.push("~: within the noise.");
    }
    if ratios().any(|ratio| ratio.noise == Noise::Unknown) {
        key.push("Where a side has no ±, the noise is unknown.");
    }
    if any_cell(|cell| cell.floor.is_some()) {
        key.push("roof: the roofline time over the measured time; the rest could be won back.");
    }
    if ratios().any(|ratio| ratio.hardware.is_some()) {
        key.push("speed-up = hardware (the ratio of rooflines) x software (the ratio of roofs).");
    }
    if any_cell(|cell| cell.record.rank.is_some()) {
        key.push("rank: the slowest, whose time is shown.");
    }
    if any_cell(|cell| cell.record.rank.is_none() && !cell.ranks.is_empty()) {
        key.push("xpu-perf's time for a collective is its fastest rank's or the mean, not the slowest's.");
    }
    if any_cell(|cell| cell.traffic().is_some()) {
        key.push("algo, bus: the bandwidths of nccl-tests, in GB/s.");
    }
    if any_cell(|cell| cell.record.reduced_precision().is_some()) {
        key.push("(in TYPE): computed in that lower precision.");
    }
    key.join(" ")
}
