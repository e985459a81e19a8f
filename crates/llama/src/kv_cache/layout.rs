//! Reads from a header what each layer keeps.

use tokenroof_model::{Block, Format, Model};

use super::sparse::{Compression, Indexer, is_sparse};
use super::state::States;
use super::weights::{self, Weights};
use super::widths::Heads;
use super::{Attention, CacheDoubt, CacheLayout, LayerLayout, Reach, Table, Widths};
use crate::architecture::Quirk;
use crate::ollama::needs_ollama;
use crate::passes::passes;
use crate::settings::{Name, PerLayer, Settings};
use crate::usage::{denoises, generates};
use crate::windows::windows;

pub(super) fn of(model: &Model) -> Option<CacheLayout> {
    if denoises(model) {
        return Some(CacheLayout::EMPTY);
    }
    if !model.tensors().is_empty() && !generates(model) {
        return None;
    }
    let settings = Settings::of(model);
    let passes = passes(&settings)?;
    let weights = weights::by_layer(model, &settings, passes.len() as u32);
    let reader = Reader::new(model, &settings, &weights);
    let mut layers = Vec::new();
    let mut knows_state = true;
    for ((layer, weights), passes) in (0..).zip(&weights).zip(passes) {
        let mut layout = reader.layer(layer, weights)?;
        if reader.states.is_in(layer, weights) {
            let values = reader.states.values(weights);
            knows_state &= values.is_some();
            layout.state_values = values.unwrap_or(0);
        }
        layers.push(LayerLayout { passes, ..layout });
    }
    let head = reader.heads.lengths(false);
    if let Some(last) = layers
        .last_mut()
        .filter(|_| settings.has(Quirk::RoutesByAttention))
    {
        last.tables.push(Table::new(head?, Reach::Context));
    }
    pad_values(&mut layers);

    let is_compressed = reader.compression.is_some();
    let indexer = Indexer::of(&settings, &weights).filter(|_| !is_compressed);
    if let Some(indexer) = &indexer {
        let is_hybrid = layers.iter().any(|it| it.attention == Attention::Recurrent);
        let idle = head.filter(|_| !is_hybrid && !reader.heads.is_latent);
        for (layer, layout) in layers.iter_mut().enumerate() {
            indexer.add_to(layout, layer, idle.map_or(0, |head| head.value));
        }
    }
    let crosses = |it: &Weights| it.any(|part| part.block() == Block::CrossAttention);
    let is_unexplained = indexer.is_none() && !is_compressed && weights.iter().any(is_sparse);
    let doubts = [
        (reader.windows.is_none(), CacheDoubt::UnplacedWindow),
        (is_unexplained, CacheDoubt::SparseAttention),
        (weights.iter().any(crosses), CacheDoubt::CrossAttention),
        (!knows_state, CacheDoubt::UnknownState),
    ];
    Some(CacheLayout {
        heads: reader.heads_in(&layers),
        layers,
        doubts: Vec::from_iter(doubts.into_iter().filter(|it| it.0).map(|it| it.1)),
        needs_one_type: reader.heads.is_latent || is_compressed,
        has_flash_attention: !settings.has(Quirk::NoFlashAttention),
        keeps_slots_apart: is_compressed,
    })
}

fn pad_values(layers: &mut [LayerLayout]) {
    let tables = layers.iter().flat_map(|layer| &layer.tables);
    let widest = tables.map(|table| table.cell.value).max().unwrap_or(0);
    for table in layers.iter_mut().flat_map(|layer| &mut layer.tables) {
        table.padded_value = widest;
    }
}

struct Reader<'a> {
    heads: Heads<'a>,
    states: States<'a>,
    compression: Option<Compression>,
    windows: Option<Vec<Option<u64>>>,
    masks_window: bool,
    first_shared: u64,
    /// For each layer, the one whose cache it reads.
    sources: PerLayer<'a>,
    any_makes_keys: bool,
}

impl<'a> Reader<'a> {
    fn new(model: &Model, settings: &'a Settings, weights: &[Weights]) -> Self {
        let is_gguf = matches!(model.files()[0].format, Format::Gguf { .. });
        let (trusts_keys, count) = (is_gguf && !needs_ollama(model), weights.len() as u32);
        let compression = Compression::of(settings, weights);
        let everywhere = || Some(vec![settings.window(); count as usize]);
        Self {
            heads: Heads::of(settings, trusts_keys),
            states: States::of(settings, count, trusts_keys),
            windows: compression
                .as_ref()
                .map_or_else(|| windows(settings), |_| everywhere()),
            compression,
            masks_window: settings.has(Quirk::MasksWindow),
            first_shared: settings.first_shared_layer().unwrap_or(u64::MAX),
            sources: settings.per_layer(Name("attention.kv_source_map", &[])),
            any_makes_keys: weights.iter().any(Weights::makes_keys),
        }
    }

    /// As yet without a recurrent state and an indexer.
    fn layer(&self, layer: u32, weights: &Weights) -> Option<LayerLayout> {
        let window = self.windows.as_ref().and_then(|all| all[layer as usize]);
        if let Some(compression) = &self.compression {
            return compression.layer(layer, self.heads.lengths(true)?.key, window?);
        }
        let attention = self.attention(layer, weights, window.is_some());
        let mut tables = Vec::new();
        if !matches!(attention, Attention::Recurrent | Attention::None) {
            let cell = self.heads.cell(layer, weights, window.is_some())?;
            let mut table = Table::new(cell, window.map_or(Reach::Context, Reach::Window));
            table.is_own = attention != Attention::Shared;
            if self.masks_window {
                table.reach = Reach::Context;
            }
            tables.push(table);
        }
        Some(LayerLayout {
            attention,
            tables,
            state_values: 0,
            passes: 1,
        })
    }

    fn attention(&self, layer: u32, weights: &Weights, is_windowed: bool) -> Attention {
        let borrows = self
            .sources
            .at(layer)
            .is_some_and(|it| it != u64::from(layer));
        let lacks_keys = self.any_makes_keys && !weights.is_empty() && !weights.makes_keys();
        if self.states.is_in(layer, weights) && !self.states.leaves_attention(weights) {
            Attention::Recurrent
        } else if borrows || u64::from(layer) >= self.first_shared {
            Attention::Shared
        } else if lacks_keys || self.heads.count(layer, is_windowed) == Some(0) {
            Attention::None
        } else if is_windowed {
            Attention::SlidingWindow
        } else if self.heads.is_latent {
            Attention::Latent
        } else {
            Attention::Full
        }
    }

    /// Where the header does not give a head's length, the whole cell stands for it.
    fn heads_in(&self, layers: &[LayerLayout]) -> Vec<Widths> {
        let head = |table: &Table| match self.heads.lengths(table.reach != Reach::Context) {
            Some(head) if table.cell.value > 0 && table.cell.key.is_multiple_of(head.key) => head,
            _ => table.cell,
        };
        let mains = layers.iter().filter_map(|layer| layer.tables.first());
        let mut heads = Vec::from_iter(mains.map(head));
        heads.dedup();
        heads
    }
}
