//! `tokenroof report`.

use std::path::PathBuf;

use tokenroof_analysis::series::Series;
use tokenroof_analysis::summary::Summarizer;
use tokenroof_report::html;
use tokenroof_report::trace::Traced;

use crate::output::PageFile;
use crate::traces::Opener;
use crate::{Answer, Period, Warn};

#[derive(Clone, Debug, Default)]
pub struct Options {
    pub traces: Vec<PathBuf>,
    pub includes_warmup: bool,
    pub period: Period,
    /// For the fork's traces.
    pub model: Option<PathBuf>,
    pub html: Option<PathBuf>,
}

pub fn report(options: &Options, warn: Warn) -> anyhow::Result<Answer<Vec<Traced>>> {
    let inputs = options.traces.iter().chain(&options.model);
    let page = PageFile::claim(options.html.as_deref(), inputs)?;
    let mut opener = Opener::new(options.model.as_deref(), warn);
    let (mut traces, mut details) = (Vec::new(), Vec::new());
    for path in &options.traces {
        let window = options.period.window(&mut opener, path)?;
        let mut summarizer = Summarizer::new(options.includes_warmup).within(window);
        let mut series = Series::new(options.includes_warmup, options.traces.len());
        series.window = window;
        let info = opener.read(path, |step, info| {
            summarizer.add(step, info);
            if page.is_wanted() {
                series.add(step, info);
            }
        })?;
        traces.push(Traced {
            path: path.display().to_string(),
            summary: summarizer.snapshot(&info),
        });
        details.push((series, info));
    }
    page.write(|| html::trace(&traces, &details))?;
    opener.warn_of_unused_model();
    Ok(Answer::new(traces))
}
