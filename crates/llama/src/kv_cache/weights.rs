//! What the tensors of one layer tell of its attention and its state.

use tokenroof_model::{Block, Component, Model, Purpose, Tensor, Tower};

use crate::packing::{Packing, elements};
use crate::settings::{Settings, WIDTH};

#[derive(Clone, Default)]
pub(super) struct Weights<'a> {
    /// Each with its parameters. A quantiser's scales are left out.
    tensors: Vec<(&'a Tensor, u64)>,
    /// Of the residual stream.
    width: Option<u64>,
}

/// Of the stack that generates.
pub(super) fn by_layer<'a>(model: &'a Model, settings: &Settings, count: u32) -> Vec<Weights<'a>> {
    let empty = Weights {
        tensors: Vec::new(),
        width: settings.positive(WIDTH),
    };
    let mut layers = vec![empty; count as usize];
    let packing = Packing::of(model);
    for tensor in model.tensors() {
        if let Some(layer) = tensor.layer.filter(|&layer| layer < count)
            && matches!(tensor.component.tower(), None | Some(Tower::Decoder))
            && tensor.component.expert().is_none()
            // A file may have the scales of a cache for a layer that keeps none.
            && !tensor.name.ends_with("_scale")
            && let parameters @ 1.. = packing.parameters(tensor)
        {
            layers[layer as usize].tensors.push((tensor, parameters));
        }
    }
    layers
}

impl<'a> Weights<'a> {
    pub(super) fn is_empty(&self) -> bool {
        self.tensors.is_empty()
    }

    pub(super) fn any(&self, is_wanted: impl Fn(Component) -> bool) -> bool {
        self.tensors.iter().any(|(it, _)| is_wanted(it.component))
    }

    pub(super) fn has(&self, block: Block, purpose: Purpose) -> bool {
        self.playing(block, purpose).next().is_some()
    }

    /// A tensor of unknown purpose may do so.
    pub(super) fn makes_keys(&self) -> bool {
        self.any(|component| {
            matches!(
                (component.block(), component.purpose()),
                (
                    Block::Attention,
                    Purpose::Key | Purpose::KeyNorm | Purpose::Fused
                ) | (Block::LatentAttention | Block::Unknown, _)
            )
        })
    }

    pub(super) fn is_recurrent(&self) -> bool {
        self.any(|it| matches!(it.block(), Block::StateSpace | Block::Recurrent))
    }

    pub(super) fn tensors(&self) -> impl Iterator<Item = &'a Tensor> {
        self.tensors.iter().map(|&(tensor, _)| tensor)
    }

    pub(super) fn playing(
        &self,
        block: Block,
        purpose: Purpose,
    ) -> impl Iterator<Item = (&'a Tensor, u64)> {
        let plays = move |(tensor, _): &(&Tensor, u64)| {
            (tensor.component.block(), tensor.component.purpose()) == (block, purpose)
        };
        self.tensors.iter().copied().filter(plays)
    }

    fn matrix(&self, block: Block, purpose: Purpose) -> Option<(&'a Tensor, u64)> {
        let matrices = self.playing(block, purpose);
        let matrices = matrices.filter(|(it, _)| it.dims.len() == 2 && !it.name.contains("lora_"));
        matrices.max_by_key(|&(_, parameters)| parameters)
    }

    /// The side of a matrix that does not meet the residual stream, however it is turned or packed.
    pub(super) fn inner_side(&self, block: Block, purpose: Purpose) -> Option<u64> {
        let ((_, parameters), width) = (self.matrix(block, purpose)?, self.width?);
        parameters.is_multiple_of(width).then(|| parameters / width)
    }

    /// The length of a matrix's result.
    pub(super) fn outputs(&self, block: Block, purpose: Purpose) -> Option<u64> {
        let (tensor, parameters) = self.matrix(block, purpose)?;
        match parameters == elements(tensor) {
            true => Some(tensor.dims[1]),
            false => self.inner_side(block, purpose),
        }
    }
}
