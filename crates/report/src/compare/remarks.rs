//! What `compare` says on stderr, whatever the format.

use tokenroof_results::compare::{CaseId, Comparison, Finding, Gate, Outcome, Verdict, Warning};
use tokenroof_units::{duration, percent};

use super::{ranks, words};
use crate::figures::count;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Remark {
    Note(String),
    Warning(String),
    Error(String),
}

/// The comparison's own, then those of flagged cases and of ranks.
pub fn warnings(comparison: &Comparison) -> Vec<String> {
    let own = comparison.warnings.iter().map(|it| warning(comparison, it));
    let mut flags = Vec::from_iter(comparison.cases.iter().filter_map(|case| {
        let (operator, flag) = (&case.operator, words::flag(case)?);
        Some(format!(
            "a case of {operator} is flagged, and matched only with exact copies: {flag}"
        ))
    }));
    flags.dedup();
    let labels = words::case_labels(&comparison.cases);
    let jobs = comparison.devices.iter();
    let of_ranks = jobs.flat_map(|device| ranks::warnings(device, &labels));
    own.chain(flags).chain(of_ranks).collect()
}

fn warning(Comparison { cases, devices, .. }: &Comparison, warning: &Warning) -> String {
    let operators = |ids: &[CaseId]| {
        let mut names: Vec<_> = ids.iter().map(|&id| &*cases[id].operator).collect();
        names.dedup();
        names.join(", ")
    };
    match warning {
        Warning::Repeats(path, ids) => format!(
            "{}: a device and provider have the same case again ({} in all, first {}); \
             the last result of each is used",
            path.display(),
            ids.len(),
            operators(&ids[..1])
        ),
        Warning::NoRoofline(device, ids) => format!(
            "--peak gives {} no roofline for {}: that takes one of our operators with its own \
             parameters, and TOP/s for a matrix product",
            devices[*device].label,
            operators(ids)
        ),
        Warning::AboveRoofline(device, ids) => format!(
            "{} beats its roofline in {}: the limit is too low or a cache helped, \
             so do not rely on the split there",
            devices[*device].label,
            operators(ids)
        ),
        Warning::LeftOut(device) => format!(
            "{} is left out: it has only {}, which --provider does not name",
            devices[*device].label,
            devices[*device].providers.join(", ")
        ),
        Warning::OtherHardware(old, new) => format!(
            "--fail-slower judges different hardware: {} against {}",
            devices[*new].sku_name, devices[*old].sku_name
        ),
        Warning::OtherTimers([(a, timer_a), (b, timer_b)]) => format!(
            "{} was timed by {timer_a} and {} by {timer_b}, which favours one in short operators; \
             for like times, run `bench --host-timer` with PyTorch on both",
            devices[*a].label, devices[*b].label
        ),
        Warning::NoCaseInCommon => String::from(
            "no two devices have a case in common, so there are no ratios; \
             to read several files as one run, give their folder",
        ),
    }
}

/// The gate's findings, then its conclusion.
pub fn verdict(comparison: &Comparison) -> Vec<Remark> {
    let Some(gate) = &comparison.gate else {
        return Vec::new();
    };
    let labels = words::case_labels(&comparison.cases);
    let remarks = gate.findings.iter().map(|finding| {
        let place = words::place(&comparison.devices[finding.device], finding.provider());
        let case = &labels[finding.before.case].text;
        let line = format!("{case} ({place}) {}", describe(finding));
        if finding.verdict.is_regression() {
            Remark::Error(line)
        } else {
            Remark::Warning(line)
        }
    });
    remarks.chain([conclusion(gate)]).collect()
}

fn describe(finding: &Finding) -> String {
    let Some(after) = &finding.after else {
        return "had a time and is now missing".to_owned();
    };
    let [(before_us, was), (after_us, is)] = [&*finding.before, after].map(time);
    let excess = percent(after_us / before_us - 1.0);
    let slower = format!("is {excess} slower, {is} against {was}");
    match (words::failure(after), finding.verdict) {
        (Some(failure), _) => format!("had a time and now fails: {failure}"),
        (_, Verdict::SlowerWithoutSpread) => format!("{slower}, with no spread to excuse it"),
        (_, Verdict::WithinNoise) => format!("{slower}, but that is within the noise"),
        (_, Verdict::DeviceSlower(drift)) => format!(
            "{slower}, but the device itself was {} slower; run again when it is idle",
            percent(drift - 1.0)
        ),
        _ => slower,
    }
}

fn time(outcome: &Outcome) -> (f64, String) {
    let time_us = outcome.median_us().unwrap_or_default();
    let mut text = duration(time_us * 1e3);
    let precision = outcome.record.reduced_precision();
    text.extend(precision.map(|name| format!(" in {name}")));
    (time_us, text)
}

fn conclusion(gate: &Gate) -> Remark {
    let judged = count(gate.judged, "result");
    let limit = format!("--fail-slower {}%", (gate.allowed * 1e8).round() / 1e6);
    match (gate.regressions(), gate.findings.len()) {
        _ if gate.judged == 0 => Remark::Error(format!(
            "{limit}: the first run has no time to judge by; give a baseline whose cases passed"
        )),
        (0, 0) => Remark::Note(format!("{limit}: no regression in {judged}")),
        (0, unclear) => Remark::Note(format!(
            "{limit}: no clear regression in {judged}; {unclear} could not be decided"
        )),
        (sure, _) => Remark::Error(format!(
            "{limit}: {} in {judged}",
            count(sure, "regression")
        )),
    }
}
