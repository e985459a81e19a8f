//! `tokenroof diff`, for two models or two traces.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use tokenroof_analysis::diff::{self, Difference, Profile, Profiler, USUAL_DRIFT};
use tokenroof_analysis::model;
use tokenroof_model::{Model, Reader};
use tokenroof_report::html;

use crate::output::PageFile;
use crate::traces::{Opener, is_model_address, is_trace_file};
use crate::{Answer, Period, Warn, WrongCall};

#[derive(Clone, Debug, Default)]
pub struct Options {
    /// Two traces, or two models.
    pub sides: [PathBuf; 2],
    /// For each side, other runs of its command.
    pub repeats: [Vec<PathBuf>; 2],
    /// How much two runs of one command may differ, as a share of the faster.
    pub drift: Option<f64>,
    /// Of A's runs, and of B's.
    pub periods: [Period; 2],
    /// For the fork's traces.
    pub model: Option<PathBuf>,
    /// Refuses models, as any other option for traces does.
    pub expects_traces: bool,
    pub html: Option<PathBuf>,
}

pub enum Compared {
    Traces(Box<Difference>),
    Models(Box<Models>),
}

pub struct Models(pub [Model; 2]);

impl Models {
    pub fn difference(&self) -> model::Difference<'_> {
        model::diff(self.0.each_ref())
    }
}

pub fn diff(options: &Options, warn: Warn) -> Result<Answer<Compared>> {
    let others = || options.repeats.iter().flatten().chain(&options.model);
    let inputs = options.sides.iter().chain(others());
    let page = PageFile::claim(options.html.as_deref(), inputs)?;
    let expects_traces = options.expects_traces
        || options.drift.is_some()
        || options.periods.iter().any(|it| !it.is_whole())
        || others().count() > 0;
    let trace = options.sides.iter().find(|path| is_trace_file(path));
    match (trace, options.sides.iter().find(|path| is_model(path))) {
        (Some(trace), Some(model)) => {
            // A URL may hold a password.
            let shown = Some(model.as_path()).filter(|model| !is_model_address(model));
            let model = shown.unwrap_or(Path::new("the other")).display();
            let trace = trace.display();
            let message = format!("{trace} is a trace and {model} a model; give two of one kind");
            bail!(WrongCall(message))
        }
        (None, Some(_)) if expects_traces => {
            let message = "--also-a, --also-b, --drift, --all, --fail-slower, --model, Markdown and windows are for traces only";
            bail!(WrongCall(message.to_owned()))
        }
        // Pipes cannot be looked into, so there an option for traces decides.
        (None, _) if !expects_traces => of_models(&options.sides, page),
        _ => of_traces(options, page, warn),
    }
}

fn is_model(path: &Path) -> bool {
    is_model_address(path)
        || path.is_file() && !is_trace_file(path) && Reader::new().open(path).is_ok()
}

fn of_models([a, b]: &[PathBuf; 2], page: PageFile) -> Result<Answer<Compared>> {
    if a.as_os_str() == "-" && b.as_os_str() == "-" {
        let message = "only one model can come from standard input";
        bail!(WrongCall(message.to_owned()));
    }
    let reader = Reader::new().all_shards(true).whole_metadata(true);
    let models = Box::new(Models([reader.open(a)?, reader.open(b)?]));
    page.write(|| html::model_diff(&models.difference()))?;
    let warnings = models.0.iter().flat_map(Model::warnings);
    let warnings: Vec<_> = warnings.map(ToString::to_string).collect();
    Ok(Answer::new(Compared::Models(models)).warn(warnings))
}

fn of_traces(options: &Options, page: PageFile, warn: Warn) -> Result<Answer<Compared>> {
    let mut opener = Opener::new(options.model.as_deref(), warn);
    let mut side = |at: usize| {
        profiles(
            &mut opener,
            &options.sides[at],
            &options.repeats[at],
            options.periods[at],
        )
    };
    let difference = diff::diff(&side(0)?, &side(1)?, options.drift.unwrap_or(USUAL_DRIFT))?;
    page.write(|| html::run_diff(&difference))?;
    Ok(Answer::new(Compared::Traces(Box::new(difference))))
}

fn profiles(
    opener: &mut Opener,
    first: &PathBuf,
    repeats: &[PathBuf],
    period: Period,
) -> Result<Vec<Profile>> {
    let mut runs = Vec::<Profile>::new();
    for path in [first].into_iter().chain(repeats) {
        let mut profiler = Profiler::default().within(period.window(opener, path)?);
        let info = opener.read(path, |step, info| profiler.add(step, info))?;
        let path = path.display().to_string();
        let run = profiler.snapshot(&path, &info)?;
        // A run that is counted twice would make the noise look smaller.
        if runs.iter().any(|known| known.is_same_run(&run)) {
            let message = format!("{path} is a run that this side already has; record a new one");
            bail!(WrongCall(message));
        }
        runs.push(run);
    }
    Ok(runs)
}
