//! The KV cache and the recurrent state, sized as llama.cpp sizes them.

mod layout;
mod sparse;
mod state;
mod weights;
mod widths;

use serde::Serialize;
use tokenroof_model::Model;

use crate::flags::USUAL_MICRO_BATCH;
use crate::kv_type::KvTypes;

/// Where neither the user nor the model names one.
pub const USUAL_CONTEXT: u64 = 4096;
/// llama.cpp rounds each cache up to a multiple of this many tokens.
pub const CELL_STEP: u64 = 256;
/// A state is always `f32`.
const STATE_VALUE_BYTES: u64 = 4;

/// What a command line says of the cache.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct CacheSettings {
    /// Of all slots together.
    pub context: u64,
    pub types: KvTypes,
    pub micro_batch: u64,
    pub slots: u64,
    /// Whether the slots share one cache, in place of a part each.
    pub unified: bool,
    /// Whether layers with a window keep the whole context.
    pub swa_full: bool,
    pub flash_attention: bool,
}

impl CacheSettings {
    pub fn new(context: u64, types: KvTypes) -> Self {
        Self {
            context,
            types,
            micro_batch: USUAL_MICRO_BATCH,
            slots: 1,
            unified: false,
            swa_full: false,
            flash_attention: true,
        }
    }
}

#[derive(Clone, Debug, Serialize)]
pub struct KvCache {
    pub context: u64,
    pub slots: u64,
    #[serde(flatten)]
    pub types: KvTypes,
    pub size_bytes: u64,
    /// What a token reads of cache and state once its sequence's context is full.
    pub bytes_per_token: u64,
    /// The state of all slots, which comes on top and does not grow with the context.
    /// `None` if a layer has a state whose size is not known.
    pub recurrent_bytes: Option<u64>,
    pub layers: Vec<KvLayer>,
    #[serde(skip)]
    pub doubts: Vec<CacheDoubt>,
}

/// Why the size may be off.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CacheDoubt {
    UnplacedWindow,
    /// An indexer or a compressor of no known kind.
    SparseAttention,
    CrossAttention,
    UnknownState,
}

/// A layer that a token passes several times has the sum of its passes.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct KvLayer {
    pub layer_id: u32,
    pub attention: Attention,
    /// The tokens that the layer has room for, in all slots.
    pub cells: u64,
    pub size_bytes: u64,
    /// The recurrent or compressor state of all slots, or 0 if it is not known.
    pub state_bytes: u64,
    pub bytes_per_token: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Attention {
    Full,
    SlidingWindow,
    Latent,
    /// A window, and one cell for every few tokens before it.
    Compressed,
    /// Reads the cache of an earlier layer.
    Shared,
    Recurrent,
    None,
}

impl KvCache {
    /// The part of `bytes_per_token` that is read even while the context is empty.
    pub fn state_bytes_per_token(&self) -> u64 {
        let states = self.layers.iter().map(|layer| layer.state_bytes);
        states.fold(0, u64::saturating_add) / self.slots
    }
}

/// What each layer of a model keeps, whatever the settings.
#[derive(Clone, Debug)]
pub struct CacheLayout {
    layers: Vec<LayerLayout>,
    doubts: Vec<CacheDoubt>,
    /// Keys and values are one vector, so llama.cpp wants one type for both.
    needs_one_type: bool,
    has_flash_attention: bool,
    /// Each slot has its own cache even if it is asked to be unified.
    keeps_slots_apart: bool,
    /// The lengths of a head's key and value, for each kind of head.
    heads: Vec<Widths>,
}

#[derive(Clone, Debug)]
struct LayerLayout {
    attention: Attention,
    /// The main one comes first.
    tables: Vec<Table>,
    /// For one slot.
    state_values: u64,
    passes: u64,
}

/// The values in a key and in a value.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
struct Widths {
    key: u64,
    value: u64,
}

/// Cells of one width.
#[derive(Clone, Copy, Debug)]
struct Table {
    cell: Widths,
    /// Without flash attention, every layer's values take the room of the widest.
    padded_value: u64,
    reach: Reach,
    /// The most cells that one token reads.
    most_read: u64,
    /// Otherwise it belongs to an earlier layer.
    is_own: bool,
}

/// The tokens that a table has cells for.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Reach {
    Context,
    Window(u64),
    /// One cell for this many tokens.
    Compressed(u64),
}

/// How llama.cpp divides the context among the slots.
struct Streams {
    count: u64,
    cells: u64,
    /// The sequences that share one stream.
    sequences: u64,
    /// The longest sequence that was asked for.
    tokens: u64,
}

impl Widths {
    fn key_only(key: u64) -> Self {
        Self { key, value: 0 }
    }

    fn bytes(self, types: KvTypes) -> Option<u64> {
        let keys = types.key_type.bytes(self.key)?;
        keys.checked_add(types.value_type.bytes(self.value)?)
    }
}

impl Table {
    fn new(cell: Widths, reach: Reach) -> Self {
        Self {
            cell,
            padded_value: cell.value,
            reach,
            most_read: match reach {
                Reach::Window(window) => window,
                _ => u64::MAX,
            },
            is_own: true,
        }
    }

    fn cells(&self, streams: &Streams, settings: &CacheSettings) -> Option<u64> {
        let wanted = match self.reach {
            _ if !self.is_own => 0,
            Reach::Window(window) if !settings.swa_full => {
                let windows = window.saturating_mul(streams.sequences);
                let with_batch = windows.saturating_add(settings.micro_batch);
                with_batch.min(streams.cells)
            }
            Reach::Compressed(ratio) => streams.cells.div_ceil(ratio),
            _ => streams.cells,
        };
        let padded = wanted.checked_next_multiple_of(CELL_STEP)?;
        padded.checked_mul(streams.count)
    }

    fn cells_read(&self, streams: &Streams) -> u64 {
        self.most_read.min(match self.reach {
            Reach::Compressed(ratio) => streams.tokens / ratio,
            _ => streams.tokens,
        })
    }
}

impl CacheLayout {
    const EMPTY: Self = Self {
        layers: Vec::new(),
        doubts: Vec::new(),
        needs_one_type: false,
        has_flash_attention: true,
        keeps_slots_apart: false,
        heads: Vec::new(),
    };

    /// `None` if the model generates no text, or its header lacks the shape of its attention.
    pub fn of(model: &Model) -> Option<Self> {
        layout::of(model)
    }

    pub fn has_flash_attention(&self) -> bool {
        self.has_flash_attention
    }

    /// Whether llama.cpp accepts a cache of these types for the model.
    pub fn takes(&self, types: KvTypes) -> bool {
        let fits =
            |head: &Widths| types.key_type.holds(head.key) && types.value_type.holds(head.value);
        self.heads.iter().all(fits)
            && (!self.needs_one_type || types.key_type == types.value_type)
            && (self.has_flash_attention || !types.need_flash_attention())
    }

    /// `None` if there are no slots, or a size passes 64 bits.
    pub fn sized(&self, settings: &CacheSettings) -> Option<KvCache> {
        let streams = self.streams(settings)?;
        let size = |(layer_id, layer)| self.layer(layer_id, layer, &streams, settings);
        let layers: Vec<_> = (0..).zip(&self.layers).map(size).collect::<Option<_>>()?;
        let sum = |part: fn(&KvLayer) -> u64| layers.iter().map(part).try_fold(0, u64::checked_add);
        let knows_state = !self.doubts.contains(&CacheDoubt::UnknownState);
        Some(KvCache {
            context: settings.context,
            slots: settings.slots,
            types: settings.types,
            size_bytes: sum(|layer| layer.size_bytes)?,
            bytes_per_token: sum(|layer| layer.bytes_per_token)?,
            recurrent_bytes: knows_state.then_some(sum(|layer| layer.state_bytes)?),
            layers,
            doubts: self.doubts.clone(),
        })
    }

    fn streams(&self, settings: &CacheSettings) -> Option<Streams> {
        let slots = Some(settings.slots).filter(|&slots| slots > 0)?;
        let parts = if settings.unified { 1 } else { slots };
        let count = if self.keeps_slots_apart { slots } else { parts };
        let all_cells = settings.context.checked_next_multiple_of(CELL_STEP)?;
        Some(Streams {
            count,
            cells: (all_cells / parts).checked_next_multiple_of(CELL_STEP)?,
            sequences: slots / count,
            tokens: settings.context / parts,
        })
    }

    fn layer(
        &self,
        layer_id: u32,
        layer: &LayerLayout,
        streams: &Streams,
        settings: &CacheSettings,
    ) -> Option<KvLayer> {
        let is_padded = !(settings.flash_attention && self.has_flash_attention);
        let state = layer.state_values.checked_mul(STATE_VALUE_BYTES)?;
        let (mut size, mut read) = (0_u64, state);
        for table in &layer.tables {
            let mut stored = table.cell;
            if is_padded {
                stored.value = table.padded_value;
            }
            let cells = table.cells(streams, settings)?;
            size = size.checked_add(cells.checked_mul(stored.bytes(settings.types)?)?)?;
            let cell_bytes = table.cell.bytes(settings.types)?;
            read = read.checked_add(table.cells_read(streams).checked_mul(cell_bytes)?)?;
        }
        let main = layer.tables.first();
        Some(KvLayer {
            layer_id,
            attention: layer.attention,
            cells: main.map_or(Some(0), |table| table.cells(streams, settings))?,
            size_bytes: size.checked_mul(layer.passes)?,
            state_bytes: state
                .checked_mul(settings.slots)?
                .checked_mul(layer.passes)?,
            bytes_per_token: read.checked_mul(layer.passes)?,
        })
    }
}
