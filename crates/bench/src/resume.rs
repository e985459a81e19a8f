//! The results that an interrupted run left, for the run that continues it.

use std::collections::{HashMap, VecDeque};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use crate::aliases::is_annotation;
use crate::backend::Description;
use crate::case::Case;
use crate::record::{Arguments, FORMAT_VERSION, Record};
use crate::results::without_remarks;
use crate::saved::decode;

#[derive(Debug, thiserror::Error)]
#[error("cannot resume {}: {cause}", path.display())]
pub struct ResumeError {
    path: PathBuf,
    cause: String,
}

/// The operator, its arguments, the back end and the provider.
type Key = (String, Arguments, String, String);

#[derive(Default)]
pub struct Finished {
    path: PathBuf,
    /// A case that a workload has twice has two results.
    records: HashMap<Key, VecDeque<Record>>,
}

impl Finished {
    /// Reads `path`, if it is there, and leaves it as whole lines of UTF-8 that more can follow.
    /// A file that holds anything else is left as it is.
    pub fn read(path: &Path) -> Result<Self, ResumeError> {
        let mut finished = Self {
            path: path.to_owned(),
            records: HashMap::new(),
        };
        match finished.load() {
            Ok(()) => Ok(finished),
            Err(cause) => Err(finished.error(cause)),
        }
    }

    fn load(&mut self) -> Result<(), String> {
        const ADVICE: &str = "give -o the file that the interrupted run wrote";
        match self.path.metadata() {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(()),
            Ok(about) if !about.is_file() => return Err(format!("it is not a file; {ADVICE}")),
            _ => {}
        }
        let bytes = std::fs::read(&self.path).map_err(|error| error.to_string())?;
        let text = decode::text(&bytes, &mut Vec::new())
            .ok_or_else(|| format!("it is not text; {ADVICE}"))?;
        let lines = without_remarks(&decode::lines(&text));
        let mut whole_lines = text.split_inclusive('\n').count();
        for (index, line) in lines.iter().enumerate() {
            match serde_json::from_str::<Record>(line.text) {
                Ok(record) if record.format_version == FORMAT_VERSION => self.add(record),
                Err(error) if error.is_eof() && index + 1 == lines.len() => {
                    whole_lines = line.number - 1;
                }
                _ => {
                    return Err(format!(
                        "line {} is not a result that this tokenroof wrote; {ADVICE}",
                        line.number
                    ));
                }
            }
        }
        let kept: String = (text.lines().take(whole_lines))
            .flat_map(|line| [line, "\n"])
            .collect();
        if kept.as_bytes() != bytes {
            replace(&self.path, &kept).map_err(|error| error.to_string())?;
        }
        Ok(())
    }

    fn add(&mut self, record: Record) {
        let mut arguments = record.arguments.clone();
        arguments.retain(|key, _| !is_annotation(key));
        let key = (
            record.op_name.clone(),
            arguments,
            record.backend.clone(),
            record.provider.clone(),
        );
        self.records.entry(key).or_default().push_back(record);
    }

    fn error(&self, cause: String) -> ResumeError {
        let path = self.path.clone();
        ResumeError { path, cause }
    }

    /// Each stored result is given out once. One from another set-up would spoil the sweep.
    pub fn take(
        &mut self,
        case: &Case,
        backend: &Description,
        provider: &str,
    ) -> Result<Option<Record>, ResumeError> {
        let key = (
            case.operator.name.to_owned(),
            case.arguments.clone(),
            backend.name.clone(),
            provider.to_owned(),
        );
        let Some(record) = self.records.get_mut(&key).and_then(VecDeque::pop_front) else {
            return Ok(None);
        };
        let set_up = |device: &str, machine: &crate::record::Machine| {
            let isa = machine.isa.iter().map(|isa| format!(", {isa}"));
            format!("{device}, --threads {}", machine.threads) + &isa.collect::<String>()
        };
        let now = set_up(&backend.device, &backend.machine);
        match (record.machine.as_ref()).map(|machine| set_up(&record.sku_name, machine)) {
            Some(then) if then != now => Err(self.error(format!(
                "it was measured on {then}, and this run is on {now}; match that, or give -o a new file"
            ))),
            _ => Ok(Some(record)),
        }
    }
}

/// Whole or not at all.
fn replace(path: &Path, text: &str) -> io::Result<()> {
    let path = path.canonicalize()?;
    let mut file = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(&path))?;
    file.write_all(text.as_bytes())?;
    (file.as_file()).set_permissions(path.metadata()?.permissions())?;
    file.as_file().sync_all()?;
    file.persist(&path)?;
    Ok(())
}
