//! Decides which results are of the same case.

use std::collections::{BTreeMap, HashMap};

use serde_json::Value;
use tokenroof_ops::operators::{self, Group};
use tokenroof_ops::params::Arguments;
use tokenroof_ops::xpu_perf::{self, is_annotation};

use crate::read::Run;
use crate::record::Record;

/// An index into [`super::Comparison::cases`].
pub type CaseId = usize;

#[derive(Clone, Debug, PartialEq)]
pub struct Case {
    pub operator: String,
    /// `None` for an operator that we do not define.
    pub group: Option<Group>,
    /// With defaults filled in, unless the case is flagged or its operator is not ours.
    pub arguments: Arguments,
    /// Why the parameters do not fit the operator. Such a case joins only its exact copies.
    pub flag: Option<String>,
}

/// The distinct cases, and the case of each entry of each run.
pub(super) fn join(runs: &[Run]) -> (Vec<Case>, Vec<Vec<CaseId>>) {
    let mut found = Vec::new();
    let mut known = HashMap::new();
    let mut id_of = |record: &Record| {
        let case = Case::of(record);
        *known.entry(case.key()).or_insert_with(|| {
            found.push((found.len(), case));
            found.len() - 1
        })
    };
    let mut ids: Vec<Vec<CaseId>> = (runs.iter())
        .map(|run| {
            run.entries
                .iter()
                .map(|entry| id_of(&entry.record))
                .collect()
        })
        .collect();

    found.sort_by_cached_key(|(_, case)| {
        let position = operators::ALL
            .iter()
            .position(|op| op.name == case.operator);
        (position.unwrap_or(usize::MAX), case.operator.clone())
    });
    let mut sorted_id = vec![0; found.len()];
    for (position, (id, _)) in found.iter().enumerate() {
        sorted_id[*id] = position;
    }
    ids.iter_mut().flatten().for_each(|id| *id = sorted_id[*id]);
    (found.into_iter().map(|(_, case)| case).collect(), ids)
}

impl Case {
    fn of(record: &Record) -> Self {
        let name = record.op_name.trim().to_lowercase();
        let given: Arguments = (record.arguments.iter())
            .filter(|(key, value)| !is_annotation(key) && !value.is_null())
            .map(|(key, value)| (key.trim().to_owned(), normalised(value)))
            .collect();
        let Some(operator) = operators::find(&name) else {
            return Self {
                operator: name,
                group: None,
                arguments: given,
                flag: None,
            };
        };
        let given: Arguments = (given.into_iter())
            .map(|(key, value)| (key.to_lowercase(), value))
            .collect();
        let (arguments, flag) = match xpu_perf::from_file(operator, &given) {
            Ok(arguments) => (arguments, None),
            Err(error) => {
                let fits = |other: &&&operators::Operator| other.canonical(&given).is_ok();
                let flag = match operators::STANDARD.iter().filter(fits).collect::<Vec<_>>()[..] {
                    [owner] => format!("its parameters are those of {}", owner.name),
                    _ => error.to_string(),
                };
                (given, Some(flag))
            }
        };
        Self {
            operator: operator.name.to_owned(),
            group: Some(operator.group),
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
        let arguments = (self.arguments.iter())
            .map(|(key, value)| (key.to_lowercase(), value.to_string()))
            .collect();
        (self.operator.clone(), arguments)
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
