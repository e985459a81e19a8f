//! A model's figures for people.

use std::collections::BTreeMap;

use tokenroof_analysis::model::{Ceiling, Group, Inspection, Layer, Summary, Totals};
use tokenroof_llama::kv_cache::{Attention, KvCache};
use tokenroof_llama::settings::Shape;
use tokenroof_model::{Format, Model};
use tokenroof_units::{percent, significant, size};

use super::words::{self, or_dash, parameters};
use crate::figures::{count, paragraph};
use crate::text::for_terminal;
use crate::{metadata, model_notes, table};

const LABEL_WIDTH: usize = 17;

#[derive(Default)]
struct Facts(Vec<(&'static str, String)>);

impl Facts {
    fn add(&mut self, label: &'static str, value: &str) {
        self.0.push((label, value.to_owned()));
    }
}

pub fn text(model: &Model, inspection: &Inspection) -> String {
    let summary = &inspection.summary;
    let lines = facts(model, inspection).into_iter();
    let lines =
        lines.map(|(label, value)| format!("{label:LABEL_WIDTH$}{}\n", for_terminal(&value)));
    let mut sections = vec![String::from_iter(lines)];
    let notes = model_notes::of(inspection).concat();
    sections.extend((!notes.is_empty()).then(|| notes.iter().map(|it| paragraph(it)).collect()));
    if summary.tensors > 0 {
        let named = |group: &Group| (group.name.clone(), group.totals);
        sections.extend([
            groups("component", summary.components.iter().map(named), summary),
            groups("type", summary.types.iter().map(named), summary),
            groups("layer", runs_of_layers(&summary.layers), summary),
            largest(summary),
        ]);
    }
    sections.join("\n")
}

pub fn metadata_text(model: &Model) -> String {
    let rows = model.keys().iter().map(|key| {
        // Each row is as wide as the widest.
        let (name, value) = (format!("{:.200}", key.name), metadata::brief(&key.value, 0));
        vec![name, metadata::type_name(key), value]
    });
    table::render(&["key", "type", "value"], &Vec::from_iter(rows), 3)
}

/// Labels and their values. One without a label continues the one before.
pub(crate) fn facts(model: &Model, inspection: &Inspection) -> Vec<(&'static str, String)> {
    let (summary, mut facts) = (&inspection.summary, Facts::default());
    facts.add("Source", &source(model));
    if let Some(name) = &summary.name {
        facts.add("Name", name);
    }
    let architecture = summary.architecture.as_deref().unwrap_or("not stated");
    facts.add("Architecture", &network(architecture, &summary.shape));
    let active = match summary.active_parameters {
        Some(active) if active == summary.parameters => ", all active",
        Some(active) => &format!(", {} active", parameters(active)),
        None => "",
    };
    facts.add("Parameters", &(parameters(summary.parameters) + active));
    let tensors = count(summary.tensors as usize, "tensor");
    let mut weights = format!("{} in {tensors}", size(summary.size_bytes));
    if let Some(bits) = summary.bits_per_weight {
        weights += &format!(", {bits:.2} bits per weight");
    }
    facts.add("Weights", &weights);

    let cache = inspection.kv_cache.as_ref();
    if let Some(cache) = cache {
        kv_cache(cache, &summary.shape, &mut facts);
        let parts = [cache.size_bytes, cache.recurrent_bytes.unwrap_or(0)];
        let all = size(
            parts
                .into_iter()
                .fold(summary.size_bytes, u64::saturating_add),
        );
        if summary.tensors > 0 {
            let memory = format!("{all} for weights and cache; compute buffers come on top");
            facts.add("Memory", &memory);
        }
    }
    if let Some(bytes) = summary.bytes_per_token {
        let mut read = format!("{} of weights", size(bytes));
        let state = cache.map_or(0, KvCache::state_bytes_per_token);
        if state > 0 {
            read += &format!(", {} of state", size(state));
        }
        if let Some(cache) = cache.filter(|cache| cache.bytes_per_token > state) {
            let cached = size(cache.bytes_per_token - state);
            read += &format!(", and {cached} of KV cache once the context is full");
        }
        facts.add("Bytes per token", &read);
    }
    if let Some(limit) = &inspection.ceiling {
        ceiling(limit, &mut facts);
    }
    facts.0
}

fn source(model: &Model) -> String {
    let first = &model.files()[0];
    let format = match first.format {
        Format::Gguf { version, .. } => format!("GGUF version {version}"),
        _ => "safetensors".to_owned(),
    };
    match model.files().len() {
        1 => format!("{} ({format})", first.location),
        files => format!("{} ({format}, {files} shards)", first.location),
    }
}

fn network(architecture: &str, shape: &Shape) -> String {
    let heads = shape.heads.map(|heads| match shape.kv_heads {
        Some(kv_heads) if kv_heads != heads => format!("{heads} heads ({kv_heads} KV)"),
        _ => count(heads as usize, "head"),
    });
    let experts = shape.experts.map(|experts| match shape.experts_used {
        Some(used) => format!("{used} of {experts} experts a token"),
        None => count(experts as usize, "expert"),
    });
    let parts = [
        Some(architecture.to_owned()),
        shape.layers.map(|layers| count(layers as usize, "layer")),
        shape.width.map(|width| format!("width {width}")),
        heads,
        experts,
    ];
    parts.into_iter().flatten().collect::<Vec<_>>().join(", ")
}

fn kv_cache(cache: &KvCache, shape: &Shape, facts: &mut Facts) {
    let trained = match shape.trained_context {
        Some(trained) if trained == cache.context => " (as trained; --context sets another)",
        Some(trained) if trained < cache.context / cache.slots => {
            &format!(" (trained for only {trained})")
        }
        _ => "",
    };
    let (bytes, types, context) = (size(cache.size_bytes), cache.types, cache.context);
    let slots = match cache.slots {
        1 => "",
        slots => &format!(" in {slots} slots"),
    };
    let sized = format!("{bytes} as {types} at a context of {context}{slots}{trained}");
    facts.add("KV cache", &sized);

    let mut kinds = BTreeMap::<_, usize>::new();
    for layer in &cache.layers {
        *kinds.entry(layer.attention).or_default() += 1;
    }
    if kinds.keys().any(|&kind| kind != Attention::Full) {
        let kinds = kinds.into_iter().map(|(kind, layers)| {
            let kind = match kind {
                Attention::Full => "full",
                Attention::SlidingWindow => "sliding-window",
                Attention::Latent => "latent",
                Attention::Compressed => "compressed",
                Attention::Shared => "sharing an earlier cache",
                Attention::Recurrent => "recurrent",
                Attention::None => "without attention",
            };
            format!("{layers} {kind}")
        });
        facts.add("", &format!("layers: {}", Vec::from_iter(kinds).join(", ")));
    }
    if cache.recurrent_bytes != Some(0) {
        let state = cache.recurrent_bytes.map_or("of unknown size".into(), size);
        facts.add("Recurrent state", &format!("{state}, at any context"));
    }
}

fn ceiling(ceiling: &Ceiling, facts: &mut Facts) {
    let mut speeds = format!("{} tokens/s", significant(ceiling.tokens_per_second));
    if let Some(speed) = ceiling.tokens_per_second_at_context {
        speeds += &format!(", and {} once the context is full", significant(speed));
    }
    facts.add("Ceiling", &speeds);
    let origin = match ceiling.bandwidth.measured {
        true => "measured on this machine; --bandwidth sets another",
        false => "as given",
    };
    let rate = significant(ceiling.bandwidth.bytes_per_second / 1e9);
    facts.add("", &format!("if memory is read at {rate} GB/s ({origin})"));
}

/// Neighbours with the same figures share a row.
fn runs_of_layers(layers: &[Layer]) -> impl Iterator<Item = (String, Totals)> {
    let alike = |a: &Layer, b: &Layer| {
        a.layer_id >= 0 && (a.tower, a.layer_id + 1, a.totals) == (b.tower, b.layer_id, b.totals)
    };
    let row = |run: &[Layer]| {
        let name = match (run[0].layer_id, run[run.len() - 1].layer_id) {
            (-1, _) => "outside".to_owned(),
            (first, last) if first == last => first.to_string(),
            (first, last) => format!("{first}-{last}, each"),
        };
        let tower = run[0].tower.map(|tower| format!("{tower} "));
        (tower.unwrap_or_default() + &name, run[0].totals)
    };
    layers.chunk_by(alike).map(row)
}

fn groups(
    title: &str,
    groups: impl Iterator<Item = (String, Totals)>,
    summary: &Summary,
) -> String {
    let header = [
        title,
        "tensors",
        "parameters",
        "size",
        "share",
        "bits",
        "per token",
    ];
    let columns = header.len() - usize::from(summary.bytes_per_token.is_none());
    let row = |(name, totals): (String, Totals)| {
        let cells = [
            name,
            totals.tensors.to_string(),
            parameters(totals.parameters),
            size(totals.size_bytes),
            percent(totals.size_bytes as f64 / summary.size_bytes.max(1) as f64),
            or_dash(totals.bits_per_weight().map(|bits| format!("{bits:.2}"))),
            or_dash(totals.bytes_per_token.map(size)),
        ];
        cells[..columns].to_vec()
    };
    table::render(&header[..columns], &Vec::from_iter(groups.map(row)), 1)
}

fn largest(summary: &Summary) -> String {
    let rows = summary.largest_tensors.iter().map(|tensor| {
        vec![
            tensor.tensor_name.clone(),
            tensor.data_type.clone(),
            words::shape(&tensor.dims),
            size(tensor.size_bytes),
        ]
    });
    let header = ["largest tensors", "type", "shape", "size"];
    table::render(&header, &rows.collect::<Vec<_>>(), 3)
}
