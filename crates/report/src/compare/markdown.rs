//! The comparison in the layout of the published table, which `compare` also reads.

use std::collections::BTreeSet;

use tokenroof_llama::redact::Hosts;
use tokenroof_ops::operators::Group;
use tokenroof_ops::params::plain;
use tokenroof_results::compare::{CaseId, Column, Comparison, Outcome};
use tokenroof_units::percent;

use super::{ranks, summary, words};
use crate::markdown::escaped;

const GROUPS: [(Option<Group>, &str); 3] = [
    (Some(Group::Basic), "Basic Ops"),
    (Some(Group::Model), "Mocked_model Ops"),
    (None, "Other Ops"),
];

/// With a summary under the title.
pub fn markdown(comparison: &Comparison) -> String {
    layout(comparison, summary::blocks(comparison))
}

/// With nothing that the published table lacks.
pub fn published(comparison: &Comparison) -> String {
    layout(comparison, Vec::new())
}

fn layout(comparison: &Comparison, summary: Vec<String>) -> String {
    let (cases, columns) = (&comparison.cases, &comparison.overview);
    let is_shown = |&id: &CaseId| columns.iter().any(|column| column.cell(id).is_some());
    let names = |id: CaseId| cases[id].arguments.keys();
    let hosts = ranks::hosts(comparison);
    let mut blocks = vec!["# Operation Performance Comparison".to_owned()];
    blocks.extend(summary);
    for (group, title) in GROUPS {
        let members = (0..cases.len()).filter(|&id| cases[id].group == group);
        let members: Vec<_> = members.filter(is_shown).collect();
        blocks.extend((!members.is_empty()).then(|| format!("# {title}")));
        for operator in members.chunk_by(|&a, &b| cases[a].operator == cases[b].operator) {
            blocks.push(format!("## {} op", escaped(&cases[operator[0]].operator)));
            for rows in operator.chunk_by(|&a, &b| names(a).eq(names(b))) {
                blocks.push(table(comparison, rows));
                blocks.extend(notes(comparison, rows, &hosts));
            }
        }
    }
    blocks.join("\n\n") + "\n"
}

fn table(comparison: &Comparison, rows: &[CaseId]) -> String {
    let (cases, columns) = (&comparison.cases, &comparison.overview);
    let line = |title: &str, cells: Vec<String>| {
        let cells: Vec<_> = cells.iter().map(|cell| escaped(cell)).collect();
        format!("| {title} | {} |", cells.join(" | "))
    };
    let heading = |column: &Column| {
        let name = &comparison.devices[column.device].name;
        let siblings = columns.iter().filter(|other| other.device == column.device);
        match siblings.count() {
            1 => format!("{name} (us)"),
            _ => format!("{name} {} (us)", column.choice.names().join(" or ")),
        }
    };
    let mut header: Vec<_> = cases[rows[0]].arguments.keys().cloned().collect();
    header.extend(columns.iter().map(heading));
    let rule = "|-".repeat(header.len() + 1) + "|";
    let mut lines = vec![line("Params", header), rule];
    for &id in rows {
        let values = cases[id].arguments.values().map(plain);
        let times = columns.iter().map(|column| figure(column.cell(id)));
        lines.push(line("Value", values.chain(times).collect()));
    }
    lines.join("\n")
}

fn figure(outcome: Option<&Outcome>) -> String {
    match outcome.and_then(|outcome| words::qualifiers(outcome, None)) {
        Some(qualifiers) => format!("{} {qualifiers}", words::time(outcome)),
        None => words::time(outcome),
    }
}

/// What the cells have no room for: the flag, and each time's provider, error bar and
/// timer, if the timers differ.
fn notes(comparison: &Comparison, rows: &[CaseId], hosts: &Hosts) -> Option<String> {
    let mut items = Vec::new();
    for (number, &id) in (1..).zip(rows) {
        let flag = words::flag(&comparison.cases[id]);
        let flagged = flag.iter().map(|flag| format!("Flagged: {flag}."));
        let timer = |column: &Column| Some(column.cell(id)?.record.method.as_ref()?.timer.clone());
        let is_mixed = BTreeSet::from_iter(comparison.overview.iter().filter_map(timer)).len() > 1;
        let sources = comparison.overview.iter().filter_map(|column| {
            let name = &comparison.devices[column.device].name;
            let timer = timer(column)
                .filter(|_| is_mixed)
                .map(|it| format!(", timed by {it}"));
            Some(format!(
                "{name}: {}{}.",
                source(column.cell(id)?, hosts)?,
                timer.unwrap_or_default()
            ))
        });
        let note = escaped(&flagged.chain(sources).collect::<Vec<_>>().join(" "));
        match rows.len() {
            _ if note.is_empty() => {}
            1 if flag.is_some() => items.push(note),
            1 => items.push(format!("Note: {note}")),
            _ => items.push(format!("- Row {number}: {note}")),
        }
    }
    (!items.is_empty()).then(|| items.join("\n"))
}

fn source(outcome: &Outcome, hosts: &Hosts) -> Option<String> {
    let provider = Some(&outcome.record.provider).filter(|name| !name.is_empty())?;
    let error = outcome.timing.and_then(|time| time.relative_error());
    Some(match (words::failure(outcome), error.map(percent)) {
        (Some(failure), _) => format!("{provider} failed ({})", hosts.message(&failure)),
        (_, Some(error)) if outcome.is_unsettled() => format!("{provider}, ±{error}, not settled"),
        (_, Some(error)) => format!("{provider}, ±{error}"),
        (_, None) => provider.clone(),
    })
}
