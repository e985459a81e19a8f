//! The comparison layout: under each `## OPERATOR op`, tables of parameters and `NAME (us)` times.

use std::collections::HashSet;

use serde_json::Value;

use super::decode::Line;
use super::{Entry, MAX_RESULTS, Problem};
use crate::record::{Arguments, Record, Targets};

/// Every time in a row gets a copy of the row's parameters, so both are bounded.
const MAX_COLUMNS: usize = 128;
const MAX_LINE_BYTES: usize = 8 << 10;

enum Column {
    RowTitle,
    Parameter(String),
    Device(String),
}

pub(super) fn parse(lines: &[Line]) -> Result<Vec<Entry>, Problem> {
    let mut entries = Vec::new();
    let mut operator = None;
    let mut columns: Option<Vec<Column>> = None;
    let mut in_code = false;
    for (index, line) in lines.iter().enumerate() {
        if line.text.starts_with("```") || line.text.starts_with("~~~") {
            in_code = !in_code;
        }
        if in_code || is_rule(line.text) {
            continue;
        }
        if line.text.starts_with('#') {
            (operator, columns) = (operator_of(line.text), None);
            continue;
        }
        if !line.text.contains('|') {
            continue;
        }
        if line.text.len() > MAX_LINE_BYTES {
            let cause = format!("a row may be {MAX_LINE_BYTES} bytes long at most; shorten it");
            return Err(line.problem(cause));
        }
        let cells = cells(line.text);
        let titled = |title: &str| cells[0].eq_ignore_ascii_case(title);
        let over_rule = lines.get(index + 1).is_some_and(|next| {
            next.text.contains('-') && next.text.contains('|') && is_rule(next.text)
        });
        if titled("params") || (over_rule && !titled("value")) {
            columns = header(&cells).map_err(|cause| line.problem(cause))?;
        } else if titled("value") || line.text.starts_with('|') {
            let row = match (&columns, &operator) {
                (Some(columns), Some(operator)) => row(operator, columns, &cells),
                (Some(_), None) => Err("put a heading such as `## softmax op` above it".into()),
                (None, _) if titled("value") => Err("put a `Params` row above it".into()),
                (None, _) => continue,
            };
            entries.extend(row.map_err(|cause| line.problem(cause))?);
            if entries.len() > MAX_RESULTS {
                return Err(Problem::TooMany);
            }
        }
    }
    Ok(entries)
}

/// The row under a header, or a row of empty cells.
fn is_rule(text: &str) -> bool {
    text.chars()
        .all(|character| character.is_whitespace() || "|-:".contains(character))
}

fn operator_of(heading: &str) -> Option<String> {
    let title = plain(heading.trim_matches('#')).to_lowercase();
    match title.split_whitespace().collect::<Vec<_>>()[..] {
        [name] => Some(name.to_owned()),
        [ref name @ .., "op"] => Some(name.join(" ")),
        _ => None,
    }
}

/// At least one cell.
fn cells(row: &str) -> Vec<String> {
    let mut escaped = false;
    let at_border = |character| {
        let border = character == '|' && !escaped;
        escaped = character == '\\' && !escaped;
        border
    };
    let inner = row.strip_prefix('|').unwrap_or(row);
    let mut cells: Vec<&str> = inner.split(at_border).collect();
    if cells.len() > 1 && cells.last() == Some(&"") {
        cells.pop();
    }
    cells.into_iter().map(plain).collect()
}

/// Text without its emphasis, code marks and escapes.
fn plain(marked: &str) -> String {
    let mut text = String::new();
    let mut characters = marked.chars().peekable();
    while let Some(character) = characters.next() {
        match character {
            '\\' => text.push((characters.next_if(char::is_ascii_punctuation)).unwrap_or('\\')),
            '*' | '`' => {}
            _ => text.push(character),
        }
    }
    text.trim().to_owned()
}

/// `None` for a table about something else.
fn header(cells: &[String]) -> Result<Option<Vec<Column>>, String> {
    let mut columns = Vec::new();
    let mut other_unit = None;
    for (index, cell) in cells.iter().enumerate() {
        let (name, unit) = (cell.strip_suffix(')'))
            .and_then(|open| open.rsplit_once('('))
            .unwrap_or((cell, ""));
        columns.push(match unit.trim().to_lowercase().as_str() {
            "us" | "\u{b5}s" | "\u{3bc}s" => Column::Device(name.trim().to_owned()),
            _ if index == 0 && (cell.is_empty() || cell.eq_ignore_ascii_case("params")) => {
                Column::RowTitle
            }
            unit => {
                other_unit = other_unit.or(["ns", "ms", "s"].contains(&unit).then_some(cell));
                Column::Parameter(cell.clone())
            }
        });
    }
    let has_times = (columns.iter()).any(|column| matches!(column, Column::Device(_)));
    if !has_times && !cells[0].eq_ignore_ascii_case("params") {
        return Ok(None);
    }
    if let Some(cell) = other_unit {
        return Err(format!(
            "`{cell}` is not in microseconds; convert it to `(us)`"
        ));
    }
    if !has_times {
        return Err("the table has no times; head each device's column `NAME (us)`".into());
    }
    if cells.len() > MAX_COLUMNS {
        return Err(format!(
            "a table may have {MAX_COLUMNS} columns at most; split it"
        ));
    }
    let mut seen = HashSet::new();
    match cells.iter().find(|cell| !seen.insert(cell.to_lowercase())) {
        Some(cell) => Err(format!("two columns are named `{cell}`; rename one")),
        None => Ok(Some(columns)),
    }
}

fn row(operator: &str, columns: &[Column], cells: &[String]) -> Result<Vec<Entry>, String> {
    if cells.len() != columns.len() {
        return Err(format!(
            "the row has {} cells and its header {}; give it one for each column",
            cells.len(),
            columns.len()
        ));
    }
    let filled = || (columns.iter().zip(cells)).filter(|(_, cell)| !is_absent(cell));
    let arguments: Arguments = filled()
        .filter_map(|(column, cell)| match column {
            Column::Parameter(name) => Some((name.clone(), value(cell))),
            _ => None,
        })
        .collect();
    let mut entries = Vec::new();
    for (column, cell) in filled() {
        let Column::Device(device) = column else {
            continue;
        };
        let (figure, note) = match cell.strip_suffix(')').and_then(|open| open.split_once('(')) {
            Some((figure, note)) => (figure.trim(), Some(note.trim().to_owned())),
            None => (cell.as_str(), None),
        };
        let mut record = Record {
            sku_name: device.clone(),
            op_name: operator.to_owned(),
            arguments: arguments.clone(),
            ..Record::default()
        };
        if figure.eq_ignore_ascii_case("failed") {
            record.error = Some("marked as failed in the table".into());
        } else {
            let latency_us = microseconds(figure).ok_or_else(|| {
                format!(
                    "`{cell}` under {device} is not a time; write it as 1234.5, `failed` or `-`"
                )
            })?;
            record.targets = Some(Targets {
                latency_us,
                ..Targets::default()
            });
        }
        entries.push(Entry { record, note });
    }
    Ok(entries)
}

fn is_absent(cell: &str) -> bool {
    ["", "-", "\u{2013}", "\u{2014}"].contains(&cell) || cell.eq_ignore_ascii_case("n/a")
}

fn value(cell: &str) -> Value {
    serde_json::from_str(cell).unwrap_or_else(|_| cell.into())
}

/// Takes 1,234.5, but neither 1,234 nor 1.234,5, whose comma may be a decimal one.
fn microseconds(figure: &str) -> Option<f64> {
    let grouped = figure.split_once('.').is_some_and(|(whole, decimals)| {
        !decimals.contains(',') && whole.split(',').skip(1).all(|group| group.len() == 3)
    });
    let time: f64 = if grouped {
        figure.replace(',', "").parse().ok()?
    } else {
        figure.parse().ok()?
    };
    (time.is_finite() && time > 0.0).then_some(time)
}
