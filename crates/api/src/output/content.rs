//! What kind of thing an existing file holds.

use std::fmt;
use std::fs::File;
use std::io::{self, Read};

use tokenroof_report::export::{TraceTable, is_parquet_table, is_timeline};
use tokenroof_report::html;
use tokenroof_results::resume;
use tokenroof_trace::is_trace;

/// More than any first line of ours, with a title above it.
const SAMPLE_BYTES: u64 = 64 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Content {
    Trace,
    Results,
    Page,
    Csv,
    Parquet,
    Timeline,
    Model,
    Other,
}

impl Content {
    /// `None` if the file is empty.
    pub(super) fn of(file: &File) -> io::Result<Option<Self>> {
        let mut start = Vec::new();
        file.take(SAMPLE_BYTES).read_to_end(&mut start)?;
        Ok(Some(match &start[..] {
            [] => return Ok(None),
            // A safetensors file begins with the length of its JSON.
            [b'G', b'G', b'U', b'F', ..] | [_, _, _, _, 0, 0, 0, 0, b'{', ..] => Self::Model,
            [b'P', b'A', b'R', b'1', ..] if is_parquet_table(file) => Self::Parquet,
            _ if is_trace(&start) => Self::Trace,
            _ if is_timeline(&start) => Self::Timeline,
            _ if TraceTable::heads_csv(&start) => Self::Csv,
            _ if html::is_page(&start) => Self::Page,
            _ if resume::begins_results(&start) => Self::Results,
            _ => Self::Other,
        }))
    }
}

impl fmt::Display for Content {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::Trace => "a trace",
            Self::Results => "a file of tokenroof's results",
            Self::Page => "a page of tokenroof's",
            Self::Csv => "a CSV table from `export`",
            Self::Parquet => "a Parquet table from `export`",
            Self::Timeline => "a timeline from `export`",
            Self::Model => "a model",
            Self::Other => "another file",
        })
    }
}
