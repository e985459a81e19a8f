//! How the views name cases and columns.

use tokenroof_results::compare::{Case, Choice, Column, Comparison, Noise, Outcome};
pub(super) use tokenroof_units::{factor, microseconds, percent, significant};

use crate::figures::settings;
pub(super) use crate::figures::{count, paragraph};

pub(super) fn arguments(case: &Case) -> String {
    settings(&case.arguments)
}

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
            let differences = settings(
                case.arguments
                    .iter()
                    .filter(|(key, _)| !common.contains_key(*key)),
            );
            format!("{} {differences}", case.operator)
                .trim_end()
                .to_owned()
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

/// What must stand beside a time wherever it is shown.
pub(super) fn qualifiers(outcome: &Outcome) -> Vec<String> {
    let precision = outcome
        .reduced_precision()
        .filter(|_| outcome.timing.is_ok());
    let precision = precision.map(|name| format!("in {name}"));
    outcome.note.iter().cloned().chain(precision).collect()
}

pub(super) fn noise(noise: Noise) -> &'static str {
    match noise {
        Noise::Within => "within",
        Noise::Beyond => "beyond",
        Noise::Unknown => "unknown",
    }
}

pub(super) fn status(outcome: &Outcome) -> &'static str {
    match (&outcome.timing, &outcome.record.check) {
        (Err(_), _) => "failed",
        (Ok(_), Some(_)) => "passed",
        (Ok(_), None) => "unchecked",
    }
}

pub(super) fn roofline_source(outcome: &Outcome) -> Option<&'static str> {
    let from_datasheet = outcome.floor?.from_datasheet;
    Some(if from_datasheet {
        "datasheet"
    } else {
        "measured"
    })
}

pub(crate) fn choice(choice: &Choice) -> String {
    match choice {
        Choice::Providers(names) => names.join(" or "),
        Choice::Best => "best".to_owned(),
    }
}

pub(super) fn device_name<'a>(comparison: &'a Comparison, column: &Column) -> &'a str {
    &comparison.devices[column.device].name
}
