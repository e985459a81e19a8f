//! The memory that llama.cpp takes beside the weights: its KV cache and compute buffers.

use std::collections::BTreeMap;

use tokenroof_model::Model;
use tokenroof_trace::TensorRow;

use super::command::{CommandLine, Knob, Setting};
use super::subject::Subject;
use super::{Caveat, Error};
use crate::model::{KvCache, KvTypes, kv_cache};

pub(super) const USUAL_MICRO_BATCH: u64 = 512;
const SHORTEST_USEFUL_CONTEXT: u64 = 512;
const F32_BYTES: f64 = 4.0;
/// The vectors of the model's width that are alive at once beside a layer's largest results.
const LIVE_VECTORS: f64 = 4.0;

/// The settings that size the buffers.
#[derive(Clone, Debug)]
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
            context_given: false,
            kv_types: KvTypes::default(),
            kv_bytes: BTreeMap::new(),
            micro_batch: USUAL_MICRO_BATCH,
            experts_used,
            heads: 0,
            flash_attention: true,
            shorter_caches: Vec::new(),
        }
    }

    pub(super) fn read_batch_size(&mut self, command: &CommandLine) {
        let micro_batch = command
            .number(Knob::MicroBatch)
            .unwrap_or(USUAL_MICRO_BATCH);
        self.micro_batch = micro_batch.min(command.number(Knob::Batch).unwrap_or(2048));
    }

    /// Follows what `command` says of flash attention.
    pub(super) fn read_attention(&mut self, command: &CommandLine) {
        if command.lacks_flash_attention() || command.mentions(Knob::FlashAttention) {
            self.flash_attention = !command.lacks_flash_attention();
        }
    }

    /// llama.cpp refuses a quantised V cache without it.
    pub(super) fn needs_flash_attention(&self) -> bool {
        let name = self.kv_types.value_type.to_string().to_lowercase();
        !matches!(&*name, "f32" | "f16" | "bf16")
    }

    pub(super) fn size_shorter_caches(&mut self, model: &Model) {
        let contexts = (SHORTEST_USEFUL_CONTEXT.ilog2()..u32::BITS).map(|power| 1_u64 << power);
        let contexts = contexts.rev().filter(|&context| context < self.context);
        let sized = |context| {
            let cache = kv_cache(model, context, self.kv_types)?;
            Some((context, Self::kv_bytes_of(&cache)))
        };
        self.shorter_caches = contexts.filter_map(sized).collect();
    }

    pub(super) fn kv_bytes_of(cache: &KvCache) -> BTreeMap<u32, u64> {
        let stateful = cache.layers.iter().filter(|layer| layer.size_bytes == 0);
        let state = cache.recurrent_bytes.unwrap_or(0) / stateful.count().max(1) as u64;
        let bytes = |bytes| if bytes == 0 { state } else { bytes };
        let layers = cache.layers.iter();
        (layers.map(|layer| (layer.layer_id, bytes(layer.size_bytes)))).collect()
    }

    /// What `command` needs, beside `settings`, to have this KV cache.
    pub(super) fn changed_settings(
        &self,
        command: &CommandLine,
        settings: &[Setting],
    ) -> Vec<Setting> {
        let mut changed = Vec::new();
        let said = settings.iter().any(|setting| setting.knob == Knob::Context)
            || command.number(Knob::Context) == Some(self.context);
        if self.context_given && !said {
            changed.extend(command.setting(Knob::Context, self.context));
        }
        let types = [self.kv_types.key_type, self.kv_types.value_type].map(|it| it.to_string());
        for (knob, name) in [Knob::KeyType, Knob::ValueType].into_iter().zip(types) {
            if command.value(knob).unwrap_or("f16") != name {
                changed.extend(command.setting(knob, name));
            }
        }
        if self.needs_flash_attention() && command.lacks_flash_attention() {
            changed.extend(command.flash_attention(true));
        }
        changed
    }

    pub(super) fn total_kv_bytes(&self) -> u64 {
        (self.kv_bytes.values()).fold(0, |sum, &bytes| sum.saturating_add(bytes))
    }
}

impl Subject {
    /// Sizes a traced KV cache anew. The model's header, if it is at hand, tells which layers have
    /// a window. `command` sets the cache where `context` and `types` do not.
    pub fn resize_cache(
        &mut self,
        model: Option<&Model>,
        command: &CommandLine,
        context: Option<u64>,
        types: Option<KvTypes>,
    ) -> Result<(), Error> {
        let (context, types) = (context.or(command.context()), types.or(command.kv_types()));
        let model = model.filter(|model| self.is_of(model));
        let session = &mut self.session;
        let traced_bytes = session.total_kv_bytes();
        let new_context = context.unwrap_or(session.context);
        let new_types = types.unwrap_or(session.kv_types);
        let unchanged = new_context == session.context && new_types == session.kv_types;
        let cache = model.and_then(|model| kv_cache(model, new_context, new_types));
        let lacking = model.map_or(Error::NeedsModel, |_| Error::UnknownCache);
        let mut scale = 1.0;
        match cache.filter(|_| new_context > 0) {
            Some(cache) => {
                session.kv_bytes = Session::kv_bytes_of(&cache);
                if unchanged && traced_bytes > 0 {
                    scale = traced_bytes as f64 / session.total_kv_bytes().max(1) as f64;
                }
            }
            None if new_types != session.kv_types => return Err(lacking),
            None if traced_bytes == 0 || session.context == 0 => {
                self.caveats.push(Caveat::KvUnknown);
            }
            None if unchanged => {}
            // A sliding window's cache does not grow with the context, and only the header tells.
            None => return Err(lacking),
        }
        (session.kv_bytes.values_mut()).for_each(|bytes| *bytes = (*bytes as f64 * scale) as u64);
        (session.context, session.kv_types) = (new_context, new_types);
        session.context_given = context.is_some();
        if let Some(model) = model {
            session.size_shorter_caches(model);
        }
        self.caveats
            .extend((!unchanged).then_some(Caveat::TracedDepth));
        Ok(())
    }
}

/// llama.cpp reserves a compute buffer for the largest results that are alive at once in a whole
/// micro-batch. These are the moments at which that can be.
#[derive(Clone, Copy)]
pub(super) struct Peaks {
    pub(super) logits: u64,
    pub(super) attention: u64,
    pub(super) feed_forward: u64,
    /// The attention mask and the embeddings, which are always made on the CPU.
    pub(super) inputs: u64,
}

impl Peaks {
    pub(super) fn of(subject: &Subject) -> Self {
        let session = &subject.session;
        let largest = |axis: usize, wanted: &dyn Fn(&TensorRow) -> bool| {
            let tensors = subject.model.tensors.iter().filter(|tensor| wanted(tensor));
            let lengths = tensors.filter_map(|tensor| tensor.dims.get(axis));
            lengths.max().map_or(0.0, |&length| length as f64)
        };
        let embeds = |tensor: &TensorRow| tensor.component == "Token Embeddings";
        let (width, vocabulary) = (largest(0, &embeds), largest(1, &embeds));
        let lowers = |tensor: &TensorRow| tensor.name.contains(".ffn_down");
        let dense = largest(0, &|tensor| lowers(tensor) && tensor.experts.is_none());
        let expert = largest(0, &|tensor| lowers(tensor) && tensor.experts.is_some());
        let routed = match expert > 0.0 {
            true => session.experts_used as f64 * (3.0 * expert).max(expert + width),
            false => 0.0,
        };
        let context = session.context as f64;
        // Flash attention takes its mask as f16, and keeps that copy through every layer.
        let (mask, attention) = match session.flash_attention {
            false => (context, context * (session.heads as f64 + 1.0)),
            true => (context / 2.0, context * 1.5),
        };
        let tokens = match session.context {
            0 => session.micro_batch,
            context => session.micro_batch.min(context),
        };
        let bytes = |values: f64| (values * F32_BYTES * tokens as f64) as u64;
        Self {
            logits: bytes(vocabulary + width),
            attention: bytes(attention + LIVE_VECTORS * width),
            feed_forward: bytes(mask + routed.max(3.0 * dense) + LIVE_VECTORS * width),
            inputs: bytes(context + 2.0 * width),
        }
    }
}
