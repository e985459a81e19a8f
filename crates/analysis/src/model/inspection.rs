//! All that `inspect` finds out about a model.

use serde::Serialize;
use tokenroof_llama::kv_cache::{CacheLayout, CacheSettings, KvCache, USUAL_CONTEXT};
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

/// `settings` is given the context that the model was trained for. `bandwidth` is asked only if
/// the model has a ceiling.
pub fn inspect(
    model: &Model,
    settings: impl FnOnce(u64) -> CacheSettings,
    bandwidth: impl FnOnce() -> Option<Bandwidth>,
) -> Inspection {
    let mut summary = summarize(model);
    let settings = settings(summary.shape.trained_context.unwrap_or(USUAL_CONTEXT));
    let layout = CacheLayout::of(model);
    let kv_cache = layout.as_ref().and_then(|layout| layout.sized(&settings));
    if layout.is_some_and(|layout| !layout.takes(settings.types)) {
        summary.notes.push(Note::RefusedCacheTypes);
    }
    if kv_cache.is_none() && summary.bytes_per_token.is_some() {
        summary.notes.push(Note::UnknownCache);
    }
    let weights = summary.bytes_per_token.filter(|&bytes| bytes > 0);
    let weights = weights.filter(|_| !summary.notes.contains(&Note::Diffusion));
    let ceiling = weights.and_then(|weights| {
        let bandwidth = bandwidth()?;
        let speed = |more: u64| bandwidth.bytes_per_second / (weights as f64 + more as f64);
        let cache = kv_cache.as_ref();
        Some(Ceiling {
            bandwidth,
            tokens_per_second: speed(cache.map_or(0, KvCache::state_bytes_per_token)),
            tokens_per_second_at_context: cache.map(|cache| speed(cache.bytes_per_token)),
        })
    });
    Inspection {
        summary,
        kv_cache,
        ceiling,
        problems: check(model),
    }
}
