//! Reads results: JSON lines, ours or xpu-perf's, its CSV, and Markdown comparison tables.

mod csv;
mod jobs;
mod jsonl;
mod markdown;

use std::io;
use std::path::{Path, PathBuf};

use tokenroof_saved::decode::{self, NotUtf8};
use tokenroof_saved::number::{Doubt, Notation};
use tokenroof_saved::sheet::Sheet;
use tokenroof_saved::{FileError, at};
use tokenroof_units::size;

pub use self::jobs::read_all;
pub(crate) use self::jsonl::without_remarks;
use crate::record::{FORMAT_VERSION, Record};

/// The most that one run may hold, whether it is a file or a folder.
const MAX_BYTES: u64 = 64 << 20;
const MAX_RESULTS: usize = 100_000;

/// Everything in one file, or in one folder of files.
#[derive(Debug, Default)]
pub struct ResultSet {
    pub path: PathBuf,
    /// Whether it has bare figures: no provider, check, spread or roofline.
    pub is_table: bool,
    pub entries: Vec<Entry>,
    /// The faults that were passed over.
    pub warnings: Vec<ReadError>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Entry {
    pub record: Record,
    /// What a table has in brackets after the figure.
    pub note: Option<String>,
}

pub type ReadError = FileError<Problem>;

#[derive(Debug, thiserror::Error)]
pub enum Problem {
    #[error("{0}; give a file that `tokenroof bench -o FILE` wrote")]
    Io(#[from] io::Error),
    #[error(
        "is over the limit of {} for results; check the path, or split it",
        size(MAX_BYTES)
    )]
    TooLarge,
    #[error("holds more than {MAX_RESULTS} results; split it")]
    TooMany,
    #[error(
        "is not text in UTF-8; save it as UTF-8, or give a file that `tokenroof bench -o FILE` wrote"
    )]
    Binary,
    #[error("is a CSV file that `compare` wrote; give the results that it was made from")]
    Csv,
    #[error("is JSON that a spreadsheet has put in quotes; give the file as it was before")]
    Quoted,
    #[error(
        "is JSON, but not one result a line; rewrite it with `jq -c .`, or an array with `jq -c '.[]'`"
    )]
    NotOneALine,
    #[error(
        "holds no results; give JSON lines from `tokenroof bench -o FILE` or xpu-perf, \
         or Markdown with `NAME (us)` tables under `## OPERATOR op` headings"
    )]
    NoResults,
    #[error(
        "line {line} has format_version {version} and this tokenroof reads up to \
         {FORMAT_VERSION}; upgrade tokenroof"
    )]
    Newer { line: usize, version: u64 },
    #[error("line {0}: {1}")]
    Line(usize, String),
    #[error(transparent)]
    NotUtf8(NotUtf8),
    #[error("line {0} is cut off, as after a crash; the results before it are used")]
    CutOff(usize),
    /// One of the files of a run.
    #[error("holds no results")]
    EmptyPart,
}

/// Reads a file, whose kind is told from its content, or every `.jsonl` file under a folder.
pub fn read(path: &Path) -> Result<ResultSet, ReadError> {
    let mut bytes_left = MAX_BYTES;
    let mut read_file = |file: &Path| {
        let bytes = tokenroof_saved::load(file, &mut bytes_left).map_err(at(file))?;
        parse(file, &bytes.ok_or(Problem::TooLarge).map_err(at(file))?)
    };
    if !path.is_dir() {
        return read_file(path);
    }
    let mut all = ResultSet::of(path, []);
    for file in tokenroof_saved::files_under(path, &["jsonl"]).map_err(at(path))? {
        match read_file(&file) {
            // xpu-perf leaves failed cases out, so one operator's file may be empty.
            Err(error) if matches!(error.problem, Problem::NoResults) => all.add_empty(&file),
            part => all.add(part?),
        }
        if all.entries.len() > MAX_RESULTS {
            return Err(at(path)(Problem::TooMany));
        }
    }
    if all.entries.is_empty() {
        return Err(at(path)(Problem::NoResults));
    }
    Ok(all)
}

/// Reads the content of a file; `path` only names it.
pub fn parse(path: &Path, bytes: &[u8]) -> Result<ResultSet, ReadError> {
    parse_content(path, bytes).map_err(at(path))
}

fn parse_content(path: &Path, bytes: &[u8]) -> Result<ResultSet, Problem> {
    let (text, fault) = decode::text(bytes).ok_or(Problem::Binary)?;
    let mut faults = Vec::from_iter(fault.map(Problem::NotUtf8));
    let lines = decode::lines(&text);
    let data = without_remarks(&lines);
    let first = data.first().map_or("", |line| line.text);
    let mut results = if first.starts_with('{') {
        ResultSet::of(path, jsonl::parse(&data, &mut faults)?)
    } else if let Some(sheet) = Sheet::find(&text, &[csv::LATENCY]) {
        ResultSet::of(path, csv::parse(path, &sheet)?)
    } else {
        ResultSet {
            is_table: true,
            entries: markdown::parse_text(&text, &lines)?,
            ..ResultSet::of(path, [])
        }
    };
    results.warnings = faults.into_iter().map(at(path)).collect();
    if !results.entries.is_empty() {
        Ok(results)
    } else if first == "[" || first.starts_with("[{") {
        Err(Problem::NotOneALine)
    } else if Sheet::find(&text, &["latency_us"]).is_some() {
        Err(Problem::Csv)
    } else if first.starts_with("\"{") {
        Err(Problem::Quoted)
    } else {
        Err(Problem::NoResults)
    }
}

impl ResultSet {
    pub fn of(path: impl Into<PathBuf>, records: impl IntoIterator<Item = Record>) -> Self {
        let entry = |record| Entry { record, note: None };
        Self {
            path: path.into(),
            entries: records.into_iter().map(entry).collect(),
            ..Self::default()
        }
    }

    fn add(&mut self, part: Self) {
        self.entries.extend(part.entries);
        self.warnings.extend(part.warnings);
    }

    fn add_empty(&mut self, file: &Path) {
        self.warnings.push(at(file)(Problem::EmptyPart));
    }
}

/// The time in a cell, or the end of a sentence about that cell.
fn microseconds(figure: &str, notation: Notation) -> Result<f64, &'static str> {
    match notation.number(figure) {
        Ok(time) if time > 0.0 => Ok(time),
        Err(Doubt::Ambiguous) => {
            Err("may have decimals or thousands; write it as 1234.0 or 1.2340")
        }
        _ => Err("is not a time; write it as 1234.5, `failed` or `-`"),
    }
}
