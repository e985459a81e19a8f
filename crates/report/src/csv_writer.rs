//! The one writer of CSV, cell by cell.

use std::borrow::Cow;
use std::io::{self, Write};

use crate::text::{for_spreadsheet, for_terminal};

pub(crate) struct CsvWriter<W: Write> {
    csv: csv::Writer<W>,
    terminal: bool,
}

impl<W: Write> CsvWriter<W> {
    /// On a `terminal`, control characters are spelled out.
    pub(crate) fn new(header: &[&str], terminal: bool, out: W) -> io::Result<Self> {
        let mut csv = csv::Writer::from_writer(out);
        csv.write_record(header).map_err(keep_kind)?;
        Ok(Self { csv, terminal })
    }

    pub(crate) fn integer(&mut self, number: impl itoa::Integer) -> io::Result<()> {
        self.verbatim(itoa::Buffer::new().format(number))
    }

    /// Text that may be a user's, and must not become a formula.
    pub(crate) fn text(&mut self, text: &str) -> io::Result<()> {
        let text = if self.terminal {
            for_terminal(text)
        } else {
            Cow::Borrowed(text)
        };
        self.verbatim(&for_spreadsheet(&text))
    }

    pub(crate) fn verbatim(&mut self, cell: &str) -> io::Result<()> {
        self.csv.write_field(cell).map_err(keep_kind)
    }

    pub(crate) fn end_row(&mut self) -> io::Result<()> {
        self.csv.write_record(None::<&str>).map_err(keep_kind)
    }

    pub(crate) fn flush(&mut self) -> io::Result<()> {
        self.csv.flush()
    }
}

/// The library's own conversion would hide that a pipe was closed.
fn keep_kind(error: csv::Error) -> io::Error {
    match error.kind() {
        csv::ErrorKind::Io(cause) => io::Error::new(cause.kind(), error),
        _ => error.into(),
    }
}
