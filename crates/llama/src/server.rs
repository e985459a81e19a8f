//! What `llama-server` takes and gives over HTTP.

use serde::Deserialize;
use serde_json::{Value, json};

pub const HEALTH_PATH: &str = "/health";
pub const PROPERTIES_PATH: &str = "/props";
pub const SLOTS_PATH: &str = "/slots";
pub const METRICS_PATH: &str = "/metrics";
pub const TOKENIZE_PATH: &str = "/tokenize";
pub const COMPLETION_PATH: &str = "/completion";
pub const KEY_VARIABLE: &str = "LLAMA_API_KEY";
/// They would keep a client of ours from reaching a server that we start.
pub const ACCESS_VARIABLES: [&str; 4] = [
    "LLAMA_ARG_API_KEY_FILE",
    "LLAMA_ARG_API_PREFIX",
    "LLAMA_ARG_SSL_KEY_FILE",
    "LLAMA_ARG_SSL_CERT_FILE",
];

/// Builds give different parts of this. Its prompt and text, which some give too, are not read.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Slot {
    pub id: u64,
    pub is_busy: bool,
    pub task: Option<i64>,
    pub context: Option<u64>,
    pub prompt_tokens: Option<u64>,
    pub cached_tokens: Option<u64>,
    pub generated_tokens: Option<u64>,
}

/// `None` if the text is not a list of slots.
pub fn slots(answer: &str) -> Option<Vec<Slot>> {
    let slot = |slot: &Value| {
        // It became a list of one.
        let next = slot["next_token"].get(0).unwrap_or(&slot["next_token"]);
        Some(Slot {
            id: slot["id"].as_u64()?,
            is_busy: slot["is_processing"].as_bool()?,
            task: slot["id_task"].as_i64().filter(|&task| task >= 0),
            context: slot["n_ctx"].as_u64(),
            prompt_tokens: slot["n_prompt_tokens_processed"].as_u64(),
            cached_tokens: slot["n_prompt_tokens_cache"].as_u64(),
            generated_tokens: next["n_decoded"].as_u64(),
        })
    };
    serde_json::from_str::<Vec<Value>>(answer)
        .ok()?
        .iter()
        .map(slot)
        .collect()
}

/// From the answer of [`PROPERTIES_PATH`]. Asking for its slots would wake it.
pub fn is_sleeping(answer: &str) -> bool {
    serde_json::from_str::<Value>(answer).is_ok_and(|answer| answer["is_sleeping"] == true)
}

/// Totals count from the server's start.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Metrics {
    pub generated_tokens: f64,
    pub generating_seconds: Option<f64>,
    pub prompt_tokens: Option<f64>,
    pub prompt_seconds: Option<f64>,
    pub cached_tokens: Option<f64>,
    pub drafted_tokens: Option<f64>,
    pub accepted_tokens: Option<f64>,
    pub busy_slots: Option<f64>,
    pub queued_requests: Option<f64>,
}

/// `None` if the text is not llama.cpp's.
pub fn metrics(answer: &str) -> Option<Metrics> {
    let value = |wanted: &str| {
        answer.lines().find_map(|line| {
            let rest = line.strip_prefix("llamacpp:")?.strip_prefix(wanted)?;
            rest.strip_prefix(' ')?
                .trim()
                .parse()
                .ok()
                .filter(|it: &f64| it.is_finite())
        })
    };
    Some(Metrics {
        generated_tokens: value("tokens_predicted_total")?,
        generating_seconds: value("tokens_predicted_seconds_total"),
        prompt_tokens: value("prompt_tokens_total"),
        prompt_seconds: value("prompt_seconds_total"),
        cached_tokens: value("prompt_tokens_cached_total"),
        drafted_tokens: value("spec_decode_num_draft_tokens_total"),
        accepted_tokens: value("spec_decode_num_accepted_tokens_total"),
        busy_slots: value("requests_processing"),
        queued_requests: value("requests_deferred"),
    })
}

/// The server's own words in the body of an error.
pub fn complaint(answer: &str) -> Option<String> {
    let answer: Value = serde_json::from_str(answer).ok()?;
    answer["error"]["message"].as_str().map(str::to_owned)
}

pub fn tokenizing(text: &str) -> String {
    json!({ "content": text }).to_string()
}

/// Asks for exactly `tokens` tokens, the same ones each time, as a stream.
pub fn completing(prompt: &[u32], tokens: u64) -> String {
    let request = json!({
        "prompt": prompt, "n_predict": tokens, "ignore_eos": true, "seed": 1, "stream": true,
        "return_tokens": true,
    });
    request.to_string()
}

/// An answer of [`TOKENIZE_PATH`], or one event in the stream of [`COMPLETION_PATH`].
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Piece {
    pub tokens: Vec<u32>,
    pub stop: bool,
    pub timings: Timings,
}

#[derive(Clone, Copy, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Timings {
    pub prompt_n: f64,
    pub prompt_ms: f64,
    pub predicted_n: f64,
    pub predicted_ms: f64,
    pub draft_n: f64,
    pub draft_n_accepted: f64,
}

impl Piece {
    /// `None` for a line that holds none. The error is the server's complaint.
    pub fn parse(line: &str) -> Option<Result<Self, String>> {
        let text = line.strip_prefix("data: ").unwrap_or(line);
        complaint(text)
            .map(Err)
            .or_else(|| serde_json::from_str(text).ok().map(Ok))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn slots_read_in_the_old_form_and_the_new() {
        let answer = r#"[
            {"id": 0, "id_task": -1, "is_processing": false, "next_token": {"n_decoded": 0}},
            {"id": 1, "id_task": 7, "is_processing": true, "n_ctx": 512, "next_token": [{"n_decoded": 9}]}
        ]"#;
        let read = slots(answer).unwrap();
        assert_eq!((read[0].task, read[0].generated_tokens), (None, Some(0)));
        assert_eq!((read[1].is_busy, read[1].generated_tokens), (true, Some(9)));
        assert_eq!(slots(r#"[{"name": "another program's"}]"#), None);
    }

    #[test]
    fn a_metric_is_not_taken_for_one_that_begins_alike() {
        let answer = "# TYPE llamacpp:tokens_predicted_total counter\r\n\
            llamacpp:tokens_predicted_total_by_slot 1\r\nllamacpp:tokens_predicted_total 1.2e3\r\n";
        assert_eq!(metrics(answer).unwrap().generated_tokens, 1200.0);
        assert_eq!(metrics("<html>"), None);
    }
}
