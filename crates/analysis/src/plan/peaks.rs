//! The size of llama.cpp's compute buffers.

use tokenroof_model::{Block, Component, Purpose};
use tokenroof_trace::TensorRow;

use super::subject::Subject;

const F32_BYTES: f64 = 4.0;
/// The vectors of the model's width that are alive at once beside a layer's largest results.
const LIVE_VECTORS: f64 = 4.0;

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
        let embeds = |tensor: &TensorRow| tensor.typed_component() == Component::TOKEN_EMBEDDINGS;
        let (width, vocabulary) = (largest(0, &embeds), largest(1, &embeds));
        let lowers = |tensor: &TensorRow| {
            let component = tensor.typed_component();
            let is_latent = matches!(component.block(), Block::LatentAttention | Block::Mixture);
            component.purpose() == Purpose::Down && !is_latent
        };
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
