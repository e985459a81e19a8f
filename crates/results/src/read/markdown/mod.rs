//! The comparison layout: under each `## OPERATOR op`, tables of parameters and `NAME (us)` times.

mod headings;

use std::collections::HashSet;

use tokenroof_ops::params::Arguments;
use tokenroof_ops::xpu_perf::Heading;
use tokenroof_saved::decode::Line;
use tokenroof_saved::number::Notation;
use tokenroof_saved::sheet::{self, Sheet};

use self::headings::Headings;
use super::{Entry, MAX_RESULTS, Problem, microseconds};
use crate::record::{Record, Targets};

/// Every time in a row gets a copy of the row's parameters, so both are bounded.
const MAX_COLUMNS: usize = 128;
const MAX_LINE_BYTES: usize = 8 << 10;

enum Column {
    RowTitle,
    Parameter(Heading),
    Device(String),
}

pub(super) fn parse_text(text: &str, lines: &[Line]) -> Result<Vec<Entry>, Problem> {
    let entries = parse(&lines.iter().map(out_of_its_cell).collect::<Vec<_>>())?;
    match Sheet::find(text, &["params"]) {
        Some(sheet) if entries.is_empty() => parse_cells(text, sheet.separator),
        _ => Ok(entries),
    }
}

/// A spreadsheet that holds each line in one cell saves it in quotes, or with empty cells after it.
fn out_of_its_cell<'a>(line: &Line<'a>) -> Line<'a> {
    let text = line.text.trim_end_matches([';', ',']);
    let unquoted = text
        .strip_prefix('"')
        .and_then(|rest| rest.strip_suffix('"'));
    Line {
        text: unquoted.unwrap_or(text).trim(),
        ..*line
    }
}

/// The layout as a spreadsheet saves it once it has been split into cells.
fn parse_cells(text: &str, separator: u8) -> Result<Vec<Entry>, Problem> {
    let mut width = 0;
    let as_markdown = |row: sheet::Row| {
        let cells = row.cells.iter().skip_while(|cell| cell.is_empty());
        let mut cells: Vec<_> = cells.map(|cell| cell.replace('|', "\\|")).collect();
        if cells[0].eq_ignore_ascii_case("params") {
            width = cells.len().min(MAX_COLUMNS);
        } else if cells[0].eq_ignore_ascii_case("value") {
            cells.resize(width.max(cells.len()), String::new());
        } else {
            return Some((row.line, cells[0].replace('|', "")));
        }
        Some((row.line, format!("|{}|", cells.join("|"))))
    };
    let rows = sheet::rows(text, separator, 0).filter_map(as_markdown);
    let rows: Vec<_> = rows.take(3 * MAX_RESULTS + 1).collect();
    if rows.len() > 3 * MAX_RESULTS {
        return Err(Problem::TooMany);
    }
    let lines = rows.iter().map(|(number, text)| Line {
        number: *number,
        text,
    });
    parse(&lines.collect::<Vec<_>>())
}

fn parse(lines: &[Line]) -> Result<Vec<Entry>, Problem> {
    let rows = lines.iter().filter(|line| line.text.contains('|'));
    let pieces = rows.flat_map(|line| line.text.split(['|', '(', ')', '*']));
    let notation = Notation::of(pieces.map(str::trim));
    let mut entries = Vec::new();
    let mut headings = Headings::default();
    let mut columns: Option<Vec<Column>> = None;
    let mut in_code = false;
    for (index, line) in lines.iter().enumerate() {
        if line.text.starts_with("```") || line.text.starts_with("~~~") {
            in_code = !in_code;
        }
        if in_code || is_rule(line.text) {
            continue;
        }
        if line.text.starts_with('#') || !line.text.contains('|') {
            if headings.read(line, lines.get(index + 1)) {
                columns = None;
            }
            continue;
        }
        let refused = |cause| Problem::Line(line.number, cause);
        if line.text.len() > MAX_LINE_BYTES {
            let cause = format!("a row may be {MAX_LINE_BYTES} bytes long at most; shorten it");
            return Err(refused(cause));
        }
        let cells = cells(line.text);
        let titled = |title: &str| cells[0].eq_ignore_ascii_case(title);
        let over_rule = lines.get(index + 1).is_some_and(|next| {
            next.text.contains('-') && next.text.contains('|') && is_rule(next.text)
        });
        if titled("params") || (over_rule && !titled("value")) {
            columns = header(&cells).map_err(refused)?;
            if columns.is_some() {
                headings.begin_table()?;
            }
        } else if titled("value") || line.text.starts_with('|') {
            let row = match (&columns, &headings.operator) {
                (Some(columns), Some(operator)) => row(operator, columns, &cells, notation),
                (Some(_), None) => Err("put a heading such as `## softmax op` above it".into()),
                (None, _) if titled("value") => Err("put a `Params` row above it".into()),
                (None, _) => continue,
            };
            entries.extend(row.map_err(refused)?);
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
            '\\' if characters.peek().is_some_and(char::is_ascii_punctuation) => {
                text.extend(characters.next())
            }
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
        let parts = cell.strip_suffix(')').and_then(|it| it.rsplit_once('('));
        let (name, unit) = parts.unwrap_or((cell, ""));
        columns.push(match unit.trim().to_lowercase().as_str() {
            "us" | "\u{b5}s" | "\u{3bc}s" => Column::Device(name.trim().to_owned()),
            // Taken for a parameter, a device's times would go missing.
            "\u{fffd}s" => return Err(format!("`{cell}` is not UTF-8; write its unit as `(us)`")),
            _ if index == 0 && (cell.is_empty() || cell.eq_ignore_ascii_case("params")) => {
                Column::RowTitle
            }
            unit => {
                other_unit = other_unit.or(["ns", "ms", "s"].contains(&unit).then_some(cell));
                Column::Parameter(Heading::new(cell))
            }
        });
    }
    let has_times = columns.iter().any(|it| matches!(it, Column::Device(_)));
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

fn row(
    operator: &str,
    columns: &[Column],
    cells: &[String],
    notation: Notation,
) -> Result<Vec<Entry>, String> {
    if cells.len() != columns.len() {
        return Err(format!(
            "the row has {} cells and its header {}; give it one for each column",
            cells.len(),
            columns.len()
        ));
    }
    let (mut arguments, mut times) = (Arguments::new(), Vec::new());
    for (column, cell) in columns.iter().zip(cells) {
        match column {
            _ if is_absent(cell) => {}
            Column::Device(device) => times.push((device, cell)),
            Column::Parameter(heading) if !heading.is_remark(cell) => {
                arguments.insert(heading.name.clone(), notation.value(cell));
            }
            _ => {}
        }
    }
    let mut entries = Vec::new();
    for (device, cell) in times {
        let (figure, note) = match cell.strip_suffix(')').and_then(|open| open.split_once('(')) {
            Some((figure, note)) => (figure.trim(), Some(with_point(note.trim(), notation))),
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
            let latency_us = microseconds(figure, notation)
                .map_err(|cause| format!("`{cell}` under {device} {cause}"))?;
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

/// A note that is a number reads the same from every copy of the table.
fn with_point(note: &str, notation: Notation) -> String {
    let swapped = note.replace(',', ".");
    match notation.number(note) {
        Ok(number) if swapped.parse() == Ok(number) => swapped,
        _ => note.to_owned(),
    }
}
