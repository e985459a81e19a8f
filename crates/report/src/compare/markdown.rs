//! The comparison in the layout of the published table, which `compare` also reads.

use tokenroof_llama::redact::Hosts;
use tokenroof_ops::operators::Group;
use tokenroof_ops::params::plain;
use tokenroof_results::compare::{CaseId, Column, Comparison, Outcome};

use super::{ranks, words};
use crate::text::for_terminal;

const GROUPS: [(Option<Group>, &str); 3] = [
    (Some(Group::Basic), "Basic Ops"),
    (Some(Group::Model), "Mocked_model Ops"),
    (None, "Other Ops"),
];

pub fn markdown(comparison: &Comparison) -> String {
    let cases = &comparison.cases;
    let is_shown = |id: &CaseId| {
        comparison
            .overview
            .iter()
            .any(|column| column.cells.contains_key(id))
    };
    let hosts = ranks::hosts(comparison);
    let mut blocks = vec!["# Operation Performance Comparison".to_owned()];
    for (group, title) in GROUPS {
        let members: Vec<CaseId> = (0..cases.len())
            .filter(|id| cases[*id].group == group && is_shown(id))
            .collect();
        if !members.is_empty() {
            blocks.push(format!("# {title}"));
        }
        for operator in
            members.chunk_by(|&one, &other| cases[one].operator == cases[other].operator)
        {
            blocks.push(format!("## {} op", escaped(&cases[operator[0]].operator)));
            let same_columns = |&one: &CaseId, &other: &CaseId| {
                cases[one]
                    .arguments
                    .keys()
                    .eq(cases[other].arguments.keys())
            };
            for rows in operator.chunk_by(same_columns) {
                blocks.push(table(comparison, rows));
                blocks.extend(notes(comparison, rows, &hosts));
            }
        }
    }
    blocks.join("\n\n") + "\n"
}

fn heading(comparison: &Comparison, column: &Column) -> String {
    let name = words::device_name(comparison, column);
    let siblings = comparison
        .overview
        .iter()
        .filter(|other| other.device == column.device);
    match siblings.count() {
        1 => name.to_owned(),
        _ => format!("{name} {}", words::choice(&column.choice)),
    }
}

fn table(comparison: &Comparison, rows: &[CaseId]) -> String {
    let line = |title: &str, cells: Vec<String>| {
        let cells: Vec<_> = cells.iter().map(|cell| escaped(cell)).collect();
        format!("| {title} | {} |", cells.join(" | "))
    };
    let columns = &comparison.overview;
    let mut header: Vec<_> = comparison.cases[rows[0]]
        .arguments
        .keys()
        .cloned()
        .collect();
    header.extend(
        columns
            .iter()
            .map(|column| heading(comparison, column) + " (us)"),
    );
    let rule = "|-".repeat(header.len() + 1) + "|";
    let mut lines = vec![line("Params", header), rule];
    for case in rows {
        let values = comparison.cases[*case].arguments.values().map(plain);
        let times = (columns.iter()).map(|column| {
            column
                .cells
                .get(case)
                .map_or("-".into(), |cell| figure(cell))
        });
        lines.push(line("Value", values.chain(times).collect()));
    }
    lines.join("\n")
}

fn figure(outcome: &Outcome) -> String {
    let time = outcome
        .time()
        .map_or("failed".into(), |time| words::microseconds(time.median_us));
    match &words::qualifiers(outcome)[..] {
        [] => time,
        notes => format!("{time} ({})", notes.join(", ")),
    }
}

/// What the cells have no room for: the flag, and each time's provider and error bar.
fn notes(comparison: &Comparison, rows: &[CaseId], hosts: &Hosts) -> Option<String> {
    let mut items = Vec::new();
    for (number, id) in (1..).zip(rows) {
        let flag = &comparison.cases[*id].flag;
        let flag = flag.iter().map(|flag| format!("Flagged: {flag}."));
        let sources = comparison.overview.iter().filter_map(|column| {
            let source = source(column.cells.get(id)?, hosts)?;
            Some(format!(
                "{}: {source}.",
                words::device_name(comparison, column)
            ))
        });
        let note = escaped(&flag.chain(sources).collect::<Vec<_>>().join(" "));
        match rows.len() {
            _ if note.is_empty() => {}
            1 if note.starts_with("Flagged") => items.push(note),
            1 => items.push(format!("Note: {note}")),
            _ => items.push(format!("- Row {number}: {note}")),
        }
    }
    (!items.is_empty()).then(|| items.join("\n"))
}

fn source(outcome: &Outcome, hosts: &Hosts) -> Option<String> {
    let provider = Some(&outcome.record.provider).filter(|name| !name.is_empty())?;
    let error = outcome.time().and_then(|time| time.relative_error());
    Some(match (&outcome.timing, error) {
        (Err(failure), _) => format!("{provider} failed ({})", hosts.message(failure)),
        (_, Some(error)) if outcome.is_unsettled() => {
            format!("{provider}, ±{}, not settled", words::percent(error))
        }
        (_, Some(error)) => format!("{provider}, ±{}", words::percent(error)),
        (_, None) => provider.clone(),
    })
}

/// `text` as Markdown that shows it as it is. An underscore inside a word needs no escape.
fn escaped(text: &str) -> String {
    let characters: Vec<char> = for_terminal(text).chars().collect();
    let is_alphanumeric = |index: usize| characters.get(index).is_some_and(|c| c.is_alphanumeric());
    let mut marked = String::new();
    for (index, &character) in characters.iter().enumerate() {
        let in_word = is_alphanumeric(index.wrapping_sub(1)) && is_alphanumeric(index + 1);
        if "\\|*`<>[]&~$".contains(character) || (character == '_' && !in_word) {
            marked.push('\\');
        }
        marked.push(character);
    }
    marked
}
