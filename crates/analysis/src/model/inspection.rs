//! All that `inspect` finds out about a model.

use serde::Serialize;
use tokenroof_llama::kv_cache::{KvCache, USUAL_CONTEXT, kv_cache};
use tokenroof_llama::kv_type::KvTypes;
use tokenroof_model::Model;

use super::{Note, Problem, Summary, check, summarize};

#[derive(Clone, Debug, Serialize)]
pub struct Inspection {
    #[serde(flatten)]
    pub summary: Summary,
    pub kv_cache: Option<KvCache>,
    pub ceiling: Option<Ceiling>,
    #[serde(skip)]
    pub problems: Vec<Problem>,
}

/// How fast memory can be read.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Bandwidth {
    pub bytes_per_second: f64,
    /// On this machine, rather than given by the user.
    pub measured: bool,
}

/// The speed of one sequence if reading memory were all that took time.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Ceiling {
    pub bandwidth: Bandwidth,
    /// With an empty context.
    pub tokens_per_second: f64,
    pub tokens_per_second_at_context: Option<f64>,
}

/// `context` defaults to the one that the model was trained for. `bandwidth` is asked only if
/// the model has a ceiling.
pub fn inspect(
    model: &Model,
    context: Option<u64>,
    types: KvTypes,
    bandwidth: impl FnOnce() -> Option<Bandwidth>,
) -> Inspection {
    let mut summary = summarize(model);
    let context = context.or(summary.shape.trained_context);
    let kv_cache = kv_cache(model, context.unwrap_or(USUAL_CONTEXT), types);
    if kv_cache.is_none() && summary.bytes_per_token.is_some() {
        summary.notes.push(Note::UnknownCache);
    }
    let weights = summary.bytes_per_token.filter(|&bytes| bytes > 0);
    let ceiling = weights.and_then(|weights| {
        let bandwidth = bandwidth()?;
        let speed = |more: f64| bandwidth.bytes_per_second / (weights as f64 + more);
        let cached = |cache: &KvCache| {
            cache.bytes_per_token as f64 + cache.recurrent_bytes.unwrap_or(0) as f64
        };
        Some(Ceiling {
            bandwidth,
            tokens_per_second: speed(0.0),
            tokens_per_second_at_context: kv_cache.as_ref().map(cached).map(speed),
        })
    });
    Inspection {
        summary,
        kv_cache,
        ceiling,
        problems: check(model),
    }
}
