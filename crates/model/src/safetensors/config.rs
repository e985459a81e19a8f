//! The `config.json` beside a safetensors model, which says what GGUF's keys say.

use serde_json::{Map, Value as Json};

use crate::diagnostic::Fault;
use crate::place::Place;
use crate::{ErrorKind, Key, Model, StoredType, Value, WarningKind};

/// Real ones reach a few megabytes, when they list every quantised module.
const MAX_BYTES: u64 = 16 << 20;
/// A name repeats those of the objects around it, so deeper or longer ones stay JSON text.
const MAX_PREFIX_BYTES: usize = 128;

/// A model can be listed without its configuration, so nothing here is an error.
pub(crate) fn add_config(model: &mut Model, given: &Place) {
    if let Some(place) = given.sibling("config.json") {
        add_config_at(model, &place);
    }
}

pub(crate) fn add_config_at(model: &mut Model, place: &Place) {
    let config = place.text(MAX_BYTES).and_then(|text| parse(&text));
    match config.map_err(|fault| fault.at(place.location())) {
        Ok(config) => {
            let architecture = config.get("model_type").and_then(Json::as_str);
            model.architecture = architecture.map(str::to_owned);
            flatten("config", config, &mut model.keys);
        }
        // Object stores deny a file that they do not have.
        Err(error) if error.is_not_found() || error.kind() == ErrorKind::Denied => {}
        Err(error) => model
            .warnings
            .push(error.into_warning(WarningKind::InvalidConfig)),
    }
}

fn parse(text: &str) -> Result<Map<String, Json>, Fault> {
    serde_json::from_str(&without_non_finite(text)).map_err(|error| {
        let cause = error.to_string();
        let message = format!("this is no JSON object ({cause:.200}); download it again");
        Fault::new(ErrorKind::Corrupt, message)
    })
}

/// Python writes `NaN` and `Infinity`, which JSON lacks. Strings that hold them stay as they are.
fn without_non_finite(text: &str) -> String {
    let (mut in_string, mut escaped) = (false, false);
    let at_quote = |character| {
        let is_quote = character == '"' && !escaped;
        escaped = character == '\\' && !escaped;
        is_quote
    };
    let mended = text.split_inclusive(at_quote).map(|piece| {
        let words: &[_] = match in_string {
            true => &[],
            false => &["-Infinity", "Infinity", "NaN"],
        };
        in_string = !in_string;
        let mend = |piece: String, word: &&str| piece.replace(word, "null");
        words.iter().fold(piece.to_owned(), mend)
    });
    mended.collect()
}

fn flatten(prefix: &str, object: Map<String, Json>, keys: &mut Vec<Key>) {
    for (name, json) in object {
        let name = format!("{prefix}.{name}");
        match json {
            Json::Null => {}
            Json::Object(inner) if name.len() <= MAX_PREFIX_BYTES => flatten(&name, inner, keys),
            other => keys.push(Key {
                name,
                stored_as: StoredType("json"),
                value: value(other),
            }),
        }
    }
}

fn value(json: Json) -> Value {
    match json {
        Json::Bool(truth) => Value::Bool(truth),
        Json::String(text) => Value::Text(text),
        Json::Number(number) => match (number.as_u64(), number.as_i64()) {
            (Some(natural), _) => Value::Natural(natural),
            (_, Some(negative)) => Value::Negative(negative),
            _ => Value::F64(number.as_f64().unwrap_or(f64::NAN)),
        },
        Json::Array(items) => Value::Array {
            len: items.len() as u64,
            items: items.into_iter().map(value).collect(),
        },
        Json::Null | Json::Object(_) => Value::Text(json.to_string()),
    }
}
