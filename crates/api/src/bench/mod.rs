//! `tokenroof bench`.

mod cases;
mod model;
mod replay;
mod session;

use std::ffi::OsString;
use std::fmt::Display;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::{bail, ensure};
use tokenroof_analysis::model_cases::ModelCases;
use tokenroof_analysis::step_cost::StepCost;
use tokenroof_bench::backend::{self, Target, ggml, torch};
use tokenroof_bench::job::Job;
pub use tokenroof_bench::runner::Stage;
use tokenroof_ops::case::Case;
use tokenroof_ops::operators::is_collective;
use tokenroof_ops::selection::Setting;
use tokenroof_ops::workload::Skipped;
use tokenroof_report::html;
use tokenroof_results::compare;
use tokenroof_results::read::ResultSet;
use tokenroof_results::record::Record;

pub use self::session::Keeping;
use crate::output::{Content, Output, PageFile};
use crate::{Answer, WrongCall};

#[derive(Clone, Debug, Default)]
pub struct Options {
    /// The standard ones, or all of the workloads', if empty.
    pub operators: Vec<String>,
    pub workloads: Vec<PathBuf>,
    /// Gives the cases in place of `operators` and `workloads`.
    pub model: Option<OsString>,
    /// The same for a trace.
    pub trace: Option<PathBuf>,
    /// The folders of the builds that `ggml` targets stand for. Without any, the one on PATH.
    pub ggml: Vec<PathBuf>,
    /// Of the model's prompt.
    pub tokens: Option<u32>,
    pub settings: Vec<Setting>,
    pub targets: Vec<Target>,
    pub backend: backend::Options,
    /// Of sampling, for each case and provider.
    pub max_time: Duration,
    pub output: Option<PathBuf>,
    /// Keeps the results that are in `output`, and runs only the others.
    pub resumes: bool,
    pub html: Option<PathBuf>,
    /// Gives the cases, and runs nothing.
    pub lists: bool,
    pub stop: Stop,
}

/// Ends a run early, from any thread. The case in hand is dropped, and `bench` gives an error.
#[derive(Clone, Debug, Default)]
pub struct Stop(Arc<AtomicBool>);

impl Stop {
    pub fn request(&self) {
        self.0.store(true, Ordering::Relaxed);
    }

    pub fn is_requested(&self) -> bool {
        self.0.load(Ordering::Relaxed)
    }
}

#[derive(Clone, Copy)]
pub enum Progress<'a> {
    Warning(&'a str),
    /// Comes once, before any case runs.
    Opened(&'a Keeping),
    /// Comes before the collectives, and before the other cases. Those `done` are a resumed run's.
    Starting {
        cases: usize,
        done: usize,
    },
    Busy(&'a Case, Stage),
    /// It has been stored, if there is a file.
    Measured(&'a Record),
    /// From the run that this one resumes.
    Resumed(&'a Record),
    CaseDone,
}

/// Records come in one list for each case.
pub enum Benched {
    Listed(Vec<Result<Case, Skipped>>),
    Timed(Vec<Vec<Record>>),
    ModelListed(ModelCases),
    ModelTimed(ModelCases, Vec<Vec<Record>>, Vec<StepCost>),
}

impl Benched {
    pub fn results(&self) -> &[Vec<Record>] {
        match self {
            Self::Timed(results) | Self::ModelTimed(_, results, _) => results,
            Self::Listed(_) | Self::ModelListed(_) => &[],
        }
    }

    pub fn has_failure(&self) -> bool {
        self.results().iter().flatten().any(|it| it.error.is_some())
    }
}

pub fn bench(
    options: &Options,
    observe: &mut dyn FnMut(Progress),
) -> anyhow::Result<Answer<Benched>> {
    let mut context = Context::new(options, Job::current()?, observe);
    let in_job = context.job.is_some();
    if options.html.is_some() && (options.lists || in_job) {
        bail!(WrongCall(if options.lists {
            "--list runs nothing, so --html has nothing to draw; leave one out".to_owned()
        } else {
            "a rank sees only its own results; give -o FILE, then run \
             `tokenroof compare FILE --html PAGE`"
                .to_owned()
        }));
    }
    let workloads = options.workloads.iter().map(PathBuf::as_path);
    let inputs = workloads.chain(options.model.as_deref().map(Path::new));
    let inputs = inputs.chain(options.trace.as_deref());
    let page = PageFile::claim(options.html.as_deref(), inputs.clone())?;
    let mut output = None;
    if let Some(path) = options.output.as_ref().filter(|_| !options.lists) {
        let own = context.job.as_ref().map(|job| job.own_file(path));
        let own = own.as_ref().unwrap_or(path);
        output = Some(Output::claim(own, Content::Results, inputs)?);
    }
    if let Some(source) = &options.model {
        return model::run(&mut context, source, output).map(Answer::new);
    }
    if let Some(trace) = &options.trace {
        return replay::run(&mut context, trace, output).map(Answer::new);
    }
    let chosen = cases::choose(&mut context)?;
    if options.lists {
        return Ok(Answer::new(Benched::Listed(chosen)));
    }
    let mut cases: Vec<Case> = chosen.into_iter().flatten().collect();
    ensure!(!cases.is_empty(), "no case can run; see the warnings above");
    // Collectives come first, while the ranks are still in step.
    cases.sort_by_key(|case| !is_collective(case.operator.name));
    let results = session::run(&mut context, &cases, &[], output)?;

    // A rank beyond the size of every collective has only stood by.
    let stood_by = in_job && cases.iter().all(|case| is_collective(case.operator.name));
    ensure!(
        stood_by || results.iter().any(|records| !records.is_empty()),
        "nothing ran; choose other operators or providers"
    );
    if page.is_wanted() {
        let own = ResultSet::of("bench", results.iter().flatten().cloned());
        let comparison = compare::compare(vec![own], &compare::Options::default())?;
        page.write(|| html::bench(&comparison, &results))?;
    }
    Ok(Answer::new(Benched::Timed(results)))
}

/// One call of [`bench`], as this rank sees it.
struct Context<'a> {
    options: &'a Options,
    job: Option<Job>,
    /// Each once, and in a job on the rank's own device.
    targets: Vec<Target>,
    threads: Option<usize>,
    observe: &'a mut dyn FnMut(Progress),
}

impl<'a> Context<'a> {
    fn new(options: &'a Options, job: Option<Job>, observe: &'a mut dyn FnMut(Progress)) -> Self {
        let mut targets: Vec<Target> = Vec::new();
        for &target in &options.targets {
            let own = job.as_ref().map_or(target, |job| job.own_device(target));
            if targets.iter().all(|it| it.to_string() != own.to_string()) {
                targets.push(own);
            }
        }
        let builds = |target| {
            if ggml::drives(target) {
                options.ggml.len().max(1)
            } else {
                1
            }
        };
        let each_build =
            |target: Target| (0..builds(target)).map(move |build| target.of_build(build));
        let targets = targets.into_iter().flat_map(each_build).collect();
        Self {
            options,
            job,
            targets,
            threads: options.backend.threads,
            observe,
        }
    }

    fn rank(&self) -> Option<usize> {
        self.job.as_ref().map(|job| job.rank.number)
    }

    fn is_all_ggml(&self) -> bool {
        self.targets.iter().all(|&it| ggml::drives(it))
    }

    /// The one that collectives run on.
    fn first_in_torch(&self) -> Option<Target> {
        self.targets.iter().copied().find(|&it| torch::drives(it))
    }

    /// For what all ranks would say alike.
    fn warn_once(&mut self, warnings: impl IntoIterator<Item: Display>) {
        if self.rank().unwrap_or(0) == 0 {
            for warning in warnings {
                (self.observe)(Progress::Warning(&warning.to_string()));
            }
        }
    }
}
