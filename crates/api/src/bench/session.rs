//! Runs cases, and stores and reports each result as it comes.

use std::fmt::Display;
use std::path::{Path, PathBuf};

use tokenroof_bench::backend::torch::{Group, Provider};
use tokenroof_bench::backend::{self, Backend, ggml};
use tokenroof_bench::job::Job;
use tokenroof_bench::runner::collective::{require_same_cases, run_collective};
use tokenroof_bench::runner::run_case;
use tokenroof_ops::case::Case;
use tokenroof_ops::operators::is_collective;
use tokenroof_report::bench_cases::{doubt, speaker};
use tokenroof_results::record::{InStep, Record};
use tokenroof_results::resume::Finished;

use super::{Context, Progress};
use crate::WrongCall;
use crate::output::{Output, ResultFile};

/// Whose results a run makes, and where they go.
#[derive(Clone, Debug)]
pub struct Keeping {
    /// In a job.
    pub rank: Option<usize>,
    pub file: Option<PathBuf>,
    /// The name that the file's earlier results will be kept under.
    pub shelf: Option<PathBuf>,
}

impl Keeping {
    /// The error of a run that `cause` cut short, with the way to continue it.
    pub fn cut_short(&self, cause: impl Display) -> anyhow::Error {
        let mut message = format!("{}{cause}", speaker(self.rank));
        if let Some(name) = self.file.as_deref().map(Path::display) {
            message +=
                &format!("; the finished results are in {name}, and --resume continues from them");
            message.extend(self.shelf.as_deref().map(Path::display).map(|shelf| {
                format!(". If there is a {shelf}, the earlier run is in it; rename it to {name} to continue that one")
            }));
        }
        anyhow::anyhow!(message)
    }
}

type Results = Vec<Vec<Record>>;

/// Each case's records, in the order of `cases`, where collectives must come first. `uses` is
/// empty, or has the steps that run each case.
pub(super) fn run(
    context: &mut Context,
    cases: &[Case],
    uses: &[Vec<InStep>],
    output: Option<Output>,
) -> anyhow::Result<Results> {
    if cfg!(debug_assertions) {
        context.warn_once(["this is a debug build, whose kernels are slow; build with --release"]);
    }
    let (collectives, others) =
        cases.split_at(cases.partition_point(|case| is_collective(case.operator.name)));
    let (options, targets) = (backend_options(context)?, context.targets.clone());
    let open = || targets.iter().map(|it| it.open(&options)).collect();
    let early = collectives.is_empty().then(open).transpose()?;
    let mut session = Session::open(context, output)?;
    let mut results = Vec::new();
    if let Some(job) = &session.context.job
        && let Some(target) = session.context.first_in_torch()
        && !collectives.is_empty()
    {
        let group = job.join(target, &options);
        let group = group.map_err(|cause| session.keeping().cut_short(cause))?;
        results = session.run_collectives(collectives, group)?;
    }
    if !others.is_empty() {
        results.extend(session.run_cases(others, uses, early.map_or_else(open, Ok)?)?);
    }
    Ok(results)
}

fn backend_options(context: &Context) -> anyhow::Result<backend::Options> {
    let mut options = context.options.backend.clone();
    let providers = &mut options.torch.providers;
    if !providers.is_empty() && context.first_in_torch().is_none() {
        let advice = "--provider needs a PyTorch back end; add --backend torch:cpu or another";
        anyhow::bail!(WrongCall(advice.to_owned()));
    }
    let is_built_in = |provider: &_| matches!(provider, Provider::BuiltIn(_));
    if context.options.model.is_some() && !providers.iter().any(is_built_in) {
        // As a model runs by default, and with no minutes of compiling.
        providers.push(Provider::BuiltIn("eager"));
    }
    let own_threads = context.job.as_ref().map(Job::own_threads);
    options.threads = context.threads.or(own_threads);
    if context.targets.iter().any(|&it| ggml::drives(it)) {
        options.ggml = ggml::builds::find(&context.options.ggml)?;
    } else if !context.options.ggml.is_empty() {
        anyhow::bail!(WrongCall(
            "--ggml needs its back end; add --backend ggml".to_owned()
        ));
    }
    Ok(options)
}

struct Session<'a, 'b> {
    context: &'a mut Context<'b>,
    file: Option<ResultFile>,
    finished: Finished,
}

impl<'a, 'b> Session<'a, 'b> {
    fn open(context: &'a mut Context<'b>, output: Option<Output>) -> anyhow::Result<Self> {
        let (file, finished) = match output {
            Some(output) if context.options.resumes => {
                ResultFile::resume(output).map(|it| (Some(it.0), it.1))?
            }
            output => (output.map(ResultFile::afresh), Finished::default()),
        };
        let mut session = Self {
            context,
            file,
            finished,
        };
        let keeping = session.keeping();
        session.tell(Progress::Opened(&keeping));
        Ok(session)
    }

    fn tell(&mut self, progress: Progress) {
        (self.context.observe)(progress);
    }

    fn keeping(&self) -> Keeping {
        let file = self.file.as_ref();
        Keeping {
            rank: self.context.rank(),
            file: file.map(|file| file.path().to_owned()),
            shelf: file.and_then(ResultFile::shelf).map(Path::to_owned),
        }
    }

    fn require_no_stop(&self) -> anyhow::Result<()> {
        if self.context.options.stop.is_requested() {
            return Err(self.keeping().cut_short("stopped on request"));
        }
        Ok(())
    }

    /// A rank that ended in its first case must not leave an earlier job's results among this one's.
    fn start(&mut self) -> anyhow::Result<()> {
        let file = self.file.as_mut().filter(|_| self.context.job.is_some());
        file.map_or(Ok(()), ResultFile::begin)
    }

    fn run_collectives(&mut self, cases: &[Case], mut group: Group) -> anyhow::Result<Results> {
        require_same_cases(&mut group, cases).map_err(|cause| self.keeping().cut_short(cause))?;
        self.start()?;
        let earlier = |case| self.finished.take(case, &group.description, &group.library);
        let earlier = cases.iter().map(earlier).collect::<Result<Vec<_>, _>>()?;
        self.tell(Progress::Starting {
            cases: cases.len(),
            done: earlier.iter().flatten().count(),
        });
        let (max_time, mut results) = (self.context.options.max_time, Vec::new());
        for (case, earlier) in cases.iter().zip(earlier) {
            self.require_no_stop()?;
            let mut busy = |stage| self.tell(Progress::Busy(case, stage));
            // A rank that has the result runs it again for one that has not.
            let new = run_collective(case, &mut group, earlier.is_none(), max_time, &mut busy);
            let new = new.map_err(|cause| self.keeping().cut_short(cause))?;
            results.push(self.keep(vec![earlier], Vec::from_iter(new))?);
        }
        Ok(results)
    }

    fn run_cases(
        &mut self,
        cases: &[Case],
        uses: &[Vec<InStep>],
        mut backends: Vec<Box<dyn Backend>>,
    ) -> anyhow::Result<Results> {
        self.start()?;
        // For each case and provider.
        let mut earlier = vec![Vec::new(); cases.len()];
        for (case, records) in cases.iter().zip(&mut earlier) {
            for backend in &backends {
                for provider in backend.providers(case) {
                    records.push(self.finished.take(case, backend.description(), &provider)?);
                }
            }
        }
        let offered = earlier.iter().filter(|records| !records.is_empty());
        self.tell(Progress::Starting {
            cases: offered.clone().count(),
            done: offered.filter(|records| is_done(records)).count(),
        });
        let unoffered = cases.iter().zip(&earlier).filter(|it| it.1.is_empty());
        let mut warnings: Vec<_> = unoffered
            .map(|(case, _)| format!("no chosen provider implements {}", case.operator.name))
            .collect();
        warnings.dedup();
        self.context.warn_once(warnings);
        let (max_time, stop) = (self.context.options.max_time, &self.context.options.stop);
        let mut results = Vec::new();
        for (place, (case, earlier)) in cases.iter().zip(earlier).enumerate() {
            let mut new = Vec::new();
            if !is_done(&earlier) {
                self.require_no_stop()?;
                let mut busy = |stage| self.tell(Progress::Busy(case, stage));
                new = run_case(case, &mut backends, max_time, &stop.0, &mut busy);
                let steps = uses.get(place).cloned().unwrap_or_default();
                new.iter_mut().for_each(|it| it.steps.clone_from(&steps));
            }
            results.push(self.keep(earlier, new)?);
        }
        Ok(results)
    }

    /// For each provider the earlier record, or else the new one, which is stored.
    fn keep(
        &mut self,
        earlier: Vec<Option<Record>>,
        new: Vec<Record>,
    ) -> anyhow::Result<Vec<Record>> {
        // Sampling may have been cut short.
        self.require_no_stop()?;
        let (was_done, mut new) = (is_done(&earlier), new.into_iter());
        let mut records = Vec::new();
        for earlier in earlier {
            let record = match (earlier, new.next()) {
                (Some(record), _) => {
                    self.tell(Progress::Resumed(&record));
                    record
                }
                (None, Some(mut record)) => {
                    record.rank = self.context.job.as_ref().map(|job| job.rank.clone());
                    if let Some(file) = &mut self.file {
                        file.append(&record)?;
                    }
                    self.tell(Progress::Measured(&record));
                    record
                }
                (None, None) => continue,
            };
            if let Some(warning) = doubt(&record, self.context.rank()) {
                self.tell(Progress::Warning(&warning));
            }
            records.push(record);
        }
        if !was_done {
            self.tell(Progress::CaseDone);
        }
        Ok(records)
    }
}

fn is_done(records: &[Option<Record>]) -> bool {
    records.iter().all(Option::is_some)
}
