//! `tokenroof compare`.

use std::path::PathBuf;

use tokenroof_report::compare::warnings;
use tokenroof_report::html;
use tokenroof_results::compare::{self, CompareError, Comparison};
use tokenroof_results::read::read_all;

use crate::output::PageFile;
use crate::{Answer, WrongCall};

#[derive(Clone, Debug, Default)]
pub struct Options {
    /// A file or a folder for each run.
    pub files: Vec<PathBuf>,
    pub comparing: compare::Options,
    pub html: Option<PathBuf>,
}

/// A regression is no error: it is in [`Comparison::gate`].
pub fn compare(options: &Options) -> anyhow::Result<Answer<Comparison>> {
    let page = PageFile::claim(options.html.as_deref(), &options.files)?;
    let mut runs = read_all(&options.files)?;
    let faults = Vec::from_iter(runs.iter_mut().flat_map(|run| run.warnings.drain(..)));
    let comparison = compare::compare(runs, &options.comparing).map_err(|error| match error {
        CompareError::TooManyDevices | CompareError::TooManyProviders => anyhow::Error::new(error),
        _ => WrongCall(error.to_string()).into(),
    })?;
    page.write(|| html::devices(&comparison, "compare"))?;
    let warnings = warnings(&comparison);
    Ok(Answer::new(comparison).warn(faults).warn(warnings))
}
