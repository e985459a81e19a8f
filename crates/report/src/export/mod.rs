//! The views of `export`: a trace's tables as CSV or Parquet, and its timeline for Perfetto.

mod coverage;
mod parquet;
mod perfetto;
mod rows;
mod tables;

use std::io::{self, Write};

use tokenroof_analysis::cost::Costs;
use tokenroof_analysis::requests::Request;
use tokenroof_trace::{Info, Step};

pub use self::coverage::Coverage;
use self::parquet::Parquet;
pub use self::parquet::is_parquet_table;
use self::perfetto::Timeline;
pub use self::perfetto::is_timeline;
pub use self::rows::{Cell, CellType, Column, Rows};
use self::tables::Tabulator;
pub use self::tables::TraceTable;
use crate::csv_writer::CsvWriter;

/// One type for every destination, so that Parquet's writer is compiled once.
type Out<'a> = &'a mut (dyn Write + Send);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Encoding {
    Csv,
    Parquet,
    /// A timeline, whatever the table.
    Perfetto,
}

/// Takes the steps of one trace after another, and writes as it goes.
pub struct Exporter<'a> {
    target: Target<'a>,
    /// How many traces have ended.
    run: u32,
    costs: Costs,
}

enum Target<'a> {
    Table(Tabulator<'a>),
    Timeline(Timeline<'a>),
}

/// A step, and where it ran.
#[derive(Clone, Copy)]
struct Site<'a> {
    number: u64,
    step: &'a Step,
    info: &'a Info,
    phase: &'a str,
    run: u32,
    pid: u32,
    model: u32,
}

impl<'a> Exporter<'a> {
    /// On a `terminal`, control characters are spelled out.
    pub fn new(
        encoding: Encoding,
        table: TraceTable,
        terminal: bool,
        out: Out<'a>,
    ) -> io::Result<Self> {
        let rows: Box<dyn Rows> = match encoding {
            Encoding::Csv => Box::new(CsvWriter::new(&table.header(), terminal, out)?),
            Encoding::Parquet => Box::new(Parquet::new(table.columns(), out)?),
            Encoding::Perfetto => return Ok(Self::to(Target::Timeline(Timeline::new(out)))),
        };
        Ok(Self::of_rows(table, rows))
    }

    pub fn of_rows(table: TraceTable, rows: Box<dyn Rows + 'a>) -> Self {
        Self::to(Target::Table(Tabulator::new(table, rows)))
    }

    fn to(target: Target<'a>) -> Self {
        Self {
            target,
            run: 0,
            costs: Costs::default(),
        }
    }

    /// `number` counts the trace's steps from 0, also those that are not exported.
    pub fn step(&mut self, path: &str, number: u64, step: &Step, info: &Info) -> io::Result<()> {
        let context = &info.contexts[step.context as usize];
        let site = Site {
            number,
            step,
            info,
            phase: step.phase.name(),
            run: self.run,
            pid: info.processes[context.process as usize].pid,
            model: context.model,
        };
        match &mut self.target {
            Target::Table(table) => table.step(site, &mut self.costs),
            Target::Timeline(timeline) => timeline.step(path, site, &mut self.costs),
        }
    }

    /// For the table of requests, which takes no steps.
    pub fn request(&mut self, request: &Request, info: &Info) -> io::Result<()> {
        match &mut self.target {
            Target::Table(table) => table.request(self.run, request, info),
            Target::Timeline(_) => Ok(()),
        }
    }

    /// `info` is complete.
    pub fn end_trace(&mut self, info: &Info) -> io::Result<()> {
        if let Target::Table(table) = &mut self.target {
            table.end_trace(self.run, info)?;
        }
        self.run += 1;
        self.costs = Costs::default();
        Ok(())
    }

    pub fn finish(self) -> io::Result<()> {
        match self.target {
            Target::Table(mut table) => table.rows.finish(),
            Target::Timeline(_) => Ok(()),
        }
    }
}
