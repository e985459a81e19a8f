//! Which cases a call asks for, and which of them cannot run.

use tokenroof_ops::case::Case;
use tokenroof_ops::operators::is_collective;
use tokenroof_ops::params::ParamError;
use tokenroof_ops::selection::select;
use tokenroof_ops::workload::{self, Request, Skipped};
use tokenroof_report::bench_cases::skipped_warnings;

use super::Context;
use crate::WrongCall;

type Chosen = Vec<Result<Case, Skipped>>;

/// Warns of those that are skipped.
pub(super) fn choose(context: &mut Context) -> anyhow::Result<Chosen> {
    let asked = if context.options.workloads.is_empty() {
        by_name(context).map_err(|error| WrongCall(error.0))?
    } else {
        from_workloads(context)?
    };
    let admit = |mut case: Case| {
        let request = Request {
            operator: case.operator.name.to_owned(),
            arguments: case.arguments.clone(),
        };
        let skip = |error: ParamError| request.clone().skipped(error.into());
        if let Some(job) = &context.job {
            case = job.own_share(case).map_err(skip)?;
        }
        if !context.options.lists && is_collective(case.operator.name) {
            require_ranks(&case, context).map_err(skip)?;
        }
        Ok(case)
    };
    let chosen: Chosen = asked.into_iter().map(|case| admit(case?)).collect();
    context.warn_once(skipped_warnings(&chosen));
    Ok(chosen)
}

fn by_name(context: &mut Context) -> Result<Chosen, ParamError> {
    let settings = &context.options.settings;
    let mut selection = select(&context.options.operators, settings)?;
    if let Some(job) = &context.job
        && settings.iter().all(|setting| setting.key != "world_size")
    {
        let on_all = selection.cases.into_iter().map(|it| job.on_all_ranks(it));
        selection.cases = on_all.collect::<Result<_, _>>()?;
    }
    let reasons = selection.skipped.iter();
    context.warn_once(reasons.map(|reason| format!("skipping {reason}")));
    Ok(selection.cases.into_iter().map(Ok).collect())
}

fn from_workloads(context: &mut Context) -> anyhow::Result<Chosen> {
    let options = context.options;
    let mut workload = workload::read(&options.workloads)?;
    let narrowed = workload.narrow(&options.operators, &options.settings);
    narrowed.map_err(|error| WrongCall(error.0))?;
    context.warn_once(&workload.warnings);
    let resolve = |request: Request| request.resolve().map_err(|why| request.skipped(why));
    Ok(workload.cases().map(resolve).collect())
}

fn require_ranks(collective: &Case, context: &Context) -> Result<(), ParamError> {
    let needs = match context.job.as_ref().map(|job| job.rank.world_size) {
        None => "several ranks; start them with `torchrun --nproc-per-node N --no-python tokenroof bench ...` or srun".to_owned(),
        Some(_) if context.first_in_torch().is_none() => {
            "a PyTorch back end; add --backend torch:cpu or another".to_owned()
        }
        Some(ranks) if ranks < collective.args().count("world_size") => {
            format!("more ranks than this job's {ranks}; start more, or --set world_size={ranks}")
        }
        Some(_) => return Ok(()),
    };
    let name = collective.operator.name;
    Err(ParamError(format!("{name} needs {needs}")))
}
