//! Which cases a call asks for, and which of them cannot run.

use std::collections::HashMap;
use std::io::{self, Write};

use serde_json::json;
use tokenroof_bench::job::Job;
use tokenroof_ops::case::Case;
use tokenroof_ops::operators;
use tokenroof_ops::params::{Arguments, ParamError};
use tokenroof_ops::selection::select;
use tokenroof_ops::workload::{self, Refusal};
use tokenroof_report::bench as view;

use super::{Args, Format};
use crate::console::{self, WrongCall};

/// More would bury the run's own output. `--list` has them all.
const MOST_REASONS: usize = 40;

pub(super) struct Plan(Vec<Result<Case, Skipped>>);

struct Skipped {
    operator: String,
    arguments: Arguments,
    refusal: Refusal,
}

impl Plan {
    pub(super) fn new(args: &Args, job: Option<&Job>) -> anyhow::Result<Self> {
        let wrong_call = |error: ParamError| WrongCall(error.0);
        if args.workloads.is_empty() {
            let mut selection = select(&args.operators, &args.settings).map_err(wrong_call)?;
            if let Some(job) =
                job.filter(|_| !args.settings.iter().any(|set| set.is_of("world_size")))
            {
                let on_all = selection
                    .cases
                    .into_iter()
                    .map(|case| job.on_all_ranks(case));
                selection.cases = on_all.collect::<Result<_, _>>().map_err(wrong_call)?;
            }
            for reason in &selection.skipped {
                warn_once(job, format_args!("skipping {reason}"));
            }
            return Ok(Self(selection.cases.into_iter().map(Ok).collect()));
        }
        let mut workload = workload::read(&args.workloads)?;
        (workload.narrow(&args.operators, &args.settings)).map_err(wrong_call)?;
        for warning in &workload.warnings {
            warn_once(job, warning);
        }
        let cases = workload.cases().map(|request| {
            request.resolve().map_err(|refusal| Skipped {
                operator: request.operator,
                arguments: request.arguments,
                refusal,
            })
        });
        Ok(Self(cases.collect()))
    }

    /// Passes each case through `admit`, which may change or refuse it.
    pub(super) fn admit(self, admit: impl Fn(Case) -> Result<Case, ParamError>) -> Self {
        let admitted = |case: Case| {
            let (operator, arguments) = (case.operator.name.to_owned(), case.arguments.clone());
            admit(case).map_err(|error| Skipped {
                operator,
                arguments,
                refusal: error.into(),
            })
        };
        Self(self.0.into_iter().map(|case| admitted(case?)).collect())
    }

    pub(super) fn list(&self, format: Format) -> io::Result<()> {
        let mut out = io::BufWriter::new(io::stdout().lock());
        for case in &self.0 {
            let (operator, arguments, skipped) = match case {
                Ok(case) => (case.operator.name, &case.arguments, None),
                Err(case) => (
                    &*case.operator,
                    &case.arguments,
                    Some(case.refusal.to_string()),
                ),
            };
            if format == Format::Json {
                let mut line = json!({ "op_name": operator, "arguments": arguments });
                if let Some(reason) = skipped {
                    line["skipped"] = reason.into();
                }
                writeln!(out, "{line}")?;
            } else {
                writeln!(
                    out,
                    "{}",
                    view::list_line(operator, arguments, skipped.as_deref())
                )?;
            }
        }
        out.flush()
    }

    /// Says what will not run, and why.
    pub(super) fn warn_of_skipped(&self, job: Option<&Job>) {
        let mut places = HashMap::new();
        let mut reasons: Vec<(&Skipped, usize)> = Vec::new();
        for case in self.0.iter().filter_map(|case| case.as_ref().err()) {
            let key = (&case.operator, case.refusal.to_string());
            let place = *places.entry(key).or_insert(reasons.len());
            match reasons.get_mut(place) {
                Some((_, count)) => *count += 1,
                None => reasons.push((case, 1)),
            }
        }
        let (lacked, refused): (Vec<_>, Vec<_>) =
            (reasons.iter()).partition(|(case, _)| case.refusal == Refusal::NoOperator);
        let cases = |count: usize| format!("{count} case{}", if count == 1 { "" } else { "s" });
        if !lacked.is_empty() {
            let names: Vec<_> = (lacked.iter())
                .map(|(case, count)| format!("{} ({})", case.operator, cases(*count)))
                .collect();
            let names = names.join(", ");
            warn_once(
                job,
                format_args!("skipping operators that tokenroof lacks: {names}"),
            );
        }
        for (case, count) in refused.iter().take(MOST_REASONS) {
            warn_once(
                job,
                format_args!("skipping {}: {}", cases(*count), case.refusal),
            );
        }
        let rest: usize = refused
            .iter()
            .skip(MOST_REASONS)
            .map(|(_, count)| count)
            .sum();
        if rest > 0 {
            warn_once(
                job,
                format_args!("skipping {} more; --list says why", cases(rest)),
            );
        }
    }

    /// Collectives come first, while the ranks are still in step.
    pub(super) fn into_cases(self) -> Vec<Case> {
        let mut cases: Vec<Case> = self.0.into_iter().flatten().collect();
        cases.sort_by_key(|case| !operators::is_collective(case.operator.name));
        cases
    }
}

/// For what all ranks would say alike.
pub(super) fn warn_once(job: Option<&Job>, message: impl std::fmt::Display) {
    if job.is_none_or(|job| job.rank.number == 0) {
        console::warn(message);
    }
}
