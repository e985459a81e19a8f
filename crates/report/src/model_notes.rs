//! What a model's header leaves in doubt, in words.

use std::collections::BTreeSet;

use tokenroof_analysis::model::{Inspection, Note, Omission};
use tokenroof_llama::kv_cache::CacheDoubt;
use tokenroof_llama::packing::UnknownPacking;

/// Those of the weights, then those of the KV cache.
pub(crate) fn of(inspection: &Inspection) -> [Vec<String>; 2] {
    let doubts = inspection.kv_cache.iter().flat_map(|cache| &cache.doubts);
    let of_cache = doubts.map(|&doubt| note(&Note::Cache(doubt))).collect();
    [
        inspection.summary.notes.iter().map(note).collect(),
        of_cache,
    ]
}

pub(crate) fn note(note: &Note) -> String {
    let text = match note {
        Note::UnknownReads(reason) => &reason.to_string(),
        Note::UnknownPacking(UnknownPacking::Method(method)) => &format!(
            "Weights packed by the method \"{method}\" may count as fewer parameters than they are."
        ),
        Note::UnknownPacking(UnknownPacking::Tensor(name)) => &format!(
            "Nothing tells how \"{name}\" is packed, so it and tensors like it may count as \
             fewer parameters than they hold."
        ),
        Note::UnknownTensors(totals) => &format!(
            "{} tensor(s) of unknown purpose, with {} bytes, count as read whole by every token.",
            totals.tensors, totals.size_bytes
        ),
        Note::RefusedCacheTypes => {
            "llama.cpp refuses a KV cache of these types for this model. It always takes f16."
        }
        Note::Diffusion => {
            "This is a diffusion model, which refines many tokens in each step and keeps no KV \
             cache. Bytes per token are what a step of one token reads, and do not limit its speed."
        }
        Note::UnknownCache => {
            "The KV cache is unknown: the metadata does not give the layers and heads. For \
             safetensors they come from a config.json beside the file."
        }
        Note::Cache(CacheDoubt::UnplacedWindow) => {
            "The model has a sliding window but does not say in which layers, so the KV cache is \
             given at its full size."
        }
        Note::Cache(CacheDoubt::SparseAttention) => {
            "The model has sparse or compressed attention of an unknown kind. The KV cache is \
             given as for plain attention, and may be far off."
        }
        Note::Cache(CacheDoubt::UnknownState) => {
            "The header does not give the size of the recurrent state, so no figure includes it."
        }
        Note::Cache(CacheDoubt::CrossAttention) => {
            "The KV cache leaves out cross attention, which grows with the encoder's input."
        }
    };
    text.to_owned()
}

pub fn omissions(omissions: &[Omission]) -> Vec<String> {
    omissions.iter().map(omission).collect()
}

fn omission(omission: &Omission) -> String {
    match omission {
        Omission::LatentAttention => "Latent attention is timed as ordinary attention.".into(),
        Omission::PromptWindow => {
            "The prompt's attention is timed without its sliding window.".into()
        }
        Omission::Weights(components) => {
            let labels = Vec::from_iter(components.iter().map(ToString::to_string));
            let kinds = BTreeSet::from_iter(labels.iter().filter_map(|it| it.split(' ').next()));
            let kinds = Vec::from_iter(kinds).join(", ");
            format!("These kinds of weights are left out, with their operators: {kinds}.")
        }
    }
}
