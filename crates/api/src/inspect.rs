//! `tokenroof inspect`.

use std::ffi::OsString;
use std::path::PathBuf;

use tokenroof_analysis::model::{self as analysis, Bandwidth, Inspection, Problem};
use tokenroof_llama::kv_cache::CacheSettings;
use tokenroof_llama::kv_type::KvTypes;
use tokenroof_machine::limits;
use tokenroof_model::{Model, Reader};
use tokenroof_report::html;

use crate::Answer;
use crate::output::PageFile;

#[derive(Clone, Debug, Default)]
pub struct Options {
    pub model: OsString,
    /// As the model was trained, if `None`.
    pub context: Option<u64>,
    pub kv_types: KvTypes,
    /// One, if `None`.
    pub slots: Option<u64>,
    /// Whether the slots share one cache.
    pub unified: bool,
    /// llama.cpp's usual one, if `None`.
    pub micro_batch: Option<u64>,
    pub swa_full: bool,
    /// In bytes a second. It is measured here if `None`.
    pub bandwidth: Option<f64>,
    /// Leaves the ceiling out unless the page needs it, which saves measuring the bandwidth.
    pub skips_ceiling: bool,
    /// Keeps long metadata values whole.
    pub whole_metadata: bool,
    /// Takes a damaged file as a finding, and not as an error.
    pub checks: bool,
    pub html: Option<PathBuf>,
}

impl Options {
    fn cache_settings(&self, trained_context: u64) -> CacheSettings {
        let usual = CacheSettings::new(self.context.unwrap_or(trained_context), self.kv_types);
        CacheSettings {
            slots: self.slots.unwrap_or(usual.slots),
            unified: self.unified,
            micro_batch: self.micro_batch.unwrap_or(usual.micro_batch),
            swa_full: self.swa_full,
            ..usual
        }
    }
}

pub enum Inspected {
    Read(Box<(Model, Inspection)>),
    /// Only a check gives this.
    Unreadable(Problem),
}

impl Inspected {
    pub fn problems(&self) -> &[Problem] {
        match self {
            Self::Read(read) => &read.1.problems,
            Self::Unreadable(problem) => std::slice::from_ref(problem),
        }
    }
}

pub fn inspect(options: &Options) -> anyhow::Result<Answer<Inspected>> {
    let page = PageFile::claim(options.html.as_deref(), [&options.model])?;
    let reader = Reader::new()
        .all_shards(true)
        .checking(options.checks)
        .whole_metadata(options.whole_metadata);
    let model = match reader.open(&options.model) {
        Ok(model) => model,
        Err(error) => match Problem::from_error(&error).filter(|_| options.checks) {
            Some(problem) => return Ok(Answer::new(Inspected::Unreadable(problem))),
            None => return Err(error.into()),
        },
    };
    let mut warnings = Vec::new();
    let settings = |trained| options.cache_settings(trained);
    let inspection = analysis::inspect(&model, settings, || {
        if options.skips_ceiling && !page.is_wanted() {
            return None;
        }
        let rate = options.bandwidth.map_or_else(limits::read_bandwidth, Ok);
        let warn = |why| warnings.push(format!("no ceiling: {why}, or give --bandwidth"));
        Some(Bandwidth {
            bytes_per_second: rate.map_err(warn).ok()?,
            measured: options.bandwidth.is_none(),
        })
    });
    page.write(|| html::model(&model, &inspection))?;
    // A failed check has said it all.
    if !options.checks || inspection.problems.is_empty() {
        warnings.extend(model.warnings().iter().map(ToString::to_string));
    }
    Ok(Answer::new(Inspected::Read(Box::new((model, inspection)))).warn(warnings))
}
