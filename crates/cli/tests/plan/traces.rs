//! Made-up traces as files, and the figures that commands print of them.

use serde_json::Value as Json;
use tokenroof_testkit::gguf::{Gguf, Value};
use tokenroof_testkit::models::mixture;
pub(crate) use tokenroof_testkit::varied::*;

use crate::support::Home;

/// A folder with these traces as `a`, `b` and so on.
pub(crate) fn home<const N: usize>(traces: [&Trace; N]) -> Home {
    let named = traces.into_iter().zip('a'..);
    named.fold(Home::new(), |home, (trace, name)| {
        home.file(&name.to_string(), trace.bytes())
    })
}

#[track_caller]
pub(crate) fn json(home: &Home, line: &str) -> Json {
    home.run(&format!("{line} --format json")).succeeds().json()
}

#[track_caller]
pub(crate) fn number(value: &Json) -> f64 {
    value
        .as_f64()
        .unwrap_or_else(|| panic!("{value} is no number"))
}

#[track_caller]
pub(crate) fn assert_near(value: &Json, expected: f64, share: f64) {
    let close = (number(value) - expected).abs() <= share * expected.abs();
    assert!(close, "{value} is not within {share} of {expected}");
}

/// Its heads are long enough for a quantised cache.
pub(crate) fn mixture_with_long_heads() -> Gguf {
    let mut model = mixture();
    model
        .keys
        .retain(|(name, _)| !name.ends_with("head_count_kv"));
    model
        .key("llama.attention.head_count_kv", Value::u32(1))
        .key("llama.attention.key_length", Value::u32(32))
        .key("llama.attention.value_length", Value::u32(32))
}
