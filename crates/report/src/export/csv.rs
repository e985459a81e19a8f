//! A table as CSV.

use std::borrow::Cow;
use std::io::{self, Write};

use super::Table;
use super::rows::{Cell, Rows};
use crate::dump::keep_kind;
use crate::text::{for_spreadsheet, for_terminal};

pub struct Csv<W: Write> {
    writer: csv::Writer<W>,
    terminal: bool,
}

impl<W: Write> Csv<W> {
    /// On a `terminal`, control characters are spelled out.
    pub fn new(table: Table, terminal: bool, out: W) -> io::Result<Self> {
        let mut writer = csv::Writer::from_writer(out);
        let names = table.columns().iter().map(|&(name, _)| name);
        writer.write_record(names).map_err(keep_kind)?;
        Ok(Self { writer, terminal })
    }

    fn cell(&mut self, cell: Cell) -> csv::Result<()> {
        match cell {
            Cell::Integer(number) => self.writer.write_field(itoa::Buffer::new().format(number)),
            Cell::Missing => self.writer.write_field(""),
            Cell::Text(text) => {
                let text = if self.terminal {
                    for_terminal(text)
                } else {
                    Cow::Borrowed(text)
                };
                self.writer.write_field(for_spreadsheet(&text).as_bytes())
            }
        }
    }
}

impl<W: Write> Rows for Csv<W> {
    fn row(&mut self, cells: &[Cell]) -> io::Result<()> {
        (cells.iter().try_for_each(|&cell| self.cell(cell))).map_err(keep_kind)?;
        self.writer.write_record(None::<&str>).map_err(keep_kind)
    }

    fn finish(mut self) -> io::Result<()> {
        self.writer.flush()
    }
}
