//! The tensors that generating a token never reads.

use std::collections::BTreeSet;

use tokenroof_model::{Block, Model, Purpose, Tensor, Tower};

use crate::architecture::Quirk;
use crate::settings::Settings;

pub(crate) struct Idle {
    layers: Option<u32>,
    first_shared: u64,
    /// The layers whose experts stand in for a dense network that the file also has.
    routed: BTreeSet<u32>,
    /// The layers whose delta network has its input in both the old form and the new.
    split: BTreeSet<u32>,
    ignores_experts: bool,
}

impl Idle {
    pub(crate) fn of(model: &Model, settings: &Settings) -> Self {
        let layers_with = |quirk, purpose| {
            let tensors = if settings.has(quirk) {
                model.tensors()
            } else {
                &[]
            };
            let playing = tensors
                .iter()
                .filter(|it| it.component.purpose() == purpose);
            playing.filter_map(|tensor| tensor.layer).collect()
        };
        Self {
            layers: settings.layers(),
            first_shared: settings.first_shared_layer().unwrap_or(u64::MAX),
            routed: layers_with(Quirk::PrefersExperts, Purpose::Router),
            split: layers_with(Quirk::PrefersSplitInput, Purpose::Fused),
            ignores_experts: settings.has(Quirk::IgnoresExperts),
        }
    }

    /// Whether it runs on images, sound or the prompt alone, only when drafting, or never.
    pub(crate) fn contains(&self, tensor: &Tensor) -> bool {
        let component = tensor.component;
        if let Some(tower) = component.tower() {
            return tower != Tower::Decoder;
        }
        let is_in = |layers: &BTreeSet<u32>| tensor.layer.is_some_and(|it| layers.contains(&it));
        let drafts = self.layers.is_some() && tensor.layer >= self.layers;
        drafts
            || match (component.block(), component.purpose()) {
                (Block::Aside | Block::VisualExpert, _) | (_, Purpose::Mask) => true,
                (Block::Attention, Purpose::Key | Purpose::KeyNorm | Purpose::Value) => {
                    tensor.layer.map(u64::from) >= Some(self.first_shared)
                }
                (Block::FeedForward, Purpose::Gate | Purpose::Up | Purpose::Down) => {
                    is_in(&self.routed)
                }
                (Block::StateSpace, Purpose::Misc) => is_in(&self.split),
                (Block::Experts | Block::Mixture, _) => self.ignores_experts,
                _ => false,
            }
    }
}
