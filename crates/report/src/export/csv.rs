//! A table as CSV.

use std::io::{self, Write};

use super::Table;
use super::rows::{Cell, Rows};
use crate::csv_writer::CsvWriter;

pub struct Csv<W: Write>(CsvWriter<W>);

impl<W: Write> Csv<W> {
    pub fn new(table: Table, terminal: bool, out: W) -> io::Result<Self> {
        let names = Vec::from_iter(table.columns().iter().map(|&(name, _)| name));
        CsvWriter::new(&names, terminal, out).map(Self)
    }
}

impl<W: Write> Rows for Csv<W> {
    fn row(&mut self, cells: &[Cell]) -> io::Result<()> {
        for &cell in cells {
            match cell {
                Cell::Integer(number) => self.0.integer(number),
                Cell::Text(text) => self.0.text(text),
                Cell::Missing => self.0.verbatim(""),
            }?;
        }
        self.0.end_row()
    }

    fn finish(mut self) -> io::Result<()> {
        self.0.flush()
    }
}
