//! What `compare` says on stderr, whatever the format.

use tokenroof_results::compare::{Comparison, Finding, Gate, Verdict};
use tokenroof_units::duration;

use super::{ranks, words};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Remark {
    Note(String),
    Warning(String),
    Error(String),
}

/// The comparison's warnings, its flagged cases, and the gate's findings and verdict.
pub fn remarks(comparison: &Comparison) -> Vec<Remark> {
    let mut warnings = comparison.warnings.clone();
    let mut flags: Vec<_> = (comparison.cases.iter())
        .filter_map(|case| Some((&case.operator, case.flag.as_ref()?)))
        .collect();
    flags.dedup();
    warnings.extend(flags.iter().map(|(operator, flag)| {
        format!("a case of {operator} is flagged, and matched only with exact copies: {flag}")
    }));
    let labels = words::case_labels(&comparison.cases);
    let jobs = comparison.devices.iter();
    warnings.extend(jobs.flat_map(|device| ranks::warnings(device, &labels)));
    let mut remarks: Vec<_> = warnings.into_iter().map(Remark::Warning).collect();
    if let Some(gate) = &comparison.gate {
        remarks.extend(gate.findings.iter().map(|finding| {
            let place = format!(
                "{} {}",
                comparison.devices[finding.device].label, finding.provider
            );
            let case = &labels[finding.case].text;
            let line = format!("{case} ({}) {}", place.trim_end(), describe(finding));
            if finding.verdict.is_regression() {
                Remark::Error(line)
            } else {
                Remark::Warning(line)
            }
        }));
        remarks.push(conclusion(gate));
    }
    remarks
}

fn describe(finding: &Finding) -> String {
    let time = |time_us: f64, precision: &Option<String>| {
        let label = precision.as_ref().map(|name| format!(" in {name}"));
        format!("{}{}", duration(time_us * 1e3), label.unwrap_or_default())
    };
    let after_us = finding.after_us.unwrap_or(finding.before_us);
    let [precision_before, precision_after] = &finding.reduced_precision;
    let slower = format!(
        "is {} slower, {} against {}",
        words::percent(after_us / finding.before_us - 1.0),
        time(after_us, precision_after),
        time(finding.before_us, precision_before),
    );
    match &finding.verdict {
        Verdict::Slower => slower,
        Verdict::SlowerWithoutSpread => format!("{slower}, with no spread to excuse it"),
        Verdict::Failed(failure) => format!("had a time and now fails: {failure}"),
        Verdict::Missing => "had a time and is now missing".to_owned(),
        Verdict::WithinNoise => format!("{slower}, but that is within the noise"),
        Verdict::DeviceSlower(drift) => format!(
            "{slower}, but the device itself was {} slower; run again when it is idle",
            words::percent(drift - 1.0)
        ),
    }
}

fn conclusion(gate: &Gate) -> Remark {
    let judged = words::count(gate.judged, "result");
    let limit = format!("--fail-slower {}%", (gate.allowed * 1e8).round() / 1e6);
    match (gate.regressions(), gate.findings.len()) {
        _ if gate.judged == 0 => Remark::Error(format!(
            "{limit}: the first run has no time to judge by; give a baseline whose cases passed"
        )),
        (0, 0) => Remark::Note(format!("{limit}: no regression in {judged}")),
        (0, unclear) => Remark::Note(format!(
            "{limit}: no clear regression in {judged}; {unclear} could not be decided"
        )),
        (count, _) => Remark::Error(format!(
            "{limit}: {} in {judged}",
            words::count(count, "regression")
        )),
    }
}
