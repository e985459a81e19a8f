//! The size of llama.cpp's compute buffers, where it cannot be asked.

use tokenroof_llama::session::Session;
use tokenroof_model::{Block, Component, Purpose};
use tokenroof_trace::TensorRow;

const F32_BYTES: f64 = 4.0;
/// The vectors of the model's width that are alive at once beside a layer's largest results.
const LIVE_VECTORS: f64 = 4.0;

/// The values that a token has at each stage.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Widths {
    pub(super) embedding: f64,
    vocabulary: f64,
    feed_forward: f64,
    pub(super) heads: f64,
}

impl Widths {
    pub(super) fn of(tensors: &[TensorRow], heads: u64, experts_used: u64) -> Self {
        let (mut embedding, mut vocabulary, mut dense, mut expert) = (0, 0, 0, 0);
        for tensor in tensors {
            let length = |axis: usize| tensor.dims.get(axis).copied().unwrap_or(0);
            let component = tensor.typed_component();
            let is_latent = matches!(component.block(), Block::LatentAttention | Block::Mixture);
            if component == Component::TOKEN_EMBEDDINGS {
                (embedding, vocabulary) = (embedding.max(length(0)), vocabulary.max(length(1)));
            } else if component.purpose() == Purpose::Down && !is_latent {
                let inner = if tensor.experts.is_some() {
                    &mut expert
                } else {
                    &mut dense
                };
                *inner = length(0).max(*inner);
            }
        }
        let [embedding, dense, expert] = [embedding, dense, expert].map(|length| length as f64);
        let routed = match expert > 0.0 {
            true => experts_used as f64 * (3.0 * expert).max(expert + embedding),
            false => 0.0,
        };
        Self {
            embedding,
            vocabulary: vocabulary as f64,
            feed_forward: routed.max(3.0 * dense),
            heads: heads as f64,
        }
    }

    /// What a layer's operators other than its products pass over.
    pub(super) fn activations(&self) -> f64 {
        self.feed_forward + LIVE_VECTORS * self.embedding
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
    pub(super) fn of(widths: &Widths, session: &Session) -> Self {
        let cache = &session.cache;
        let context = if cache.unified {
            cache.context
        } else {
            session.slot_context()
        } as f64;
        // Flash attention takes its mask as f16, and keeps that copy through every layer.
        let (mask, attention) = match cache.flash_attention {
            false => (context, context * (widths.heads + 1.0)),
            true => (context / 2.0, context * 1.5),
        };
        let tokens = match cache.context {
            0 => cache.micro_batch,
            context => cache.micro_batch.min(context),
        };
        let outputs = match session.keeps_all_logits {
            true => tokens,
            false => tokens.min(cache.slots),
        };
        let bytes = |values: f64, tokens: u64| (values * F32_BYTES * tokens as f64) as u64;
        Self {
            logits: bytes(widths.vocabulary + widths.embedding, outputs),
            attention: bytes(attention + LIVE_VECTORS * widths.embedding, tokens),
            feed_forward: bytes(mask + widths.activations(), tokens),
            inputs: bytes(context + 2.0 * widths.embedding, tokens),
        }
    }

    pub(super) fn in_layers(self) -> u64 {
        self.attention.max(self.feed_forward)
    }

    pub(super) fn largest(self) -> u64 {
        self.in_layers().max(self.logits)
    }
}
