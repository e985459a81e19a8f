//! Reads xpu-perf's workloads: JSON of either generation, or CSV with a case a row.

mod json;
mod sweep;

use std::io;
use std::path::{Path, PathBuf};

use tokenroof_saved::sheet::Sheet;
use tokenroof_saved::{FileError, at, decode};
use tokenroof_units::size;

use self::sweep::Sweep;
use crate::case::Case;
use crate::params::{Arguments, ParamError, unknown};
use crate::selection::{MOST_CASES, Setting, require_distinct};
use crate::xpu_perf::Heading;
use crate::{operators, xpu_perf};

/// Of all files together.
const MAX_BYTES: u64 = 8 << 20;
/// Of all cases, each written out in full.
const MAX_EXPANDED_BYTES: u64 = 64 << 20;
const OPERATOR_COLUMNS: [&str; 2] = ["task_name", "op_name"];

#[derive(Debug, Default)]
pub struct Workload {
    sweeps: Vec<Sweep>,
    pub warnings: Vec<String>,
}

/// One case, as its file spells it.
#[derive(Clone, Debug, PartialEq)]
pub struct Request {
    pub operator: String,
    pub arguments: Arguments,
}

/// Why a case cannot run.
#[derive(Clone, Debug, PartialEq, Eq, Hash, thiserror::Error)]
pub enum Refusal {
    #[error("tokenroof has no such operator")]
    NoOperator,
    #[error(transparent)]
    Parameters(#[from] ParamError),
}

#[derive(Clone, Debug)]
pub struct Skipped {
    pub request: Request,
    pub refusal: Refusal,
}

pub type ReadError = FileError<Problem>;

#[derive(Debug, thiserror::Error)]
pub enum Problem {
    #[error("{0}; give --workload a JSON or CSV file, or a folder of them")]
    Io(#[from] io::Error),
    #[error(
        "is over the limit of {} for workloads; check the path, or split it",
        size(MAX_BYTES)
    )]
    TooLarge,
    #[error(
        "takes the workload over the limit of {MOST_CASES} cases, or of \
         {} written out; shorten its lists, or run it in parts",
        size(MAX_EXPANDED_BYTES)
    )]
    TooMany,
    #[error("is not text in UTF-8; save it as JSON or CSV, in UTF-8")]
    Binary,
    #[error(
        "is not a workload; write {{\"cases\": [...]}} in OPERATOR.json, {{\"OPERATOR\": [...]}}, \
         or CSV with a task_name column"
    )]
    NotAWorkload,
    #[error("holds results; give it to `tokenroof compare`")]
    Results,
    #[error("holds no workload; give a folder with .json or .csv workloads")]
    EmptyFolder,
    #[error("is not valid JSON: {0}; correct it there")]
    Json(serde_json::Error),
    #[error("{place}: {cause}")]
    At { place: String, cause: String },
}

/// Reads files, and every `.json` and `.csv` file under folders.
pub fn read(paths: &[PathBuf]) -> Result<Workload, ReadError> {
    let mut bytes_left = MAX_BYTES;
    let mut workload = Workload::default();
    let mut size = Size::default();
    for path in paths {
        let is_folder = path.is_dir();
        let files = if is_folder {
            tokenroof_saved::files_under(path, &["json", "csv"]).map_err(at(path))?
        } else {
            vec![path.clone()]
        };
        let mut found = false;
        for file in files {
            let bytes = tokenroof_saved::load(&file, &mut bytes_left).map_err(at(&file))?;
            let bytes = bytes.ok_or_else(|| at(&file)(Problem::TooLarge))?;
            match parse(&file, &bytes) {
                Ok(part) => {
                    found = true;
                    size.add(&part.sweeps).map_err(at(&file))?;
                    workload.sweeps.extend(part.sweeps);
                    workload.warnings.extend(part.warnings);
                }
                Err(ReadError {
                    problem: Problem::NotAWorkload | Problem::Results,
                    ..
                }) if is_folder => {
                    let warning = format!("skipping {}: not a workload", file.display());
                    workload.warnings.push(warning);
                }
                Err(error) => return Err(error),
            }
        }
        if !found {
            return Err(at(path)(Problem::EmptyFolder));
        }
    }
    Ok(workload)
}

/// Reads the content of a file. `path` names it, and the operator of a `{"cases": …}` file.
pub fn parse(path: &Path, bytes: &[u8]) -> Result<Workload, ReadError> {
    let mut warnings = Vec::new();
    let sweeps = parse_content(path, bytes, &mut warnings).map_err(at(path))?;
    if sweeps.iter().all(|sweep| sweep.len() == 0) {
        warnings.push("holds no cases".into());
    }
    let named = |warning| format!("{}: {warning}", path.display());
    Ok(Workload {
        sweeps,
        warnings: warnings.iter().map(named).collect(),
    })
}

fn parse_content(
    path: &Path,
    bytes: &[u8],
    warnings: &mut Vec<String>,
) -> Result<Vec<Sweep>, Problem> {
    if bytes.len() as u64 > MAX_BYTES {
        return Err(Problem::TooLarge);
    }
    let (text, fault) = decode::text(bytes).ok_or(Problem::Binary)?;
    warnings.extend(fault.map(|fault| fault.to_string()));
    let is_json = text.trim_start_matches(decode::is_blank).starts_with('{');
    let stem = path.file_stem().unwrap_or_default().to_string_lossy();
    let sweeps = match Sheet::find(&text, &OPERATOR_COLUMNS).filter(|_| !is_json) {
        Some(sheet) => parse_rows(&sheet)?,
        None => json::parse(&stem, &text)?,
    };
    Size::default().add(&sweeps)?;
    Ok(sweeps)
}

fn parse_rows(sheet: &Sheet) -> Result<Vec<Sweep>, Problem> {
    if sheet.column("latency(us)").is_some() {
        return Err(Problem::Results);
    }
    if sheet.rows().nth(MOST_CASES).is_some() {
        return Err(Problem::TooMany);
    }
    let operator = OPERATOR_COLUMNS.iter().find_map(|name| sheet.column(name));
    let operator = operator.ok_or(Problem::NotAWorkload)?;
    let headings: Vec<_> = sheet.header.iter().map(|it| Heading::new(it)).collect();
    let notation = sheet.notation();
    let (mut sweeps, mut size) = (Vec::new(), Size::default());
    for row in sheet.rows() {
        let advice = "the row names no operator; fill in its `task_name`, or remove it";
        let unnamed = row.cell(operator).is_empty().then(|| advice.to_owned());
        if let Some(cause) = sheet.misfit(&row).or(unnamed) {
            let place = format!("line {}", row.line);
            return Err(Problem::At { place, cause });
        }
        let arguments = headings
            .iter()
            .zip(&row.cells)
            .enumerate()
            .filter(|&(at, (_, cell))| at != operator && !cell.is_empty())
            .filter(|(_, (heading, cell))| !heading.name.is_empty() && !heading.is_remark(cell))
            .map(|(_, (heading, cell))| (heading.name.clone(), notation.value(cell)));
        let sweep = [Sweep::single(row.cell(operator), arguments)];
        // Each row holds its own copy of the header.
        size.add(&sweep)?;
        sweeps.extend(sweep);
    }
    Ok(sweeps)
}

#[derive(Default)]
struct Size {
    cases: usize,
    bytes: usize,
}

impl Size {
    fn add(&mut self, sweeps: &[Sweep]) -> Result<(), Problem> {
        for sweep in sweeps {
            self.cases = self.cases.saturating_add(sweep.len());
            self.bytes = self.bytes.saturating_add(sweep.expanded_bytes());
        }
        if self.cases > MOST_CASES || self.bytes as u64 > MAX_EXPANDED_BYTES {
            return Err(Problem::TooMany);
        }
        Ok(())
    }
}

impl Workload {
    /// In the files' order. A case that occurs twice comes twice, as in xpu-perf.
    pub fn cases(&self) -> impl Iterator<Item = Request> {
        self.sweeps.iter().flat_map(Sweep::cases)
    }

    /// Keeps the named operators, or all if none is named, and puts each setting in place of the
    /// files' own values.
    pub fn narrow(&mut self, names: &[String], settings: &[Setting]) -> Result<(), ParamError> {
        let is_named = |sweep: &Sweep, name: &String| {
            operators::own_name(name).eq_ignore_ascii_case(operators::own_name(&sweep.operator))
        };
        let is_absent = |name: &&String| !self.sweeps.iter().any(|sweep| is_named(sweep, name));
        if let Some(name) = names.iter().find(is_absent) {
            let known = self.sweeps.iter().map(|sweep| sweep.operator.as_str());
            return Err(unknown("operator of this workload", name, known.take(1000)));
        }
        self.sweeps
            .retain(|sweep| names.is_empty() || names.iter().any(|name| is_named(sweep, name)));
        require_distinct(settings)?;
        for setting in settings {
            let changed = self.sweeps.iter_mut().map(|sweep| sweep.set(setting));
            if changed.filter(|&changed| changed).count() == 0 {
                let known = self.sweeps.iter().flat_map(Sweep::names);
                return Err(unknown("parameter", &setting.key, known.take(1000)));
            }
            Size::default()
                .add(&self.sweeps)
                .map_err(|problem| ParamError(format!("--set {} {problem}", setting.key)))?;
        }
        Ok(())
    }
}

impl Request {
    pub fn skipped(self, refusal: Refusal) -> Skipped {
        let request = self;
        Skipped { request, refusal }
    }

    pub fn resolve(&self) -> Result<Case, Refusal> {
        let operator = operators::find(&self.operator).ok_or(Refusal::NoOperator)?;
        let arguments = xpu_perf::from_file(operator, &self.arguments)?;
        Ok(Case::new(operator, &arguments)?)
    }
}
