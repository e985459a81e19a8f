//! How the views name cases, and what they say of one result.

use tokenroof_results::compare::{Case, Device, Flag, Outcome};
use tokenroof_units::microseconds;

use crate::figures::settings;

pub(crate) struct CaseLabel {
    pub(crate) text: String,
    /// The label does not show what sets the case apart, so a note must.
    pub(super) is_numbered: bool,
    /// On an operator's first case: what all its cases share, unless the standard case has it too.
    pub(super) shared: Option<String>,
}

/// The operator, with what tells its cases apart, or their numbers if that is long.
pub(crate) fn case_labels(cases: &[Case]) -> Vec<CaseLabel> {
    const LONGEST: usize = 44;
    let mut labels = Vec::new();
    for same in cases.chunk_by(|one, other| one.operator == other.operator) {
        let mut common = same[0].arguments.clone();
        common.retain(|key, value| {
            same.iter()
                .all(|case| case.arguments.get(key) == Some(value))
        });
        let spelled = |case: &Case| {
            let arguments = case.arguments.iter();
            let own = settings(arguments.filter(|(key, _)| !common.contains_key(*key)));
            format!("{} {own}", case.operator).trim_end().to_owned()
        };
        let is_numbered = same.len() > 1 && same.iter().any(|case| spelled(case).len() > LONGEST);
        let shared = settings(common.iter().filter(|(key, _)| !same[0].is_standard(key)));
        labels.extend((1..).zip(same).map(|(number, case)| CaseLabel {
            text: if is_numbered {
                format!("{} #{number}", case.operator)
            } else {
                spelled(case)
            },
            is_numbered,
            shared: (number == 1 && !is_numbered && !shared.is_empty()).then(|| shared.clone()),
        }));
    }
    labels
}

pub(super) fn flag(case: &Case) -> Option<String> {
    Some(match case.flag.as_ref()? {
        Flag::ParametersOf(operator) => format!("its parameters are those of {operator}"),
        Flag::Refused(error) => error.clone(),
    })
}

/// Why it has no time, if it has none.
pub(crate) fn failure(Outcome { record, timing, .. }: &Outcome) -> Option<String> {
    Some(match (&record.error, &record.rank, &record.targets) {
        _ if timing.is_some() => return None,
        (Some(error), Some(rank), _) => format!("rank {}: {error}", rank.number),
        (Some(error), None, _) => error.clone(),
        _ if record.is_wrong() => "its output was wrong".into(),
        (.., Some(targets)) => format!("its time is given as {:?} us", targets.latency_us),
        _ => "it has no time".into(),
    })
}

/// What must stand beside a time wherever it is shown, in brackets after any `provider`.
pub(super) fn qualifiers(outcome: &Outcome, provider: Option<&str>) -> Option<String> {
    let precision = outcome.timing.and(outcome.record.reduced_precision());
    let precision = precision.map(|name| format!("in {name}"));
    let all = [provider, outcome.note.as_deref(), precision.as_deref()];
    let given: Vec<_> = all.into_iter().flatten().collect();
    (!given.is_empty()).then(|| format!("({})", given.join(", ")))
}

/// A table's cell, whether or not the case is there.
pub(super) fn time(outcome: Option<&Outcome>) -> String {
    match outcome.map(Outcome::median_us) {
        Some(Some(time)) => microseconds(time),
        Some(None) => "failed".into(),
        None => "-".into(),
    }
}

/// A device and a provider, which may have no name.
pub(crate) fn place(device: &Device, provider: &str) -> String {
    format!("{} {provider}", device.label).trim_end().to_owned()
}
