//! The results that an interrupted run left, for the run that continues it.

use std::collections::{HashMap, VecDeque};
use std::path::{Path, PathBuf};

use tokenroof_ops::case::Case;
use tokenroof_ops::params::Arguments;
use tokenroof_ops::xpu_perf::is_annotation;
use tokenroof_saved::decode::{self, NotUtf8};

use crate::read::without_remarks;
use crate::record::{Description, FORMAT_VERSION, Machine, Record};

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
    /// Also gives the file as whole lines of UTF-8 that more can follow. `path` only names it.
    pub fn parse(path: &Path, bytes: &[u8]) -> Result<(Self, String), ResumeError> {
        let mut finished = Self {
            path: path.to_owned(),
            records: HashMap::new(),
        };
        let lines = finished.load(bytes).map_err(|why| finished.error(why))?;
        Ok((finished, lines))
    }

    fn load(&mut self, bytes: &[u8]) -> Result<String, String> {
        const ADVICE: &str = "give -o the file that the interrupted run wrote";
        let (text, fault) = decode::text(bytes).ok_or(format!("it is not text; {ADVICE}"))?;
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
        let kept = text.lines().take(whole_lines);
        let kept: String = kept.flat_map(|line| [line, "\n"]).collect();
        // The file is written again, which would lose the bytes that did not decode.
        let last = kept.ends_with("\u{fffd}\n").then_some(NotUtf8(whole_lines));
        fault
            .or(last)
            .map_or(Ok(kept), |fault| Err(fault.to_string()))
    }

    /// A case that failed is not finished, since its kernel may have been mended.
    fn add(&mut self, record: Record) {
        if record.targets.is_none() {
            return;
        }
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
        let set_up = |device: &str, machine: &Machine| {
            let isa = machine.isa.iter().map(|isa| format!(", {isa}"));
            let ggml = machine
                .versions
                .iter()
                .filter(|(name, _)| name.starts_with("ggml"));
            let rest = isa.chain(ggml.map(|(name, version)| format!(", {name} {version}")));
            format!("{device}, --threads {}", machine.threads) + &rest.collect::<String>()
        };
        let now = set_up(&backend.device, &backend.machine);
        let machine = record.machine.as_ref();
        match machine.map(|machine| set_up(&record.sku_name, machine)) {
            Some(then) if then != now => Err(self.error(format!(
                "it was measured on {then}, and this run is on {now}; match that, or give -o a new file"
            ))),
            _ => Ok(Some(record)),
        }
    }
}

/// Whether a file that begins with `start` holds results that tokenroof wrote.
pub fn begins_results(start: &[u8]) -> bool {
    let (text, _) = decode::text(start).unwrap_or_default();
    let first = without_remarks(&decode::lines(&text)).first().copied();
    first.is_some_and(|line| match serde_json::from_str::<Record>(line.text) {
        Ok(record) => record.format_version > 0,
        // A crash may have cut the only line off.
        Err(error) => error.is_eof() && line.text.starts_with("{\"sku_name\""),
    })
}
