//! Reads results: JSON lines, ours or xpu-perf's, its CSV, and Markdown comparison tables.

mod csv;
mod headings;
mod jobs;
mod jsonl;
mod markdown;

use std::io;
use std::path::{Path, PathBuf};

use tokenroof_saved::decode::{self, Line};
use tokenroof_saved::sheet::Sheet;
use tokenroof_units::size;

pub use self::jobs::read_all;
pub(crate) use self::jsonl::without_remarks;
use crate::compare::RankTime;
use crate::record::{FORMAT_VERSION, Record};

/// The most that one run may hold, whether it is a file or a folder.
const MAX_BYTES: u64 = 64 << 20;
const MAX_RESULTS: usize = 100_000;

/// Everything in one file, or in one folder of files.
#[derive(Clone, Debug, PartialEq)]
pub struct Run {
    pub path: PathBuf,
    pub kind: Kind,
    pub entries: Vec<Entry>,
    pub warnings: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// Records, whether from JSON lines or from xpu-perf's CSV.
    JsonLines,
    /// Bare figures: no provider, check, spread or roofline.
    Table,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Entry {
    pub record: Record,
    /// What a table has in brackets after the figure.
    pub note: Option<String>,
    /// Empty until `compare` merges a job's ranks.
    pub(crate) ranks: Vec<RankTime>,
}

#[derive(Debug, thiserror::Error)]
#[error("{}: {problem}", path.display())]
pub struct ReadError {
    pub path: PathBuf,
    pub problem: Problem,
}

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
    #[error("is not text; give a file that `tokenroof bench -o FILE` wrote")]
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
    #[error("line {line}: {cause}")]
    Line { line: usize, cause: String },
}

/// Reads a file, whose kind is told from its content, or every `.jsonl` file under a folder.
pub fn read(path: &Path) -> Result<Run, ReadError> {
    let mut bytes_left = MAX_BYTES;
    if !path.is_dir() {
        return parse(path, &load(path, &mut bytes_left)?);
    }
    let files = tokenroof_saved::files_under(path, &["jsonl"]).map_err(at(path))?;
    let mut run = Run {
        path: path.to_owned(),
        kind: Kind::JsonLines,
        entries: Vec::new(),
        warnings: Vec::new(),
    };
    for file in files {
        match parse(&file, &load(&file, &mut bytes_left)?) {
            Ok(part) => {
                run.entries.extend(part.entries);
                run.warnings.extend(part.warnings);
            }
            // xpu-perf leaves failed cases out, so one operator's file may be empty.
            Err(ReadError {
                problem: Problem::NoResults,
                ..
            }) => run
                .warnings
                .push(format!("{}: holds no results", file.display())),
            Err(error) => return Err(error),
        }
        if run.entries.len() > MAX_RESULTS {
            return Err(at(path)(Problem::TooMany));
        }
    }
    if run.entries.is_empty() {
        return Err(at(path)(Problem::NoResults));
    }
    Ok(run)
}

/// Reads the content of a file; `path` only names it.
pub fn parse(path: &Path, bytes: &[u8]) -> Result<Run, ReadError> {
    let mut warnings = Vec::new();
    let (kind, entries) = parse_content(path, bytes, &mut warnings).map_err(at(path))?;
    let named = |warning| format!("{}: {warning}", path.display());
    Ok(Run {
        path: path.to_owned(),
        kind,
        entries,
        warnings: warnings.iter().map(named).collect(),
    })
}

fn parse_content(
    path: &Path,
    bytes: &[u8],
    warnings: &mut Vec<String>,
) -> Result<(Kind, Vec<Entry>), Problem> {
    let text = decode::text(bytes, warnings).ok_or(Problem::Binary)?;
    let lines = decode::lines(&text);
    let data = jsonl::without_remarks(&lines);
    let first = data.first().map_or("", |line| line.text);
    let (kind, entries) = if first.starts_with('{') {
        (Kind::JsonLines, jsonl::parse(&data, warnings)?)
    } else if let Some(sheet) = Sheet::find(&text, &[csv::LATENCY]) {
        (Kind::JsonLines, csv::parse(path, &sheet)?)
    } else {
        (Kind::Table, markdown::parse_text(&text, &lines)?)
    };
    if !entries.is_empty() {
        Ok((kind, entries))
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

fn at<P: Into<Problem>>(path: &Path) -> impl Fn(P) -> ReadError {
    move |problem| ReadError {
        path: path.to_owned(),
        problem: problem.into(),
    }
}

fn load(path: &Path, bytes_left: &mut u64) -> Result<Vec<u8>, ReadError> {
    let bytes = tokenroof_saved::load(path, bytes_left).map_err(at(path))?;
    bytes.ok_or_else(|| at(path)(Problem::TooLarge))
}

impl Problem {
    fn in_line(line: &Line<'_>, cause: impl Into<String>) -> Self {
        Self::Line {
            line: line.number,
            cause: cause.into(),
        }
    }
}

impl From<Record> for Entry {
    fn from(record: Record) -> Self {
        Self {
            record,
            note: None,
            ranks: Vec::new(),
        }
    }
}
