//! The KV cache and the state of each layer, from a model's header or from a trace.

use std::collections::BTreeMap;

use tokenroof_llama::kv_cache::{Attention, KvCache};

#[derive(Clone, Debug, Default)]
pub(super) struct Cache {
    pub(super) layers: BTreeMap<u32, LayerCache>,
    /// One checkpoint of every slot.
    pub(super) checkpoint_bytes: u64,
}

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct LayerCache {
    pub(super) bytes: u64,
    /// The keys and values that a token reads in a full context. A trace's times hold that already.
    pub(super) attended_bytes: f64,
    /// Of one sequence.
    pub(super) state_bytes: f64,
}

impl Cache {
    /// A trace gives only the sum, and the layers that have a part.
    pub(super) fn even(bytes: u64, layers: impl ExactSizeIterator<Item = u32>) -> Self {
        let each = LayerCache {
            bytes: bytes / layers.len().max(1) as u64,
            ..LayerCache::default()
        };
        Self {
            layers: layers.map(|layer| (layer, each)).collect(),
            checkpoint_bytes: 0,
        }
    }

    pub(super) fn of(sized: &KvCache, slots: u64) -> Self {
        let mut cache = Self::default();
        for layer in &sized.layers {
            let attended = layer.bytes_per_token - layer.state_bytes / slots;
            let window = match layer.attention {
                Attention::SlidingWindow => attended.saturating_mul(slots),
                _ => 0,
            };
            let saved = window.saturating_add(layer.state_bytes);
            cache.checkpoint_bytes = cache.checkpoint_bytes.saturating_add(saved);
            let own = LayerCache {
                bytes: layer.size_bytes.saturating_add(layer.state_bytes),
                attended_bytes: attended as f64,
                state_bytes: layer.state_bytes as f64 / slots as f64,
            };
            cache.layers.insert(layer.layer_id, own);
        }
        cache
    }

    pub(super) fn bytes(&self) -> u64 {
        let sizes = self.layers.values().map(|layer| layer.bytes);
        sizes.fold(0, u64::saturating_add)
    }
}
