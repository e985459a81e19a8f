//! A model's figures for people.

use std::collections::BTreeMap;

use tokenroof_analysis::model::{
    Attention, Ceiling, Group, Inspection, KvCache, Layer, Shape, Summary, Totals,
};
use tokenroof_model::{Format, Model};
use tokenroof_units::{percent, significant, size};

use super::words::{self, or_dash, parameters};
use crate::figures::{count, paragraph};
use crate::text::for_terminal;
use crate::{metadata, table};

const LABEL_WIDTH: usize = 17;

pub fn text(model: &Model, inspection: &Inspection) -> String {
    let summary = &inspection.summary;
    let fact =
        |(label, value): (&str, String)| format!("{label:LABEL_WIDTH$}{}\n", for_terminal(&value));
    let mut sections = vec![facts(model, inspection).into_iter().map(fact).collect()];
    let cache_notes = inspection.kv_cache.iter().flat_map(|cache| &cache.notes);
    let notes: String = summary
        .notes
        .iter()
        .chain(cache_notes)
        .map(|note| paragraph(note))
        .collect();
    sections.extend((!notes.is_empty()).then_some(notes));
    if summary.tensors > 0 {
        let named = |groups: &[Group]| {
            groups
                .iter()
                .map(|group| (group.name.clone(), group.totals))
                .collect()
        };
        sections.extend([
            groups("component", named(&summary.components), summary),
            groups("type", named(&summary.types), summary),
            groups("layer", runs_of_layers(&summary.layers), summary),
            largest(summary),
        ]);
    }
    sections.join("\n")
}

pub fn metadata_text(model: &Model) -> String {
    let row = |key: &tokenroof_model::Key| {
        // Each row is as wide as the widest.
        let name = format!("{:.200}", key.name);
        vec![
            name,
            metadata::type_name(key),
            metadata::brief(&key.value, 0),
        ]
    };
    let rows: Vec<_> = model.keys().iter().map(row).collect();
    table::render(&["key", "type", "value"].map(str::to_owned), &rows, 3)
}

fn facts(model: &Model, inspection: &Inspection) -> Vec<(&'static str, String)> {
    let summary = &inspection.summary;
    let mut facts = vec![("Source", source(model))];
    facts.extend(summary.name.clone().map(|name| ("Name", name)));
    let architecture = summary.architecture.as_deref().unwrap_or("not stated");
    facts.push(("Architecture", network(architecture, &summary.shape)));

    let active = summary.active_parameters.map(|active| {
        if active == summary.parameters {
            ", all active".to_owned()
        } else {
            format!(", {} active", parameters(active))
        }
    });
    facts.push((
        "Parameters",
        parameters(summary.parameters) + &active.unwrap_or_default(),
    ));
    let bits = summary
        .bits_per_weight
        .map(|bits| format!(", {bits:.2} bits per weight"));
    let tensors = count(summary.tensors as usize, "tensor");
    facts.push((
        "Weights",
        format!(
            "{} in {tensors}{}",
            size(summary.size_bytes),
            bits.unwrap_or_default()
        ),
    ));

    let cache = inspection.kv_cache.as_ref();
    if let Some(cache) = cache {
        facts.extend(kv_cache(cache, &summary.shape));
        let state = cache.recurrent_bytes.unwrap_or(0);
        let all = summary
            .size_bytes
            .saturating_add(cache.size_bytes)
            .saturating_add(state);
        let together = format!(
            "{} for weights and cache; compute buffers come on top",
            size(all)
        );
        facts.extend((summary.tensors > 0).then_some(("Memory", together)));
    }
    if let Some(bytes) = summary.bytes_per_token {
        let cached = cache
            .filter(|cache| cache.bytes_per_token > 0)
            .map(|cache| {
                format!(
                    ", and {} of KV cache once the context is full",
                    size(cache.bytes_per_token)
                )
            });
        facts.push((
            "Bytes per token",
            format!("{} of weights{}", size(bytes), cached.unwrap_or_default()),
        ));
    }
    facts.extend(inspection.ceiling.iter().flat_map(ceiling));
    facts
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

fn kv_cache(cache: &KvCache, shape: &Shape) -> Vec<(&'static str, String)> {
    let trained = match shape.trained_context {
        Some(trained) if trained == cache.context => {
            " (as trained; --context sets another)".to_owned()
        }
        Some(trained) if trained < cache.context => format!(" (trained for only {trained})"),
        _ => String::new(),
    };
    let (bytes, types, context) = (size(cache.size_bytes), cache.types, cache.context);
    let mut facts = vec![(
        "KV cache",
        format!("{bytes} as {types} at a context of {context}{trained}"),
    )];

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
                Attention::Shared => "sharing an earlier cache",
                Attention::Recurrent => "recurrent",
                Attention::None => "without attention",
            };
            format!("{layers} {kind}")
        });
        facts.push((
            "",
            format!("layers: {}", kinds.collect::<Vec<_>>().join(", ")),
        ));
    }
    if cache.recurrent_bytes != Some(0) {
        let state = cache
            .recurrent_bytes
            .map_or("of unknown size".to_owned(), size);
        facts.push(("Recurrent state", format!("{state}, at any context")));
    }
    facts
}

fn ceiling(ceiling: &Ceiling) -> [(&'static str, String); 2] {
    let full = ceiling.tokens_per_second_at_context;
    let full = full.map(|speed| format!(", and {} once the context is full", significant(speed)));
    let origin = if ceiling.bandwidth.measured {
        "measured on this machine; --bandwidth sets another"
    } else {
        "as given"
    };
    let rate = significant(ceiling.bandwidth.bytes_per_second / 1e9);
    [
        (
            "Ceiling",
            format!(
                "{} tokens/s{}",
                significant(ceiling.tokens_per_second),
                full.unwrap_or_default()
            ),
        ),
        ("", format!("if memory is read at {rate} GB/s ({origin})")),
    ]
}

/// Neighbours with the same figures share a row.
fn runs_of_layers(layers: &[Layer]) -> Vec<(String, Totals)> {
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
    layers.chunk_by(alike).map(row).collect()
}

fn groups(title: &str, groups: Vec<(String, Totals)>, summary: &Summary) -> String {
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
    let rows: Vec<_> = groups.into_iter().map(row).collect();
    table::render(&header.map(str::to_owned)[..columns], &rows, 1)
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
    let header = ["largest tensors", "type", "shape", "size"].map(str::to_owned);
    table::render(&header, &rows.collect::<Vec<_>>(), 3)
}
