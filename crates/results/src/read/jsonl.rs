//! One JSON result a line.

use serde_json::{Map, Value};
use tokenroof_ops::params::whole;
use tokenroof_saved::decode::Line;

use super::{MAX_RESULTS, Problem};
use crate::record::{FORMAT_VERSION, Record};

/// Without comments, and without a title above the first result.
pub(crate) fn without_remarks<'a>(lines: &[Line<'a>]) -> Vec<Line<'a>> {
    let title = lines
        .iter()
        .position(|line| line.text.contains(['{', '}', '[', '|']))
        .filter(|&first| lines[first].text.starts_with("{\""));
    let marks = ["#", "//", "```"];
    let is_remark = |line: &Line| marks.iter().any(|mark| line.text.starts_with(mark));
    let rest = lines[title.unwrap_or(0)..].iter().copied();
    rest.filter(|line| !is_remark(line)).collect()
}

pub(super) fn parse(lines: &[Line], faults: &mut Vec<Problem>) -> Result<Vec<Record>, Problem> {
    if lines.len() > 1 && lines[0].text == "{" {
        return Err(Problem::NotOneALine);
    }
    if lines.len() > MAX_RESULTS {
        return Err(Problem::TooMany);
    }
    let mut records = Vec::new();
    for (index, line) in lines.iter().enumerate() {
        let refuse = |cause: &str| {
            let advice = "remove the line, or run the benchmark again";
            Err(Problem::Line(line.number, format!("{cause}; {advice}")))
        };
        match serde_json::from_str(line.text) {
            Ok(object) => records.push(record(object, line.number)?),
            Err(error) if !error.is_eof() => {
                let column = error.column().max(1);
                return refuse(&format!("not a JSON object (column {column})"));
            }
            Err(_) if index == 0 || index + 1 < lines.len() => {
                return refuse("the result is cut off");
            }
            Err(_) => faults.push(Problem::CutOff(line.number)),
        }
    }
    Ok(records)
}

/// pandas and the like write every number of a column with a point.
fn drop_zero_decimals(value: &mut Value) {
    match value {
        Value::Object(members) => members.values_mut().for_each(drop_zero_decimals),
        Value::Number(_) => *value = whole(value).map_or(value.take(), Value::from),
        _ => {}
    }
}

fn record(mut object: Map<String, Value>, line: usize) -> Result<Record, Problem> {
    object.values_mut().for_each(drop_zero_decimals);
    // Looked at first, since a newer format may not have the shape of this one.
    if let Some(version) = object.get("format_version").and_then(Value::as_u64)
        && version > u64::from(FORMAT_VERSION)
    {
        return Err(Problem::Newer { line, version });
    }
    let targets = object.get("targets").and_then(Value::as_object);
    if targets.is_some_and(Map::is_empty) {
        object.remove("targets");
    }
    serde_json::from_value(Value::Object(object)).map_err(|error| {
        let advice = "give a file that `tokenroof bench -o FILE` wrote";
        Problem::Line(line, format!("not a benchmark result ({error}); {advice}"))
    })
}
