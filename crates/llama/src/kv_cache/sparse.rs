//! What sparse and compressed attention keep beside a layer's own keys and values.

use tokenroof_model::{Block, Purpose};

use super::weights::Weights;
use super::{Attention, LayerLayout, Reach, Table, Widths};
use crate::architecture::Quirk;
use crate::settings::{CONTEXT, Name, Settings};

const INDEX_LENGTH: Name = Name(
    "attention.indexer.key_length",
    &[
        "index_head_dim",
        "indexer_head_dim",
        "dsa_config.index_head_dim",
        "sparse_attention_config.sparse_index_dim",
    ],
);
const INDEXED_LAYERS: Name = Name(
    "attention.indexer.types",
    &[
        "indexer_types",
        "sparse_attention_config.sparse_attention_freq",
    ],
);
const PICKS: Name = Name(
    "attention.indexer.top_k",
    &[
        "index_topk",
        "indexer_budget",
        "dsa_config.index_topk",
        "sparse_attention_config.sparse_topk_blocks",
    ],
);
const PICKED_BLOCK: Name = Name(
    "attention.indexer.block_size",
    &["sparse_attention_config.sparse_block_size"],
);
const RATIOS: Name = Name("attention.compress_ratios", &["compress_ratios"]);
const SOURCES: Name = Name("attention.kv_source_layers", &["kv_source_layer_ids"]);
/// Layers of this ratio have an indexer, and each of their cells covers two such runs of tokens.
const OVERLAPPING_RATIO: u64 = 4;

pub(super) fn is_sparse(weights: &Weights) -> bool {
    weights.has(Block::Attention, Purpose::Sparsity)
}

/// Picks the cells that a token attends to, by a small key for each token.
pub(super) struct Indexer {
    /// The values that it stores for a token.
    width: u64,
    picks: u64,
    /// For each layer, whether it has one. A later layer without one reuses the picks.
    layers: Vec<bool>,
}

impl Indexer {
    pub(super) fn of(settings: &Settings, weights: &[Weights]) -> Option<Self> {
        let mut tensors = weights
            .iter()
            .flat_map(|it| it.playing(Block::Attention, Purpose::Sparsity));
        let norm = tensors.find(|(tensor, _)| tensor.name.ends_with("k_norm.weight"));
        let length = settings.positive(INDEX_LENGTH).or(norm.map(|it| it.1))?;
        // A pooled key lies beside the plain one, and in GLM a gate too.
        let pool = settings.positive(Name("attention.indexer.kpool", &["index_kpool"]));
        let ratio = settings.positive(Name(RATIOS.0, &["indexer_compress_ratio"]));
        let vectors = match (ratio, pool) {
            (Some(_), _) => 2,
            (None, Some(_)) => 3,
            (None, None) => 1,
        };
        let picks = settings.positive(PICKS).unwrap_or(u64::MAX);
        Some(Self {
            width: length.checked_mul(vectors)?,
            picks: picks.saturating_mul(settings.positive(PICKED_BLOCK).unwrap_or(1)),
            layers: indexed_layers(settings, weights),
        })
    }

    /// `value` is the width of the values that llama.cpp allocates beside the keys, and never uses.
    pub(super) fn add_to(&self, layout: &mut LayerLayout, layer: usize, value: u64) {
        let Some(main) = layout.tables.first_mut() else {
            return;
        };
        if main.reach == Reach::Context && self.layers[..=layer].contains(&true) {
            main.most_read = self.picks;
            if self.layers[layer] {
                let keys = Table::new(Widths::key_only(self.width), Reach::Context);
                let mut values = Table::new(Widths { key: 0, value }, Reach::Context);
                values.most_read = 0;
                layout.tables.extend([keys, values]);
            }
        }
    }
}

fn indexed_layers(settings: &Settings, weights: &[Weights]) -> Vec<bool> {
    let listed = settings.per_layer(INDEXED_LAYERS);
    let is_listed = |layer| listed.flag(layer) == Some(true);
    let layers = 0..weights.len() as u32;
    let shares = |quirk: &Quirk| match quirk {
        Quirk::SharesIndexersFromContext(least) => settings.number(CONTEXT) >= Some(*least),
        _ => false,
    };
    if layers.clone().any(is_listed) {
        layers.map(is_listed).collect()
    } else if settings.quirks.iter().any(shares) {
        layers.map(|layer| layer < 2 || layer % 4 == 2).collect()
    } else {
        Vec::from_iter(weights.iter().map(|it| it.is_empty() || is_sparse(it)))
    }
}

/// DeepSeek V4: every layer has a window of single vectors, and most a summary of what came before.
pub(super) struct Compression {
    /// For each layer, the tokens in one cell of its summary. 0 is none.
    ratios: Vec<u64>,
    /// The layers that keep a summary for those after them, if not every layer keeps its own.
    sources: Option<Vec<u64>>,
    index_length: u64,
    picks: u64,
}

impl Compression {
    pub(super) fn of(settings: &Settings, weights: &[Weights]) -> Option<Self> {
        settings.window()?;
        let seen = || weights.iter().map(seen_ratio).collect();
        let ratios = settings.numbers(RATIOS).unwrap_or_else(seen);
        ratios.iter().find(|&&ratio| ratio > 0)?;
        Some(Self {
            ratios,
            sources: settings.numbers(SOURCES),
            index_length: settings.number(INDEX_LENGTH).unwrap_or(0),
            picks: settings.positive(PICKS).unwrap_or(u64::MAX),
        })
    }

    pub(super) fn layer(&self, layer: u32, length: u64, window: u64) -> Option<LayerLayout> {
        let recent = Table::new(Widths::key_only(length), Reach::Window(window));
        let mut layout = LayerLayout {
            attention: Attention::SlidingWindow,
            tables: vec![recent],
            state_values: 0,
            passes: 1,
        };
        let Some(&ratio @ 1..) = self.ratios.get(layer as usize) else {
            return Some(layout);
        };
        let sources = self.sources.as_ref();
        let is_own = sources.is_none_or(|all| all.contains(&layer.into()));
        let overlaps = sources.is_none() && ratio == OVERLAPPING_RATIO;
        let table = |length, most_read| Table {
            most_read,
            is_own,
            ..Table::new(Widths::key_only(length), Reach::Compressed(ratio))
        };
        if overlaps || sources.is_some() {
            let index = table(self.index_length, u64::MAX);
            layout.tables.extend([table(length, self.picks), index]);
        } else {
            layout.tables.push(table(length, u64::MAX));
        }
        // A vector and a score for each token that is not yet in a cell.
        let pending = match overlaps {
            true => length.checked_add(self.index_length)?.checked_mul(4)?,
            false => length,
        };
        layout.state_values = pending
            .checked_mul(ratio)?
            .checked_mul(2 * u64::from(is_own))?;
        layout.attention = Attention::Compressed;
        Some(layout)
    }
}

/// A compressor has a bias for each place in a run of tokens.
fn seen_ratio(weights: &Weights) -> u64 {
    let ends = [
        "compressor.ape",
        "compressor.position_bias",
        "attn_compressor_ape.weight",
    ];
    let mut tensors = weights.tensors();
    let bias = tensors.find(|tensor| ends.iter().any(|end| tensor.name.ends_with(end)));
    bias.and_then(|it| it.dims.get(1).copied()).unwrap_or(0)
}
