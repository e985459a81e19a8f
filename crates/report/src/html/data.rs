//! Puts data into a page. `page/src/ui/data.js` takes it out.

use std::io::Write;

use base64::prelude::{BASE64_STANDARD, Engine};
use flate2::Compression;
use flate2::write::GzEncoder;
use serde_json::Value;
use tokenroof_llama::redact;

/// Gzip in Base64, for whatever grows with the input.
pub(super) fn packed(bytes: &[u8]) -> String {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::new(4));
    let compressed = encoder.write_all(bytes).and_then(|()| encoder.finish());
    BASE64_STANDARD.encode(compressed.expect("writing to memory cannot fail"))
}

pub(super) fn packed_json(value: &Value) -> String {
    packed(redact::addresses(&value.to_string()).as_bytes())
}

/// JSON in which nothing can end the element that holds it. `<` occurs only inside strings.
pub(super) fn inline_json(value: &Value) -> String {
    redact::addresses(&value.to_string()).replace('<', "\\u003c")
}
