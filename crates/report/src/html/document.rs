//! The HTML around a page's script and data.

use base64::prelude::{BASE64_STANDARD, Engine};
use include_dir::{Dir, include_dir};
use serde_json::Value;
use sha2::{Digest, Sha256};
use tokenroof_llama::redact;

use super::data;
use crate::text::for_terminal;

/// What `npm run build` makes of each `page/src/*/main.js`.
static SCRIPTS: Dir = include_dir!("$CARGO_MANIFEST_DIR/page/dist");
const UPLOT: &str = include_str!("../../page/vendor/uPlot.iife.min.js");
const STYLES: [&str; 2] = [
    include_str!("../../page/vendor/uPlot.min.css"),
    include_str!("../../page/src/page.css"),
];
const UPLOT_LICENCE: &str = include_str!("../../page/vendor/LICENSE");
const VERSION: &str = env!("CARGO_PKG_VERSION");

/// The page that `page/src/{kind}/main.js` draws from `data`.
pub(super) fn document(kind: &str, command: &str, subject: &str, data: &Value) -> String {
    let own = SCRIPTS.get_file(format!("{kind}.js"));
    let own = own
        .and_then(|file| file.contents_utf8())
        .expect("each page has a bundle");
    // A browser drops carriage returns before it checks a hash.
    let style = STYLES.concat().replace('\r', "");
    let script = [UPLOT, own].concat().replace('\r', "");
    // Only this script and this style may run, nothing may be fetched, and no string becomes HTML.
    let policy = format!(
        "default-src 'none'; script-src '{}'; style-src '{}'; base-uri 'none'; \
         form-action 'none'; require-trusted-types-for 'script'",
        hash(&script),
        hash(&style),
    );
    let title = escaped(&for_terminal(&redact::addresses(subject)));
    let licence = escaped(UPLOT_LICENCE);
    let data = data::inline_json(data);
    format!(
        r#"<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="{policy}">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta name="generator" content="tokenroof {VERSION}">
<title>{title}</title>
<style>{style}</style>
</head>
<body>
<div id="page" data-command="{command}" aria-busy="true">
<p>This page draws its charts with JavaScript. If they do not appear, save it and open it in a browser.</p>
</div>
<footer><details><summary>Made with tokenroof {VERSION}. Charts by uPlot.</summary><pre>{licence}</pre></details></footer>
<script id="data" type="application/json">{data}</script>
<script type="module">{script}</script>
</body>
</html>
"#
    )
}

/// Whether a file that begins with `start` is one of our pages.
pub fn is_page(start: &[u8]) -> bool {
    let start = String::from_utf8_lossy(start);
    start.starts_with("<!doctype html>")
        && start.contains(r#"name="generator" content="tokenroof "#)
}

fn hash(text: &str) -> String {
    format!("sha256-{}", BASE64_STANDARD.encode(Sha256::digest(text)))
}

fn escaped(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;")
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn no_text_can_end_its_element() {
        let name = "</title></script><!--<script><img src=x>";
        let page = document("devices", "compare", name, &json!({ name: [name] }));
        let counts = ["</title", "</script", "<script", "<!--", "<img"];
        assert_eq!(counts.map(|tag| page.matches(tag).count()), [1, 2, 2, 0, 0]);
    }
}
