//! The ten-column CSV.

use std::io::{self, Write};

use super::{Listing, rows, shard_number};
use crate::csv_writer::CsvWriter;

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

pub fn write_csv(listing: &Listing, style: CsvStyle, out: impl Write) -> io::Result<()> {
    let wide_columns = if style.wide { &WIDE_COLUMNS[..] } else { &[] };
    let mut csv = CsvWriter::new(&[&COLUMNS, wide_columns].concat(), style.terminal, out)?;
    for row in rows(&listing.model, listing.experts) {
        let tensor = &row.tensor;
        csv.text(&tensor.name)?;
        csv.integer(tensor.offset)?;
        csv.integer(tensor.size)?;
        csv.integer(row.layer_id())?;
        csv.verbatim(&tensor.component.to_string())?;
        csv.integer(tensor.dims.len())?;
        for axis in 0..DIM_COLUMNS {
            csv.integer(tensor.dims.get(axis).copied().unwrap_or(0))?;
        }
        if style.wide {
            csv.verbatim(&tensor.data_type.to_string())?;
            csv.integer(shard_number(row.file))?;
            csv.integer(row.expert())?;
            csv.text(row.file_name())?;
        }
        csv.end_row()?;
    }
    csv.flush()
}
