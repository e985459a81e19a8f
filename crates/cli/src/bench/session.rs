//! Runs cases, and stores and reports each result as it comes.

use std::io::{self, Write};

use tokenroof_api::output::{Output, ResultFile};
use tokenroof_bench::backend::torch::Group;
use tokenroof_bench::backend::{Backend, Description};
use tokenroof_bench::job::Job;
use tokenroof_bench::runner::collective::{Broken, require_same_cases, run_collective};
use tokenroof_bench::runner::run_case;
use tokenroof_ops::case::Case;
use tokenroof_ops::operators;
use tokenroof_report::bench as view;
use tokenroof_results::compare::IMPLAUSIBLE_FRACTION;
use tokenroof_results::record::Record;
use tokenroof_results::resume::Finished;

use super::plan::warn_once;
use super::progress::Progress;
use super::{Args, Format, interrupt};
use crate::console;

/// Each case's records, in the order of `cases`, where collectives must come first.
pub(super) fn run(
    args: &Args,
    cases: &[Case],
    output: Option<Output>,
) -> anyhow::Result<Vec<Vec<Record>>> {
    let job = Job::current()?;
    if cfg!(debug_assertions) {
        let warning = "this is a debug build, whose kernels are slow; build with --release";
        warn_once(job.as_ref(), warning);
    }
    let (collectives, others) =
        cases.split_at(cases.partition_point(|case| operators::is_collective(case.operator.name)));
    let options = args.options(job.as_ref())?;
    let open = || {
        let kinds = args.kinds(job.as_ref())?.into_iter();
        kinds
            .map(|kind| Ok(kind.open(&options)?))
            .collect::<anyhow::Result<Vec<_>>>()
    };
    let early = collectives.is_empty().then(open).transpose()?;
    let mut session = Session::open(args, job.as_ref(), output)?;
    let mut results = Vec::new();
    if let Some((job, target)) = job.as_ref().zip(args.collective_target(job.as_ref())?)
        && !collectives.is_empty()
    {
        let group =
            Group::join(target, &options, job).map_err(|failure| session.broken(failure.into()))?;
        results = session.run_collectives(collectives, group)?;
    }
    if !others.is_empty() {
        results.extend(session.run_cases(others, early.map_or_else(open, Ok)?)?);
    }
    Ok(results)
}

struct Session<'a> {
    args: &'a Args,
    job: Option<&'a Job>,
    file: Option<ResultFile>,
    finished: Finished,
}

impl<'a> Session<'a> {
    fn open(args: &'a Args, job: Option<&'a Job>, output: Option<Output>) -> anyhow::Result<Self> {
        let (file, finished) = match output {
            Some(output) if args.resume => {
                ResultFile::resume(output).map(|it| (Some(it.0), it.1))?
            }
            output => (output.map(ResultFile::afresh), Finished::default()),
        };
        if let Some((file, shelf)) = file.as_ref().and_then(|file| Some((file, file.shelf()?))) {
            console::note(format_args!(
                "{} holds earlier results, which will be kept as {}. --resume would have continued them.",
                file.path().display(),
                shelf.display()
            ));
        }
        let session = Self {
            args,
            job,
            file,
            finished,
        };
        if job.is_some() || session.file.is_some() {
            let cause = job.map_or("", |_| ", as happens when another rank ends");
            interrupt::announce(format!(
                "{}stopped by a signal{cause}{}",
                session.speaker(),
                session.way_on()
            ));
        }
        Ok(session)
    }

    fn speaker(&self) -> String {
        (self.job).map_or(String::new(), |job| format!("rank {}: ", job.rank.number))
    }

    fn way_on(&self) -> String {
        self.file.as_ref().map_or(String::new(), |file| {
            let name = file.path().display();
            let earlier = file.shelf().map(|shelf| {
                format!(". If there is a {}, the earlier run is in it; rename it to {name} to continue that one", shelf.display())
            });
            format!("; the finished results are in {name}, and --resume continues from them{}", earlier.unwrap_or_default())
        })
    }

    fn broken(&self, cause: Broken) -> anyhow::Error {
        anyhow::anyhow!("{}{cause}{}", self.speaker(), self.way_on())
    }

    /// A rank that ended in its first case must not leave an earlier job's results among this one's.
    fn start(&mut self) -> anyhow::Result<()> {
        if let Some(file) = self.file.as_mut().filter(|_| self.job.is_some()) {
            file.begin()?;
        }
        Ok(())
    }

    fn run_collectives(
        &mut self,
        cases: &[Case],
        mut group: Group,
    ) -> anyhow::Result<Vec<Vec<Record>>> {
        require_same_cases(&mut group, cases).map_err(|cause| self.broken(cause))?;
        self.start()?;
        let earlier = |case| self.finished.take(case, &group.description, &group.library);
        let earlier = cases.iter().map(earlier).collect::<Result<Vec<_>, _>>()?;
        let mut progress = Progress::new(cases.len(), earlier.iter().flatten().count(), self.job)?;
        let mut results = Vec::new();
        for (case, earlier) in cases.iter().zip(earlier) {
            let name = name(case);
            let wants = earlier.is_none();
            // A rank that has the result runs it again for one that has not.
            let new = run_collective(case, &mut group, wants, self.args.max_time, &|stage| {
                progress.show(&name, stage)
            })
            .map_err(|cause| self.broken(cause))?;
            results.push(self.keep(&name, vec![earlier], Vec::from_iter(new), &progress)?);
            if wants {
                progress.finish_case();
            }
        }
        Ok(results)
    }

    fn run_cases(
        &mut self,
        cases: &[Case],
        mut backends: Vec<Box<dyn Backend>>,
    ) -> anyhow::Result<Vec<Vec<Record>>> {
        self.start()?;
        let earlier = cases.iter().map(|case| {
            let providers = backends.iter().flat_map(|backend| {
                let of_it = backend.providers(case).into_iter();
                of_it.map(|provider| (backend.description(), provider))
            });
            let take = |(backend, provider): (&Description, String)| {
                self.finished.take(case, backend, &provider)
            };
            providers.map(take).collect::<Result<Vec<_>, _>>()
        });
        let earlier = earlier.collect::<Result<Vec<_>, _>>()?;
        let is_done = |records: &[Option<Record>]| records.iter().all(Option::is_some);
        let offered = || earlier.iter().filter(|records| !records.is_empty());
        let done = offered().filter(|records| is_done(records)).count();
        let mut progress = Progress::new(offered().count(), done, self.job)?;
        let mut unoffered: Vec<_> = (cases.iter().zip(&earlier))
            .filter_map(|(case, records)| records.is_empty().then_some(case.operator.name))
            .collect();
        unoffered.dedup();
        for operator in unoffered {
            warn_once(
                self.job,
                format_args!("no chosen provider implements {operator}"),
            );
        }
        let mut results = Vec::new();
        for (case, earlier) in cases.iter().zip(earlier) {
            let name = name(case);
            if is_done(&earlier) {
                results.push(self.keep(&name, earlier, Vec::new(), &progress)?);
                continue;
            }
            let new = run_case(case, &mut backends, self.args.max_time, &|stage| {
                progress.show(&name, stage)
            });
            results.push(self.keep(&name, earlier, new, &progress)?);
            progress.finish_case();
        }
        Ok(results)
    }

    /// For each provider the earlier record, or else the new one, which is stored.
    fn keep(
        &mut self,
        name: &str,
        earlier: Vec<Option<Record>>,
        new: Vec<Record>,
        progress: &Progress,
    ) -> anyhow::Result<Vec<Record>> {
        let mut new = new.into_iter();
        let mut records = Vec::new();
        for earlier in earlier {
            let is_new = earlier.is_none();
            let record = match (earlier, new.next()) {
                (Some(record), _) => record,
                (None, Some(mut record)) => {
                    record.rank = self.job.map(|job| job.rank.clone());
                    if let Some(file) = &mut self.file {
                        file.append(&record)?;
                    }
                    record
                }
                (None, None) => continue,
            };
            progress.around(|| remark(&format!("{}{name}", self.speaker()), &record));
            if is_new && self.args.format == Format::Json && self.args.model.is_none() {
                match progress.around(|| io::stdout().write_all(record.line().as_bytes())) {
                    // The file still wants the other cases.
                    Err(error)
                        if error.kind() == io::ErrorKind::BrokenPipe && self.file.is_some() => {}
                    outcome => outcome?,
                }
            }
            records.push(record);
        }
        Ok(records)
    }
}

fn name(case: &Case) -> String {
    let operator = case.operator.name;
    format!("{operator} {}", view::case_label(operator, &case.arguments))
}

fn remark(case: &str, record: &Record) {
    let subject = format!("{case} on {} ({})", record.backend, record.provider);
    if let Some(error) = &record.error {
        console::error(format_args!("{subject}: {error}"));
    }
    if let Some(roofline) = record
        .roofline
        .as_ref()
        .filter(|roofline| roofline.fraction > IMPLAUSIBLE_FRACTION)
    {
        console::warn(format_args!(
            "{subject} reached {:.0}% of its roofline, so the limit was measured too low or the provider skips work; run it again on a quiet machine",
            100.0 * roofline.fraction
        ));
    }
}
