//! Takes a tensor's name apart: `[tower.][blk.N.]stem[.suffix]`.

mod component;
mod labels;
mod parts;
mod pytorch;

pub use component::{Block, Component, Purpose, Tower};
pub use parts::NameParts;
pub(crate) use pytorch::Style;

impl Component {
    /// What a GGUF tensor called `name` is for.
    pub fn of_gguf_name(name: &str) -> Self {
        component(split_suffix(name).0).unwrap_or(Self::UNKNOWN)
    }

    /// This part in the tower of `whole`.
    fn within(self, whole: Self) -> Self {
        let tower = whole.tower;
        Self { tower, ..self }
    }
}

/// A tensor's layer and component. Some depend on the rest of the model.
pub(crate) fn classify(
    name: &str,
    architecture: Option<&str>,
    style: Style,
) -> (Option<u32>, Component) {
    let (path, _) = split_suffix(name);
    if let Some(layer) = path.strip_prefix("direction.").and_then(number) {
        return (Some(layer), Component::plain(labels::CONTROL_VECTOR));
    }
    let layer = split_layer(name).map(|(layer, _)| layer);
    let component = component(path);
    if component.is_none() && labels::is_diffusion(path, architecture) {
        return (layer, Component::plain(labels::DIFFUSION));
    }
    // Both conventions have towers with these names.
    let either = labels::starts(path, &["encoder.", "decoder.", "model."]);
    if layer.is_none() && (component.is_none() || either) {
        let (layer, found) = pytorch::classify(path, style);
        return (layer, found.or(component).unwrap_or(Component::UNKNOWN));
    }
    (layer, component.unwrap_or(Component::UNKNOWN))
}

fn component(path: &str) -> Option<Component> {
    if let Some(module) = labels::module(path) {
        return Some(module);
    }
    let stem_in_layer = split_layer(path).map(|(_, stem)| stem);
    let Some((whole, rest)) = labels::tower(path) else {
        return match stem_in_layer {
            Some(stem) => part_of_layer(stem),
            None => labels::outside_layers(path).map(Component::plain),
        };
    };
    let part = match stem_in_layer {
        Some(stem) => labels::in_tower_layer(stem)
            .map(Component::plain)
            .or_else(|| part_of_layer(stem)),
        None => labels::outside_tower_layers(rest).map(Component::plain),
    };
    let part = part.or_else(|| labels::by_operation(rest).map(Component::plain));
    Some(part.map_or(whole, |part| part.within(whole)))
}

fn part_of_layer(stem: &str) -> Option<Component> {
    // Early Mixtral files have a tensor for each expert.
    if let Some(("ffn_gate" | "ffn_up" | "ffn_down", expert)) = stem.split_once('.') {
        return expert_numbered(expert);
    }
    labels::in_layer(stem).map(Component::plain)
}

fn expert_numbered(digits: &str) -> Option<Component> {
    Some(Component::UNKNOWN.of_expert(number(digits)?))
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
    const SUFFIXES: [&str; 13] = [
        "weight",
        "bias",
        "scale",
        "scales",
        "input_scale",
        "per_expert_scale",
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
