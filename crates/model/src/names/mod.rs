//! Takes a tensor's name apart: `[tower.][blk.N.]stem[.suffix]`.

mod labels;
mod parts;
mod pytorch;

use std::fmt;

use crate::Model;

pub use parts::NameParts;

/// What a tensor is for. Displays as a label such as `Attention Q`, `Vision FFN Up` or
/// `MoE Expert 3`, and as `Other` for a name that no known model uses.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Component {
    tower: Option<&'static str>,
    part: Part,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Part {
    Plain(&'static str),
    PackedExperts(&'static str),
    Expert(u32),
}

impl Component {
    pub(crate) const UNLABELLED: Self = Self::plain("Other");

    /// The expert's number, if the tensor belongs to just one expert.
    pub fn expert(self) -> Option<u32> {
        match self.part {
            Part::Expert(index) => Some(index),
            _ => None,
        }
    }

    pub(crate) fn packs_experts(self) -> bool {
        matches!(self.part, Part::PackedExperts(_))
    }

    pub(crate) fn of_expert(self, index: u32) -> Self {
        let part = Part::Expert(index);
        Self { part, ..self }
    }

    const fn plain(label: &'static str) -> Self {
        Self {
            tower: None,
            part: Part::Plain(label),
        }
    }
}

impl fmt::Display for Component {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.tower, self.part) {
            (Some(tower), _) => formatter.pad(&format!(
                "{tower} {}",
                Self {
                    tower: None,
                    ..*self
                }
            )),
            (None, Part::Plain(label) | Part::PackedExperts(label)) => formatter.pad(label),
            (None, Part::Expert(index)) => formatter.pad(&format!("MoE Expert {index}")),
        }
    }
}

/// Gives each tensor its layer and its component. Some depend on the rest of the model.
pub(crate) fn label(model: &mut Model) {
    let style = pytorch::Style::of(&model.tensors);
    for tensor in &mut model.tensors {
        (tensor.layer, tensor.component) =
            classify(&tensor.name, model.architecture.as_deref(), style);
    }
}

fn classify(
    name: &str,
    architecture: Option<&str>,
    style: pytorch::Style,
) -> (Option<u32>, Component) {
    let (path, _) = split_suffix(name);
    if let Some(layer) = path.strip_prefix("direction.").and_then(number) {
        return (Some(layer), Component::plain("Control Vector"));
    }
    let layer = split_layer(name).map(|(layer, _)| layer);
    let component = component(path);
    if component.is_none() && labels::is_diffusion(path, architecture) {
        return (layer, Component::plain("Diffusion Model"));
    }
    // Both conventions have towers with these names.
    let either = ["encoder.", "decoder.", "model."]
        .iter()
        .any(|start| path.starts_with(start));
    if layer.is_none() && (component.is_none() || either) {
        let (layer, found) = pytorch::classify(path, style);
        return (layer, found.or(component).unwrap_or(Component::UNLABELLED));
    }
    (layer, component.unwrap_or(Component::UNLABELLED))
}

fn component(path: &str) -> Option<Component> {
    if let Some(label) = labels::module(path) {
        return Some(Component::plain(label));
    }
    let stem_in_layer = split_layer(path).map(|(_, stem)| stem);
    let Some((tower, rest)) = labels::tower(path) else {
        let part = match stem_in_layer {
            Some(stem) => part_of_layer(stem)?,
            None => Part::Plain(labels::outside_layers(path)?),
        };
        return Some(Component { tower: None, part });
    };
    let part = match stem_in_layer {
        Some(stem) => labels::in_tower_layer(stem)
            .map(Part::Plain)
            .or_else(|| part_of_layer(stem)),
        None => labels::outside_tower_layers(rest).map(Part::Plain),
    };
    let part = part.or_else(|| labels::by_operation(rest).map(Part::Plain));
    Some(
        part.map_or(Component::plain(tower.whole), |part| Component {
            tower: Some(tower.adjective),
            part,
        }),
    )
}

fn part_of_layer(stem: &str) -> Option<Part> {
    // Early Mixtral files have a tensor for each expert.
    if let Some(("ffn_gate" | "ffn_up" | "ffn_down", expert)) = stem.split_once('.') {
        return number(expert).map(Part::Expert);
    }
    let packed = labels::packed_experts(stem).map(Part::PackedExperts);
    packed.or_else(|| labels::in_layer(stem).map(Part::Plain))
}

/// The dimension that counts experts in a packed tensor called `name`.
pub(crate) fn expert_axis(name: &str) -> Option<usize> {
    match split_suffix(name).1 {
        "weight" | "weight.lora_a" | "weight.lora_b" => Some(2),
        "bias" | "weight.in_sum2" | "weight.in_sum" | "weight.counts" => Some(1),
        "scale" | "input_scale" => Some(0),
        _ => None,
    }
}

/// Splits `blk.0.attn_q.weight.lora_a` into `blk.0.attn_q` and `weight.lora_a`.
fn split_suffix(name: &str) -> (&str, &str) {
    const SUFFIXES: [&str; 12] = [
        "weight",
        "bias",
        "scale",
        "scales",
        "input_scale",
        "k_scale",
        "v_scale",
        "lora_a",
        "lora_b",
        "in_sum2",
        "in_sum",
        "counts",
    ];
    let mut path_len = 0_usize;
    for segment in name.split(['.']) {
        if path_len > 0 && SUFFIXES.contains(&segment) {
            return (&name[..path_len - 1], &name[path_len..]);
        }
        path_len += segment.len() + 1;
    }
    (name, "")
}

/// The `N` of the first whole `blk.N.`, and what follows it.
fn split_layer(mut name: &str) -> Option<(u32, &str)> {
    // One search is much quicker than a walk over the segments, which PyTorch's names have many of.
    if !name.contains("blk.") {
        return None;
    }
    loop {
        let (segment, rest) = name.split_once('.')?;
        if segment == "blk"
            && let Some((digits, stem)) = rest.split_once('.')
            && let Some(layer) = number(digits)
        {
            return Some((layer, stem));
        }
        name = rest;
    }
}

fn number(digits: &str) -> Option<u32> {
    digits.parse().ok().filter(|_| !digits.starts_with('+'))
}
