//! Reads results: JSON lines, ours or xpu-perf's, and Markdown comparison tables.

mod decode;
mod jsonl;
mod markdown;

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use self::decode::Line;
use crate::record::{FORMAT_VERSION, Record};

/// The most that one run may hold, whether it is a file or a folder.
const MAX_MEBIBYTES: u64 = 64;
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
    JsonLines,
    /// Bare figures: no provider, check, spread or roofline.
    Table,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Entry {
    pub record: Record,
    /// What a table has in brackets after the figure.
    pub note: Option<String>,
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
    #[error("is over the limit of {MAX_MEBIBYTES} MiB for results; check the path, or split it")]
    TooLarge,
    #[error("holds more than {MAX_RESULTS} results; split it")]
    TooMany,
    #[error("is not text; give a file that `tokenroof bench -o FILE` wrote")]
    Binary,
    #[error("is a CSV file; give the .jsonl file that it was made from")]
    Csv,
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
    let mut bytes_left = MAX_MEBIBYTES << 20;
    if !path.is_dir() {
        return parse(path, &load(path, &mut bytes_left)?);
    }
    let mut files = Vec::new();
    find_json_lines(path, &mut files).map_err(at(path))?;
    files.sort();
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
    let (kind, entries) = parse_content(bytes, &mut warnings).map_err(at(path))?;
    let named = |warning| format!("{}: {warning}", path.display());
    Ok(Run {
        path: path.to_owned(),
        kind,
        entries,
        warnings: warnings.iter().map(named).collect(),
    })
}

fn parse_content(bytes: &[u8], warnings: &mut Vec<String>) -> Result<(Kind, Vec<Entry>), Problem> {
    let text = decode::text(bytes, warnings)?;
    let lines = decode::lines(&text);
    let is_remark = |line: &Line| {
        ["#", "//", "```"]
            .iter()
            .any(|mark| line.text.starts_with(mark))
    };
    let data: Vec<_> = lines
        .iter()
        .copied()
        .filter(|line| !is_remark(line))
        .collect();
    let first = data.first().map_or("", |line| line.text);
    let (kind, entries) = if first.starts_with('{') {
        (Kind::JsonLines, jsonl::parse(&data, warnings)?)
    } else {
        (Kind::Table, markdown::parse(&lines)?)
    };
    if !entries.is_empty() {
        Ok((kind, entries))
    } else if first == "[" || first.starts_with("[{") {
        Err(Problem::NotOneALine)
    } else if kind == Kind::Table && (first.contains("latency(us)") || first.contains("latency_us"))
    {
        Err(Problem::Csv)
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
    let file = File::open(path).map_err(at(path))?;
    let mut bytes = Vec::new();
    // A pipe has no length, so the read is bounded too.
    let mut length = file.metadata().map_err(at(path))?.len();
    if length <= *bytes_left {
        let mut bounded = file.take(*bytes_left + 1);
        length = bounded.read_to_end(&mut bytes).map_err(at(path))? as u64;
    }
    *bytes_left = (bytes_left.checked_sub(length)).ok_or_else(|| at(path)(Problem::TooLarge))?;
    Ok(bytes)
}

fn find_json_lines(folder: &Path, files: &mut Vec<PathBuf>) -> io::Result<()> {
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        let path = entry.path();
        let extension = path.extension().unwrap_or_default();
        // Links to folders are not followed: they may form a loop.
        if entry.file_type()?.is_dir() {
            find_json_lines(&path, files)?;
        } else if extension.eq_ignore_ascii_case("jsonl") && path.is_file() {
            files.push(path);
        }
    }
    Ok(())
}
