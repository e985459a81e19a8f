//! The views of `export`: a trace's tables as CSV or Parquet, and its timeline for Perfetto.

mod csv;
mod parquet;
mod perfetto;
mod rows;
mod tables;

use std::io;

pub use perfetto::{Timeline, is_timeline};
pub use rows::Rows;
pub use tables::{Table, Tabulator};
use tokenroof_trace::{Info, Step};

pub use self::csv::Csv;
pub use self::parquet::{Parquet, is_parquet_table};

/// Takes the steps of one trace after another, and writes as it goes.
pub trait Exporter {
    /// `number` counts the trace's steps from 0, also those that are not exported.
    fn step(&mut self, run: Run, number: u64, step: &Step, info: &Info) -> io::Result<()>;

    /// `info` is complete.
    fn end_run(&mut self, run: Run, info: &Info) -> io::Result<()>;

    fn finish(self) -> io::Result<()>;
}

/// One of the traces.
#[derive(Clone, Copy)]
pub struct Run<'a> {
    /// From 0.
    pub number: u32,
    pub path: &'a str,
}
