//! What `bench` says of single cases: their names, their list, and why some do not run.

use indexmap::IndexMap;
use serde_json::json;
use tokenroof_ops::case::Case;
use tokenroof_ops::operators;
use tokenroof_ops::params::{Arguments, plain};
use tokenroof_ops::workload::{Refusal, Skipped};
use tokenroof_results::compare::IMPLAUSIBLE_FRACTION;
use tokenroof_results::record::Record;
use tokenroof_units::counted;

use crate::figures::settings;
use crate::text::for_terminal;

/// More would bury the run's own output. `--list` has them all.
const MOST_REASONS: usize = 40;

/// The type, and whichever parameters differ from the standard case's.
pub(crate) fn label(operator: &str, arguments: &Arguments) -> String {
    let params = operators::find(operator).map_or(&[][..], |operator| operator.params);
    let words = params
        .iter()
        .filter_map(|param| match arguments.get(param.name)? {
            value if param.name == "dtype" => Some(plain(value)),
            value if *value == param.standard() => None,
            value => Some(format!("{}={}", param.name, plain(value))),
        });
    words.collect::<Vec<_>>().join(" ")
}

pub fn name(operator: &str, arguments: &Arguments) -> String {
    format!("{operator} {}", label(operator, arguments))
}

fn parts(case: &Result<Case, Skipped>) -> (&str, &Arguments, Option<&Refusal>) {
    match case {
        Ok(case) => (case.operator.name, &case.arguments, None),
        Err(Skipped { request, refusal }) => (&request.operator, &request.arguments, Some(refusal)),
    }
}

/// A case as `--list` prints it, with the reason if it cannot run.
pub fn list_line(case: &Result<Case, Skipped>) -> String {
    let (operator, arguments, refusal) = parts(case);
    let mut line = format!("{operator} {}", settings(arguments));
    line.extend(refusal.map(|reason| format!("  # skipped: {reason}")));
    format!("{}\n", for_terminal(&line))
}

pub fn list_json(case: &Result<Case, Skipped>) -> String {
    let (operator, arguments, refusal) = parts(case);
    let mut line = json!({ "op_name": operator, "arguments": arguments });
    if let Some(reason) = refusal {
        line["skipped"] = reason.to_string().into();
    }
    format!("{line}\n")
}

/// Says what will not run, and why.
pub fn skipped_warnings(cases: &[Result<Case, Skipped>]) -> Vec<String> {
    let mut reasons = IndexMap::<_, u64>::new();
    for Skipped { request, refusal } in cases.iter().filter_map(|case| case.as_ref().err()) {
        *reasons.entry((&request.operator, refusal)).or_default() += 1;
    }
    let (mut lacked, mut refused, mut rest) = (Vec::new(), Vec::new(), 0);
    for ((operator, refusal), count) in reasons {
        let cases = counted(count, "case");
        match refusal {
            Refusal::NoOperator => lacked.push(format!("{operator} ({cases})")),
            _ if refused.len() == MOST_REASONS => rest += count,
            _ => refused.push(format!("skipping {cases}: {refusal}")),
        }
    }
    if !lacked.is_empty() {
        let names = lacked.join(", ");
        let warning = format!("skipping operators that tokenroof lacks: {names}");
        refused.insert(0, warning);
    }
    if rest > 0 {
        let cases = counted(rest, "case");
        refused.push(format!("skipping {cases} more; --list says why"));
    }
    refused
}

/// What goes before a message, where the ranks of a job share a log.
pub fn speaker(rank: Option<usize>) -> String {
    rank.map_or(String::new(), |rank| format!("rank {rank}: "))
}

fn subject(record: &Record, rank: Option<usize>) -> String {
    let (speaker, case) = (speaker(rank), name(&record.op_name, &record.arguments));
    format!(
        "{speaker}{case} on {} ({})",
        record.backend, record.provider
    )
}

pub fn failure(record: &Record, rank: Option<usize>) -> Option<String> {
    let error = record.error.as_ref()?;
    Some(format!("{}: {error}", subject(record, rank)))
}

/// A warning, if the record is too good to be true.
pub fn doubt(record: &Record, rank: Option<usize>) -> Option<String> {
    let fraction = record.roofline.as_ref()?.fraction;
    (fraction > IMPLAUSIBLE_FRACTION).then(|| format!(
        "{} reached {:.0}% of its roofline, so the limit was measured too low or the provider skips work; run it again on a quiet machine",
        subject(record, rank),
        100.0 * fraction
    ))
}
