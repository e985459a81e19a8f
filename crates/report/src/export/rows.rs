//! What a table's format has to take, and how CSV takes it.

use std::io;

use super::Out;
use crate::csv_writer::CsvWriter;

pub enum CellType {
    Integer,
    Float,
    Text,
}

pub type Column = (&'static str, CellType);

#[derive(Clone, Copy)]
pub enum Cell<'a> {
    Integer(i64),
    Float(f32),
    Text(&'a str),
    /// Not measured, or not known.
    Missing,
}

pub trait Rows {
    /// A cell for each column, of its type or missing.
    fn row(&mut self, cells: &[Cell]) -> io::Result<()>;

    fn finish(&mut self) -> io::Result<()>;
}

impl Rows for CsvWriter<Out<'_>> {
    fn row(&mut self, cells: &[Cell]) -> io::Result<()> {
        for &cell in cells {
            match cell {
                Cell::Integer(number) => self.integer(number)?,
                Cell::Float(number) => self.verbatim(&format!("{number:?}"))?,
                Cell::Text(text) => self.text(text)?,
                Cell::Missing => self.verbatim("")?,
            }
        }
        self.end_row()
    }

    fn finish(&mut self) -> io::Result<()> {
        self.flush()
    }
}

impl From<u64> for Cell<'_> {
    fn from(number: u64) -> Self {
        Self::Integer(number.try_into().unwrap_or(i64::MAX))
    }
}

impl From<u32> for Cell<'_> {
    fn from(number: u32) -> Self {
        Self::Integer(number.into())
    }
}

impl From<f32> for Cell<'_> {
    fn from(number: f32) -> Self {
        Self::Float(number)
    }
}

impl<'a> From<&'a str> for Cell<'a> {
    fn from(text: &'a str) -> Self {
        Self::Text(text)
    }
}

impl<'a> From<&'a String> for Cell<'a> {
    fn from(text: &'a String) -> Self {
        Self::Text(text)
    }
}

impl<T: Into<Self>> From<Option<T>> for Cell<'_> {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Missing, Into::into)
    }
}
