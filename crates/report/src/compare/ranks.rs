//! How a job's ranks stand against each other.

use tokenroof_llama::redact::Hosts;
use tokenroof_results::compare::{Comparison, Device, Fleet, Standing};
use tokenroof_units::factor;

use super::words::CaseLabel;
use crate::figures::{count, paragraph};
use crate::table;

/// A larger job shows its slowest ranks, and those with something to report.
const MOST_ROWS: usize = 16;
const NAMED_IN_A_LINE: usize = 5;

/// For views that are made to be shared. They are numbered in the order of their ranks.
pub(crate) fn hosts(comparison: &Comparison) -> Hosts {
    let fleets = comparison.devices.iter().filter_map(Device::fleet);
    let mut ranks = Vec::from_iter(fleets.flat_map(|fleet| fleet.ranks).map(|it| it.rank));
    ranks.sort_by_key(|rank| rank.number);
    ranks.iter().map(|rank| rank.host.as_str()).collect()
}

pub(super) fn section(device: &Device, labels: &[CaseLabel]) -> Option<String> {
    let fleet = device.fleet()?;
    let is_shown = |&(place, standing): &(usize, &Standing)| {
        place < MOST_ROWS || standing.failed > 0 || !standing.outlier_in.is_empty()
    };
    let row = |(_, standing): (usize, &Standing)| {
        vec![
            standing.rank.number.to_string(),
            standing.rank.host.clone(),
            standing.results.to_string(),
            standing.failed.to_string(),
            standing.over_others.map(factor).unwrap_or_default(),
            standing.outlier_in.len().to_string(),
        ]
    };
    let rows = Vec::from_iter(fleet.ranks.iter().enumerate().filter(is_shown).map(row));
    let header = [
        "rank",
        "host",
        "results",
        "failed",
        "over others",
        "outlier in",
    ];
    let (label, shown, all) = (&device.label, rows.len(), fleet.world_size);
    let title = format!("Ranks of {label}, {shown} of {all}, the slowest first");
    let mut text = paragraph(&title) + &table::render(&header, &rows, 2);
    if let Some((slowest, ratio)) = fleet.slowest() {
        text += &paragraph(&format!(
            "The slowest is {}: {} the time of the others' median, as a geometric mean.",
            name(slowest),
            factor(ratio)
        ));
    }
    text.extend(outliers(&fleet, labels).map(|line| paragraph(&format!("{line}."))));
    Some(text)
}

pub(super) fn warnings(device: &Device, labels: &[CaseLabel]) -> Vec<String> {
    let Some(fleet) = device.fleet() else {
        return Vec::new();
    };
    let mut warnings: Vec<_> = outliers(&fleet, labels).collect();
    let missing = fleet.missing().map(|number| number.to_string());
    if let absent @ 1.. = fleet.world_size.saturating_sub(fleet.ranks.len()) {
        warnings.push(format!(
            "no results from rank {} of {}; give every rank's file",
            first_few(missing, absent),
            fleet.world_size
        ));
    }
    if fleet.incomplete > 0 {
        warnings.push(format!(
            "some ranks lack {}, whose slowest rank is thus unknown; `bench --resume` completes them",
            count(fleet.incomplete, "result")
        ));
    }
    let named = |warning| format!("{}: {warning}", device.label);
    warnings.iter().map(named).collect()
}

fn outliers(fleet: &Fleet, labels: &[CaseLabel]) -> impl Iterator<Item = String> {
    let flagged = fleet.ranks.iter().filter(|it| !it.outlier_in.is_empty());
    flagged.map(|standing| {
        let cases = standing.outlier_in.iter().map(|&(outcome, ratio)| {
            let (case, provider) = (&labels[outcome.case].text, &outcome.record.provider);
            format!("{case} ({provider}, {})", factor(ratio))
        });
        let cases = first_few(cases, standing.outlier_in.len());
        format!("{} is an outlier in {cases}", name(standing))
    })
}

fn name(standing: &Standing) -> String {
    match standing.rank.host.as_str() {
        "" => format!("rank {}", standing.rank.number),
        host => format!("rank {} on {host}", standing.rank.number),
    }
}

fn first_few(items: impl Iterator<Item = String>, count: usize) -> String {
    let named = items.take(NAMED_IN_A_LINE).collect::<Vec<_>>().join(", ");
    match count.saturating_sub(NAMED_IN_A_LINE) {
        0 => named,
        rest => format!("{named} and {rest} more"),
    }
}
