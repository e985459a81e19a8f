//! What a model's header tells of its parameters, its reads and its cache.

mod kv_cache;
mod ollama;
mod packing;
mod slots;
mod sparse;
mod states;
mod usage;
mod widths;

use tokenroof_llama::kv_cache::{CacheLayout, CacheSettings, KvCache};
use tokenroof_llama::kv_type::KvTypes;
use tokenroof_model::Model;
use tokenroof_testkit::checkpoint::described;
use tokenroof_testkit::models::{read, with_tensors};

/// With a table of tokens, so that it generates.
fn gguf(architecture: &str, settings: &str, tensors: &str) -> Model {
    let tensors = format!("token_embd.weight 8x2; {tensors}");
    read(&with_tensors(architecture, settings, &tensors).bytes())
}

/// `config` lacks its outer braces.
fn safetensors(config: &str, tensors: &str) -> Model {
    described(
        &format!("{{{config}}}"),
        &format!("embed.weight 2x8; {tensors}"),
    )
}

fn usual(context: u64) -> CacheSettings {
    CacheSettings::new(context, KvTypes::default())
}

fn sized(model: &Model, settings: CacheSettings) -> KvCache {
    CacheLayout::of(model).unwrap().sized(&settings).unwrap()
}

/// The `f16` values that each layer stores for a token of a long context, if it stores all tokens.
fn values_a_token(model: &Model) -> Vec<u64> {
    let settings = CacheSettings {
        swa_full: true,
        ..usual(4096)
    };
    let layers = sized(model, settings).layers.into_iter();
    layers.map(|layer| layer.size_bytes / 4096 / 2).collect()
}
