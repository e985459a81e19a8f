//! Prints a JSON document that was built whole.

use std::io::{self, Write};

use serde_json::Value;

use crate::json_object::JsonObject;

const FORMAT_VERSION: u32 = 1;

pub fn write(document: &Value, out: impl Write) -> io::Result<()> {
    let mut object = JsonObject::begin(out, FORMAT_VERSION)?;
    for (key, value) in document.as_object().into_iter().flatten() {
        match value {
            Value::Array(items) => object.list(key, items)?,
            _ => object.value(key, value)?,
        }
    }
    object.end()
}
