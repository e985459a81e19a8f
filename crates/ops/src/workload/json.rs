//! `{"cases": [group, …]}` in a file named after the operator, or `{"operator": [group, …], …}`.

use serde_json::{Map, Value};
use tokenroof_saved::decode;

use super::Problem;
use super::sweep::{Axis, Sweep};
use crate::selection::MOST_CASES;

const MAX_NAME_BYTES: usize = 256;

pub(super) fn parse(stem: &str, text: &str) -> Result<Vec<Sweep>, Problem> {
    let mut operators = document(text)?;
    if operators.contains_key("op_name") {
        return Err(Problem::Results);
    }
    operators.retain(|key, _| !is_comment(key));
    let key_of = |name: &str| operators.keys().find(|key| key.eq_ignore_ascii_case(name));
    if let Some(key) = key_of("cases").cloned() {
        operators = Map::from_iter([(stem.to_owned(), operators[&key].take())]);
    } else if key_of("to_be_implemented").is_some() {
        return Ok(Vec::new());
    } else if !operators.values().any(|groups| groups[0].is_object()) {
        return Err(Problem::NotAWorkload);
    }
    let mut sweeps = Vec::new();
    for (operator, groups) in operators {
        if operator.len() > MAX_NAME_BYTES {
            return Err(Problem::NotAWorkload);
        }
        let Value::Array(groups) = groups else {
            let cause = "its groups are not a list; write them as [{...}, {...}]".into();
            let place = operator;
            return Err(Problem::At { place, cause });
        };
        if sweeps.len() + groups.len() > MOST_CASES {
            return Err(Problem::TooMany);
        }
        for (number, group) in (1..).zip(groups) {
            sweeps.push(sweep(&operator, group).map_err(|cause| Problem::At {
                place: format!("group {number} of {operator}"),
                cause,
            })?);
        }
    }
    Ok(sweeps)
}

/// The object that starts on the first line with a bracket, under any title.
fn document(text: &str) -> Result<Map<String, Value>, Problem> {
    let start = text.find(['{', '[']).ok_or(Problem::NotAWorkload)?;
    let (title, json) = text.split_at(start);
    let before = title.rsplit('\n').next().unwrap_or_default();
    if !before.chars().all(decode::is_blank) {
        return Err(Problem::NotAWorkload);
    }
    // Errors keep their line numbers.
    let json = "\n".repeat(title.matches('\n').count()) + json;
    match serde_json::from_str(&json) {
        Ok(Value::Object(object)) => Ok(object),
        Ok(_) => Err(Problem::NotAWorkload),
        Err(_) if json.contains("\"op_name\"") => Err(Problem::Results),
        Err(error) => Err(Problem::Json(error)),
    }
}

fn is_comment(key: &str) -> bool {
    key.starts_with("__")
}

fn sweep(operator: &str, group: Value) -> Result<Sweep, String> {
    let Value::Object(mut group) = group else {
        return Err("it is not an object; write it as {\"dtype\": [...], ...}".into());
    };
    group.retain(|key, _| !is_comment(key));
    let lists_sequences = group.iter().any(|(key, value)| {
        key.eq_ignore_ascii_case("arg_type")
            && matches!(value, Value::String(set) if set.to_lowercase().contains("batch"))
    });
    if lists_sequences {
        return Ok(Sweep::single(operator, group));
    }
    let axes = group.into_iter().map(|(key, values)| axis(&key, values));
    Ok(Sweep::new(operator, axes.collect::<Result<_, _>>()?))
}

/// A key with dots ties parameters together.
fn axis(key: &str, values: Value) -> Result<Axis, String> {
    let names: Vec<String> = key.split('.').map(|name| name.trim().to_owned()).collect();
    let values = match values {
        Value::Array(values) => values,
        single => vec![single],
    };
    if values.len() > MOST_CASES {
        return Err(format!(
            "`{key}` has more values than the limit of {MOST_CASES} cases; shorten it"
        ));
    }
    let step = |(number, value): (usize, Value)| match value {
        value if names.len() == 1 => Ok(vec![value]),
        Value::Array(mut items) if items.len() >= names.len() => {
            items.truncate(names.len());
            Ok(items)
        }
        _ => Err(format!(
            "entry {number} of `{key}` needs {} values; write each entry as a list, as in [[1, 2], [3, 4]]",
            names.len()
        )),
    };
    let steps = (1..).zip(values).map(step).collect::<Result<_, _>>()?;
    Ok(Axis { names, steps })
}
