//! `tokenroof compare`.

use std::path::PathBuf;

use tokenroof_report::compare::warnings;
use tokenroof_report::html;
use tokenroof_results::compare::{self, CompareError, Comparison};
use tokenroof_results::read::read_all;

use crate::output::PageFile;
use crate::{Answer, Warn, WrongCall};

#[derive(Clone, Debug, Default)]
pub struct Options {
    /// A file or a folder for each run.
    pub files: Vec<PathBuf>,
    pub comparing: compare::Options,
    pub html: Option<PathBuf>,
}

/// A regression is no error: it is in [`Comparison::gate`].
pub fn compare(options: &Options, warn: Warn) -> anyhow::Result<Answer<Comparison>> {
    let page = PageFile::claim(options.html.as_deref(), &options.files)?;
    let runs = read_all(&options.files)?;
    let faults = runs.iter().flat_map(|run| &run.warnings);
    let faults = Vec::from_iter(faults.map(ToString::to_string));
    faults.iter().cloned().for_each(warn);
    let comparison = compare::compare(runs, &options.comparing).map_err(|error| match error {
        CompareError::TooManyDevices | CompareError::TooManyProviders => anyhow::Error::new(error),
        _ => WrongCall(error.to_string()).into(),
    })?;
    page.write(|| html::compare(&comparison, &faults))?;
    let warnings = warnings(&comparison);
    Ok(Answer::new(comparison).warn(warnings))
}
