//! The ten-column CSV.

use std::borrow::Cow;
use std::fmt::{Display, Write as _};
use std::io::{self, Write};

use super::{Listing, Row, shard_number};
use crate::text::{for_spreadsheet, for_terminal};

const COLUMNS: [&str; 10] = [
    "tensor_name",
    "file_offset",
    "size_bytes",
    "layer_id",
    "component_type",
    "n_dims",
    "dim0",
    "dim1",
    "dim2",
    "dim3",
];
const WIDE_COLUMNS: [&str; 4] = ["type", "shard", "expert", "file"];
pub(super) const DIM_COLUMNS: usize = 4;

#[derive(Clone, Copy)]
pub struct CsvStyle {
    pub wide: bool,
    /// Whether a terminal shows the output, so that control characters must be spelled out.
    pub terminal: bool,
}

pub fn write_csv(listing: Listing, style: CsvStyle, out: impl Write) -> io::Result<()> {
    let mut writer = Writer {
        csv: csv::WriterBuilder::new()
            .buffer_capacity(64 << 10)
            .from_writer(out),
        cell: String::new(),
        style,
    };
    writer.table(listing).map_err(keep_kind)
}

/// The library's own conversion would hide that a pipe was closed.
pub(crate) fn keep_kind(error: csv::Error) -> io::Error {
    match error.kind() {
        csv::ErrorKind::Io(cause) => io::Error::new(cause.kind(), error),
        _ => error.into(),
    }
}

struct Writer<W: Write> {
    csv: csv::Writer<W>,
    cell: String,
    style: CsvStyle,
}

impl<W: Write> Writer<W> {
    fn table(&mut self, listing: Listing) -> csv::Result<()> {
        let wide_columns = WIDE_COLUMNS.iter().filter(|_| self.style.wide);
        self.csv.write_record(COLUMNS.iter().chain(wide_columns))?;
        listing.rows().try_for_each(|row| self.row(&row))?;
        Ok(self.csv.flush()?)
    }

    fn row(&mut self, row: &Row) -> csv::Result<()> {
        let tensor = &row.tensor;
        self.users_text(&tensor.name)?;
        self.number(tensor.offset)?;
        self.number(tensor.size)?;
        self.number(row.layer_id())?;
        self.value(tensor.component)?;
        self.number(tensor.dims.len())?;
        for axis in 0..DIM_COLUMNS {
            self.number(tensor.dims.get(axis).copied().unwrap_or(0))?;
        }
        if self.style.wide {
            self.value(tensor.data_type)?;
            self.number(shard_number(row.file))?;
            self.number(row.expert())?;
            self.users_text(row.file_name())?;
        }
        self.csv.write_record(None::<&str>)
    }

    fn number(&mut self, number: impl itoa::Integer) -> csv::Result<()> {
        self.csv.write_field(itoa::Buffer::new().format(number))
    }

    fn value(&mut self, value: impl Display) -> csv::Result<()> {
        self.cell.clear();
        write!(self.cell, "{value}").map_err(io::Error::other)?;
        self.csv.write_field(&self.cell)
    }

    fn users_text(&mut self, text: &str) -> csv::Result<()> {
        let text = if self.style.terminal {
            for_terminal(text)
        } else {
            Cow::Borrowed(text)
        };
        self.csv.write_field(for_spreadsheet(&text).as_bytes())
    }
}
