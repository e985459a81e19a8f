//! The comparison for a terminal.

use tokenroof_results::compare::{Comparison, Device, Noise};
use tokenroof_results::read::Kind;

use super::ranks;
use super::text_table::TableView;
use super::words::{self, CaseLabel, paragraph};

pub fn text(comparison: &Comparison) -> String {
    let labels = words::case_labels(&comparison.cases);
    let mut sections = vec![comparison.devices.iter().map(legend).collect::<String>()];
    for table in &comparison.tables {
        let view = TableView::new(comparison, table, &labels);
        sections.extend([view.grid(), view.summary()]);
    }
    let jobs = comparison.devices.iter();
    sections.extend(jobs.filter_map(|device| ranks::section(device, &labels)));
    sections.extend([case_notes(comparison, &labels), key(comparison)]);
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
    if device.kind == Kind::Table {
        add("a table with no checks or spreads".into());
    }
    let records = || device.all_outcomes().map(|outcome| &outcome.record);
    records().for_each(|record| add(record.backend.clone()));
    for machine in records().filter_map(|record| record.machine.as_ref()) {
        add(words::count(machine.threads, "thread"));
        add(machine.isa.clone().unwrap_or_default());
        (machine.versions.iter()).for_each(|(name, version)| add(format!("{name} {version}")));
    }
    for method in records().filter_map(|record| record.method.as_ref()) {
        add(format!("timed by {}", method.timer));
    }
    if let Some(peak) = device.peak {
        add(format!("datasheet {} GB/s", peak.gb_per_s));
        peak.matrix_tera_ops_per_s
            .into_iter()
            .for_each(|rate| add(format!("datasheet {rate} TOP/s")));
    }
    facts
}

fn case_notes(comparison: &Comparison, labels: &[CaseLabel]) -> String {
    let mut notes = Vec::new();
    for (id, (case, label)) in comparison.cases.iter().zip(labels).enumerate() {
        let name = &label.text;
        if label.is_numbered {
            notes.push(format!("{name}: {}", words::arguments(case)));
        }
        notes.extend((label.shared.iter()).map(|shape| format!("{} has {shape}.", case.operator)));
        if let Some(flag) = &case.flag {
            notes.push(format!(
                "{name} is flagged, and matched only with exact copies: {flag}."
            ));
        }
        for device in &comparison.devices {
            for outcome in device.outcomes.get(&id).into_iter().flatten() {
                if let Err(failure) = &outcome.timing {
                    let place = format!("{} {}", device.label, outcome.record.provider);
                    notes.push(format!("{name} failed in {}: {failure}", place.trim_end()));
                }
            }
        }
    }
    notes.iter().map(|note| paragraph(note)).collect()
}

/// Explains the marks and columns that the tables use.
fn key(comparison: &Comparison) -> String {
    let tables = || comparison.tables.iter();
    let cells = || {
        tables()
            .flat_map(|table| &table.columns)
            .flat_map(|column| column.cells.values())
    };
    let ratios = || {
        tables()
            .flat_map(|table| &table.pairs)
            .flat_map(|pair| pair.ratios.values())
    };
    let has_noise = |noise| ratios().any(|ratio| ratio.noise == noise);
    let lines = [
        (
            cells().any(|cell| cell.time().is_some_and(|time| time.interval_us.is_some())),
            "±: the median's 95% interval.",
        ),
        (
            cells().any(|cell| cell.is_unsettled()),
            "*: the median had not settled.",
        ),
        (has_noise(Noise::Within), "~: within the noise."),
        (
            has_noise(Noise::Unknown),
            "Where a side has no ±, the noise is unknown.",
        ),
        (
            cells().any(|cell| cell.floor.is_some()),
            "roof: the roofline time over the measured time; the rest could be won back.",
        ),
        (
            ratios().any(|ratio| ratio.gap.is_some()),
            "speed-up = hardware (the ratio of rooflines) x software (the ratio of roofs).",
        ),
        (
            cells().any(|cell| cell.record.rank.is_some()),
            "rank: the slowest, whose time is shown.",
        ),
        (
            cells().any(|cell| cell.record.rank.is_none() && !cell.ranks.is_empty()),
            "xpu-perf's time for a collective is its fastest rank's or the mean, not the slowest's.",
        ),
        (
            cells().any(|cell| cell.traffic().is_some()),
            "algo, bus: the bandwidths of nccl-tests, in GB/s.",
        ),
        (
            cells().any(|cell| cell.reduced_precision().is_some()),
            "(in TYPE): computed in that lower precision.",
        ),
    ];
    let used: Vec<_> = lines
        .iter()
        .filter(|(used, _)| *used)
        .map(|(_, line)| *line)
        .collect();
    paragraph(&used.join(" "))
}
