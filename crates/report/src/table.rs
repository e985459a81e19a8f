//! The one look of every table printed to a terminal.

use comfy_table::{CellAlignment, Table, presets};

use crate::text::for_terminal;

/// Borderless columns: the first `text_columns` flush left, the others flush right.
pub fn render(header: &[String], rows: &[Vec<String>], text_columns: usize) -> String {
    let cells = |row: &[String]| -> Vec<String> {
        row.iter()
            .map(|cell| for_terminal(cell).into_owned())
            .collect()
    };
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
