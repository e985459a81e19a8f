//! Decides which results are of the same case.

use std::collections::BTreeMap;

use indexmap::IndexMap;
use serde_json::Value;
use tokenroof_ops::operators::{self, Group, Operator};
use tokenroof_ops::params::Arguments;
use tokenroof_ops::xpu_perf::{self, is_annotation};

use super::Outcome;
use crate::record::Record;

#[derive(Clone, Debug, PartialEq)]
pub struct Case {
    pub operator: String,
    /// `None` for an operator that we do not define.
    pub group: Option<Group>,
    /// With defaults filled in, unless the case is flagged or its operator is not ours.
    pub arguments: Arguments,
    /// A flagged case joins only its exact copies.
    pub flag: Option<Flag>,
}

/// Why the parameters do not fit the operator.
#[derive(Clone, Debug, PartialEq)]
pub enum Flag {
    /// They fit this one, and no other.
    ParametersOf(&'static str),
    /// With the operator's own error.
    Refused(String),
}

/// Gives the distinct cases, and tells each outcome which is its own.
pub(super) fn join<'a>(outcomes: impl Iterator<Item = &'a mut Outcome>) -> Vec<Case> {
    let mut found: Vec<_> = outcomes.map(|it| (Case::of(&it.record), it)).collect();
    found.sort_by_cached_key(|(case, _)| {
        let mut names = operators::ALL.iter().map(|operator| operator.name);
        let position = names.position(|name| name == case.operator);
        (position.unwrap_or(usize::MAX), case.operator.clone())
    });
    let mut cases = IndexMap::new();
    for (case, outcome) in found {
        let entry = cases.entry(case.key());
        outcome.case = entry.index();
        entry.or_insert(case);
    }
    cases.into_values().collect()
}

impl Case {
    fn of(record: &Record) -> Self {
        let name = record.op_name.trim().to_lowercase();
        let operator = operators::find(&name);
        let spelled = |key: &str| match operator {
            Some(_) => key.trim().to_lowercase(),
            None => key.trim().to_owned(),
        };
        let arguments = record.arguments.iter();
        let given: Arguments = arguments
            .filter(|(key, value)| !is_annotation(key) && !value.is_null())
            .map(|(key, value)| (spelled(key), normalised(value)))
            .collect();
        let (flag, arguments) = match operator.map(|it| xpu_perf::from_file(it, &given)) {
            None => (None, given),
            Some(Ok(arguments)) => (None, arguments),
            Some(Err(error)) => {
                let fits = |other: &&&Operator| other.canonical(&given).is_ok();
                match Vec::from_iter(operators::STANDARD.iter().filter(fits))[..] {
                    [owner] => (Some(Flag::ParametersOf(owner.name)), given),
                    _ => (Some(Flag::Refused(error.to_string())), given),
                }
            }
        };
        Self {
            operator: operator.map_or(name, |operator| operator.name.to_owned()),
            group: operator.map(|operator| operator.group),
            arguments,
            flag,
        }
    }

    /// Whether the parameter has the value that `bench` gives it unless told otherwise.
    pub fn is_standard(&self, parameter: &str) -> bool {
        let operator = operators::find(&self.operator).filter(|_| self.flag.is_none());
        let mut params = operator.into_iter().flat_map(|operator| operator.params);
        params.any(|param| {
            param.name == parameter && self.arguments.get(parameter) == Some(&param.standard())
        })
    }

    /// The case as `bench` would run it, if it can.
    pub(super) fn definition(&self) -> Option<tokenroof_ops::case::Case> {
        let operator = operators::find(&self.operator).filter(|_| self.flag.is_none())?;
        tokenroof_ops::case::Case::new(operator, &self.arguments).ok()
    }

    fn key(&self) -> (String, BTreeMap<String, String>) {
        let arguments = self.arguments.iter();
        let spelled = arguments.map(|(key, value)| (key.to_lowercase(), value.to_string()));
        (self.operator.clone(), spelled.collect())
    }
}

/// One spelling for `1024`, `1024.0` and `"1024"`, and for `Float16` and `float16`.
fn normalised(value: &Value) -> Value {
    match value {
        Value::String(text) => {
            let text = text.trim().to_lowercase();
            match serde_json::from_str(&text) {
                Ok(plain @ (Value::Number(_) | Value::Bool(_))) => normalised(&plain),
                _ => text.into(),
            }
        }
        Value::Number(number) if number.is_f64() => match number.as_f64() {
            Some(float) if float as i64 as f64 == float => (float as i64).into(),
            _ => value.clone(),
        },
        Value::Array(items) => items.iter().map(normalised).collect(),
        _ => value.clone(),
    }
}
