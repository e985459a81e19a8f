//! What a table's format has to take.

use std::io;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    Integer,
    Text,
}

pub(super) type Column = (&'static str, Kind);

#[derive(Clone, Copy)]
pub enum Cell<'a> {
    Integer(i64),
    Text(&'a str),
    /// Not measured, or not known.
    Missing,
}

pub trait Rows {
    /// A cell for each column, of its kind or missing.
    fn row(&mut self, cells: &[Cell]) -> io::Result<()>;

    fn finish(self) -> io::Result<()>;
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
