//! The settings that size llama.cpp's KV cache and compute buffers.

use std::collections::BTreeMap;

use tokenroof_llama::command::{CommandLine, Setting};
use tokenroof_llama::flags::{Knob, USUAL_MICRO_BATCH};
use tokenroof_llama::kv_cache::kv_cache;
use tokenroof_llama::kv_type::KvTypes;
use tokenroof_model::Model;

const SHORTEST_USEFUL_CONTEXT: u64 = 512;

/// The settings that size the buffers.
#[derive(Clone, Debug, Default)]
pub(super) struct Session {
    /// 0 if not known.
    pub(super) context: u64,
    /// Whether the user asked for this context, so that the advice must say it.
    pub(super) context_given: bool,
    pub(super) kv_types: KvTypes,
    /// By layer.
    pub(super) kv_bytes: BTreeMap<u32, u64>,
    pub(super) micro_batch: u64,
    pub(super) experts_used: u64,
    pub(super) heads: u64,
    /// Without it, every head's scores are stored.
    pub(super) flash_attention: bool,
    /// `kv_bytes` for shorter contexts, the longest first. Empty without the model's header.
    pub(super) shorter_caches: Vec<(u64, BTreeMap<u32, u64>)>,
}

impl Session {
    pub(super) fn new(context: u64, experts_used: u64) -> Self {
        Self {
            context,
            micro_batch: USUAL_MICRO_BATCH,
            experts_used,
            flash_attention: true,
            ..Self::default()
        }
    }

    /// Follows what `command` says of batches and of flash attention.
    pub(super) fn follow(&mut self, command: &CommandLine) {
        self.micro_batch = command.micro_batch().min(command.batch());
        if command.lacks_flash_attention() || command.mentions(Knob::FlashAttention) {
            self.flash_attention = !command.lacks_flash_attention();
        }
    }

    pub(super) fn size_shorter_caches(&mut self, model: &Model) {
        let contexts = (SHORTEST_USEFUL_CONTEXT.ilog2()..u32::BITS).map(|power| 1_u64 << power);
        let contexts = contexts.rev().filter(|&context| context < self.context);
        let caches = contexts.filter_map(|context| kv_cache(model, context, self.kv_types));
        self.shorter_caches = Vec::from_iter(caches.map(|it| (it.context, it.bytes_by_layer())));
    }

    /// What `command` needs, beside `settings`, to have this KV cache.
    pub(super) fn add_settings(&self, command: &CommandLine, settings: &mut Vec<Setting>) {
        let said = settings.iter().any(|setting| setting.knob == Knob::Context)
            || command.context() == Some(self.context);
        if self.context_given && !said {
            settings.extend(command.setting(Knob::Context, self.context));
        }
        settings.extend(command.kv_type_settings(self.kv_types));
    }
}

pub(super) fn total<K>(bytes: &BTreeMap<K, u64>) -> u64 {
    bytes.values().copied().fold(0, u64::saturating_add)
}
