//! A table as Parquet, one row group at a time.

use std::collections::HashMap;
use std::fs::File;
use std::io;
use std::sync::Arc;

use parquet::basic::Compression;
use parquet::column::writer::ColumnWriter;
use parquet::data_type::ByteArray;
use parquet::errors::ParquetError;
use parquet::file::metadata::ParquetMetaDataReader;
use parquet::file::properties::WriterProperties;
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::parser::parse_message_type;

use super::rows::{Cell, CellType, Column, Rows};
use super::{Out, TraceTable};

const ROWS_OF_A_GROUP: usize = 1 << 17;

/// Whether a Parquet file has the columns of one of our tables.
pub fn is_parquet_table(file: &File) -> bool {
    let footer = ParquetMetaDataReader::new().parse_and_finish(file);
    footer.is_ok_and(|footer| {
        let columns = footer.file_metadata().schema_descr().columns();
        TraceTable::has_columns(&Vec::from_iter(columns.iter().map(|column| column.name())))
    })
}

pub(super) struct Parquet<'a> {
    writer: SerializedFileWriter<Out<'a>>,
    columns: Vec<Values>,
    /// Names repeat, so rows share them.
    texts: HashMap<String, ByteArray>,
    rows: usize,
}

/// Only the list of the column's own type is filled.
#[derive(Clone, Default)]
struct Values {
    integers: Vec<i64>,
    floats: Vec<f32>,
    texts: Vec<ByteArray>,
    /// For each row, 1 if it has a value.
    present: Vec<i16>,
}

impl<'a> Parquet<'a> {
    pub(super) fn new(columns: &[Column], out: Out<'a>) -> io::Result<Self> {
        let fields = columns.iter().map(|(name, cell_type)| match cell_type {
            CellType::Integer => format!("optional int64 {name};"),
            CellType::Float => format!("optional float {name};"),
            CellType::Text => format!("optional binary {name} (STRING);"),
        });
        let schema = format!("message table {{ {} }}", fields.collect::<String>());
        let schema = Arc::new(parse_message_type(&schema).map_err(keep_kind)?);
        let properties = WriterProperties::builder().set_compression(Compression::SNAPPY);
        let properties = Arc::new(properties.build());
        Ok(Self {
            writer: SerializedFileWriter::new(out, schema, properties).map_err(keep_kind)?,
            columns: vec![Values::default(); columns.len()],
            texts: HashMap::new(),
            rows: 0,
        })
    }

    fn write_group(&mut self) -> Result<(), ParquetError> {
        let mut group = self.writer.next_row_group()?;
        let mut columns = self.columns.iter_mut();
        while let (Some(mut column), Some(values)) = (group.next_column()?, columns.next()) {
            let present = Some(&*values.present);
            if let ColumnWriter::Int64ColumnWriter(integers) = column.untyped() {
                integers.write_batch(&values.integers, present, None)?;
            } else if let ColumnWriter::FloatColumnWriter(floats) = column.untyped() {
                floats.write_batch(&values.floats, present, None)?;
            } else if let ColumnWriter::ByteArrayColumnWriter(texts) = column.untyped() {
                texts.write_batch(&values.texts, present, None)?;
            }
            column.close()?;
            values.integers.clear();
            values.floats.clear();
            values.texts.clear();
            values.present.clear();
        }
        group.close()?;
        self.texts.clear();
        self.rows = 0;
        Ok(())
    }
}

impl Rows for Parquet<'_> {
    fn row(&mut self, cells: &[Cell]) -> io::Result<()> {
        for (values, &cell) in self.columns.iter_mut().zip(cells) {
            values.present.push((!matches!(cell, Cell::Missing)).into());
            match cell {
                Cell::Integer(number) => values.integers.push(number),
                Cell::Float(number) => values.floats.push(number),
                Cell::Text(text) => {
                    let known = self.texts.get(text).cloned();
                    let add = || self.texts.entry(text.into()).or_insert(text.into()).clone();
                    values.texts.push(known.unwrap_or_else(add));
                }
                Cell::Missing => {}
            }
        }
        self.rows += 1;
        if self.rows == ROWS_OF_A_GROUP {
            self.write_group().map_err(keep_kind)?;
        }
        Ok(())
    }

    fn finish(&mut self) -> io::Result<()> {
        if self.rows > 0 {
            self.write_group().map_err(keep_kind)?;
        }
        self.writer.finish().map(drop).map_err(keep_kind)
    }
}

/// The library's own conversion would hide that a pipe was closed.
fn keep_kind(error: ParquetError) -> io::Error {
    match error {
        ParquetError::External(cause) => cause
            .downcast()
            .map_or_else(io::Error::other, |cause| *cause),
        error => io::Error::other(error),
    }
}
