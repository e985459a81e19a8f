//! One of `export`'s tables, in Arrow's batches.

use std::ffi::OsString;
use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use arrow_array::builder::{Float32Builder, Int64Builder, StringBuilder};
use arrow_array::ffi_stream::FFI_ArrowArrayStream;
use arrow_array::{ArrayRef, RecordBatch, RecordBatchIterator};
use arrow_schema::{DataType, Field, Schema, SchemaRef};
use clap::Parser;
use pyo3::prelude::*;
use pyo3::types::PyCapsule;
use tokenroof_api::Answer;
use tokenroof_api::export::tabulate;
use tokenroof_report::export::{Cell, CellType, Column, Rows};

use crate::call;

const ROWS_OF_A_BATCH: usize = 1 << 16;

#[derive(Parser)]
#[command(no_binary_name = true)]
struct Call {
    #[command(flatten)]
    args: tokenroof::export::Args,
}

/// A table of a trace, which pandas, polars, DuckDB and pyarrow take as an Arrow stream.
#[pyclass(frozen, module = "tokenroof")]
pub(crate) struct Table {
    schema: SchemaRef,
    batches: Vec<RecordBatch>,
}

#[pymethods]
impl Table {
    /// `words` are those of `tokenroof export`.
    #[new]
    fn new(py: Python<'_>, words: Vec<OsString>) -> PyResult<Self> {
        let call = Call::try_parse_from(words).map_err(|refusal| call::refused(py, &refusal))?;
        let options = tokenroof::export::options(&call.args);
        call::aside(py, move |warn, is_abandoned| {
            let columns = options.table.unwrap_or_default().columns();
            let mut table = Self {
                schema: Arc::new(Schema::new(Vec::from_iter(columns.iter().map(field)))),
                batches: Vec::new(),
            };
            let filling = Filling {
                table: &mut table,
                builders: columns.iter().map(Builder::new).collect(),
                rows: 0,
                is_abandoned,
            };
            let warnings = tabulate(&options, Box::new(filling), warn)?.warnings;
            Ok(Answer {
                data: table,
                warnings,
            })
        })
    }

    /// Each call gives a stream of its own, which shares the table's memory.
    #[pyo3(signature = (requested_schema = None))]
    fn __arrow_c_stream__<'py>(
        &self,
        py: Python<'py>,
        requested_schema: Option<Bound<'py, PyAny>>,
    ) -> PyResult<Bound<'py, PyCapsule>> {
        // The protocol lets a producer keep its own schema.
        drop(requested_schema);
        let batches = self.batches.clone().into_iter().map(Ok);
        let reader = RecordBatchIterator::new(batches, Arc::clone(&self.schema));
        PyCapsule::new_with_value(
            py,
            FFI_ArrowArrayStream::new(Box::new(reader)),
            c"arrow_array_stream",
        )
    }

    #[getter]
    fn columns(&self) -> Vec<String> {
        self.schema
            .fields()
            .iter()
            .map(|it| it.name().clone())
            .collect()
    }

    fn __len__(&self) -> usize {
        self.batches.iter().map(RecordBatch::num_rows).sum()
    }

    fn __repr__(&self) -> String {
        format!(
            "<tokenroof.Table of {} rows: {}>",
            self.__len__(),
            self.columns().join(", ")
        )
    }
}

fn field((name, cell_type): &Column) -> Field {
    let data_type = match cell_type {
        CellType::Integer => DataType::Int64,
        CellType::Float => DataType::Float32,
        CellType::Text => DataType::Utf8,
    };
    Field::new(*name, data_type, true)
}

enum Builder {
    Integer(Int64Builder),
    Float(Float32Builder),
    Text(StringBuilder),
}

impl Builder {
    fn new((_, cell_type): &Column) -> Self {
        match cell_type {
            CellType::Integer => Self::Integer(Int64Builder::new()),
            CellType::Float => Self::Float(Float32Builder::new()),
            CellType::Text => Self::Text(StringBuilder::new()),
        }
    }

    fn push(&mut self, cell: Cell) {
        match (self, cell) {
            (Self::Integer(values), Cell::Integer(number)) => values.append_value(number),
            (Self::Float(values), Cell::Float(number)) => values.append_value(number),
            (Self::Text(values), Cell::Text(text)) => values.append_value(text),
            (Self::Integer(values), _) => values.append_null(),
            (Self::Float(values), _) => values.append_null(),
            (Self::Text(values), _) => values.append_null(),
        }
    }

    fn take(&mut self) -> ArrayRef {
        match self {
            Self::Integer(values) => Arc::new(values.finish()),
            Self::Float(values) => Arc::new(values.finish()),
            Self::Text(values) => Arc::new(values.finish()),
        }
    }
}

struct Filling<'a> {
    table: &'a mut Table,
    builders: Vec<Builder>,
    rows: usize,
    is_abandoned: &'a AtomicBool,
}

impl Rows for Filling<'_> {
    fn row(&mut self, cells: &[Cell]) -> io::Result<()> {
        for (builder, &cell) in self.builders.iter_mut().zip(cells) {
            builder.push(cell);
        }
        self.rows += 1;
        if self.rows < ROWS_OF_A_BATCH {
            return Ok(());
        }
        if self.is_abandoned.load(Ordering::Relaxed) {
            return Err(io::ErrorKind::Interrupted.into());
        }
        self.finish()
    }

    fn finish(&mut self) -> io::Result<()> {
        let columns = self.builders.iter_mut().map(Builder::take).collect();
        let batch = RecordBatch::try_new(Arc::clone(&self.table.schema), columns);
        self.table.batches.push(batch.map_err(io::Error::other)?);
        self.rows = 0;
        Ok(())
    }
}
