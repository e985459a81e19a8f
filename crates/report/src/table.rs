//! The one look of every table printed to a terminal.

use std::borrow::Cow;

use comfy_table::{CellAlignment, Table, presets};
use serde::Serialize;

use crate::text::for_terminal;

/// A table in words, which the text and a page both show.
#[derive(Serialize)]
pub(crate) struct Grid {
    header: Vec<String>,
    rows: Vec<Vec<String>>,
}

impl Grid {
    /// The first column names the rows, and the others hold figures.
    pub(crate) fn new(header: &[&str], rows: Vec<Vec<String>>) -> Self {
        let header = header.iter().map(|&title| title.to_owned()).collect();
        Self { header, rows }
    }

    pub(crate) fn text(self) -> String {
        render(&self.header, &self.rows, 1)
    }
}

/// Borderless columns: the first `text_columns` flush left, the others flush right.
pub fn render(header: &[impl AsRef<str>], rows: &[Vec<String>], text_columns: usize) -> String {
    let mut table = Table::new();
    table.load_style(presets::NOTHING).set_header(cells(header));
    table.add_rows(rows.iter().map(|row| cells(row)));
    for (index, column) in table.column_iter_mut().enumerate() {
        column.set_padding((0, 2));
        if index >= text_columns {
            column.set_cell_alignment(CellAlignment::Right);
        }
    }
    table.trim_fmt() + "\n"
}

fn cells(row: &[impl AsRef<str>]) -> Vec<Cow<'_, str>> {
    Vec::from_iter(row.iter().map(|cell| for_terminal(cell.as_ref())))
}
