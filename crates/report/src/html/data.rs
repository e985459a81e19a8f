//! Puts data into a page. `page/src/ui/data.js` takes it out.

use std::io::Write;

use base64::prelude::{BASE64_STANDARD, Engine};
use flate2::Compression;
use flate2::write::GzEncoder;
use serde_json::Value;

/// Gzip in Base64, for whatever grows with the input.
pub(super) fn packed(bytes: &[u8]) -> String {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::new(4));
    let compressed = encoder.write_all(bytes).and_then(|()| encoder.finish());
    BASE64_STANDARD.encode(compressed.expect("writing to memory cannot fail"))
}

pub(super) fn packed_json(value: &Value) -> String {
    packed(value.to_string().as_bytes())
}

/// JSON in which nothing can end the element that holds it. `<` occurs only inside strings.
pub(super) fn inline_json(value: &Value) -> String {
    value.to_string().replace('<', "\\u003c")
}

/// Pages are made to be shared, so they name files without their folders, hosts or queries.
pub(super) fn file_name(location: &str) -> &str {
    let path = match location.split_once('?') {
        Some((url, _)) if url.contains("://") => url,
        _ => location,
    };
    let mut parts = path.rsplit(['/', '\\']);
    parts.find(|part| !part.is_empty()).unwrap_or(path)
}

/// `text` with each of `locations`, and any other absolute path, cut down to its file's name.
pub(super) fn without_folders<'a>(text: &str, locations: impl Iterator<Item = &'a str>) -> String {
    let text = locations.fold(text.to_owned(), |text, location| {
        text.replace(location, file_name(location))
    });
    let shorten = |word: &str| {
        let (before, path) = word.split_at(word.find('/').unwrap_or(0));
        let is_path = matches!(
            before.chars().last(),
            None | Some('=' | '\'' | '"' | '`' | '(')
        );
        match is_path && path.starts_with('/') {
            true => format!("{before}{}", file_name(path)),
            false => word.to_owned(),
        }
    };
    text.split(' ').map(shorten).collect::<Vec<_>>().join(" ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn locations_lose_all_but_their_names() {
        let url = "https://host/a/m.gguf?key=a/b";
        let text = format!("{url}: my runs/a.trace at 3 GB/s, with --lora=/home/me/l.gguf");
        assert_eq!(
            without_folders(&text, [url, "my runs/a.trace"].into_iter()),
            "m.gguf: a.trace at 3 GB/s, with --lora=l.gguf"
        );
    }
}
