//! How many parameters each tensor holds, and how much of it a generated token reads.

use std::collections::HashMap;

use tokenroof_model::{Component, Model, Tensor};

use super::settings::{EXPERTS, EXPERTS_USED, Name, Settings};

/// Architectures that make no tokens one by one, beside those with `bert` in their name.
const NOT_GENERATING: [&str; 10] = [
    "clip",
    "t5encoder",
    "mpnet",
    "electra",
    "gemma-embedding",
    "dream",
    "llada",
    "llada-moe",
    "rnd1",
    "wavtokenizer-dec",
];
/// The labels of what runs on images, sound or the prompt alone, only when drafting, or never.
const ASIDE: [&str; 8] = [
    "Attention Mask",
    "Vision ",
    "Audio ",
    "Encoder",
    "Multimodal ",
    "Visual ",
    "Multi-Token ",
    "Diffusion ",
];
/// Tables of which a token reads one row.
const LOOKED_UP: [&str; 5] = [
    "Token Embeddings",
    "Position Embeddings",
    "Token Type Embeddings",
    "Per-Layer Embeddings",
    "Value Embeddings",
];
/// What quantised safetensors files keep beside a weight, and GGUF keeps inside it.
const QUANTISATION_DATA: [&str; 13] = [
    "scales",
    ".biases",
    ".qzeros",
    ".g_idx",
    ".weight_scale",
    ".weight_scale_2",
    ".weight_scale_inv",
    ".weight_shape",
    ".weight_zero_point",
    ".input_scale",
    "absmax",
    "quant_map",
    ".SCB",
];
const PACKED_BITS: Name = Name(
    "",
    &[
        "quantization_config.bits",
        "quantization.bits",
        "quantization_config.config_groups.group_0.weights.num_bits",
    ],
);

/// What one tensor adds to the model's figures.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TensorUse {
    pub parameters: u64,
    /// Those that take part in a token. Of experts, the mean share.
    pub active_parameters: u64,
    /// Of experts, the mean share.
    pub bytes_per_token: u64,
}

/// One entry for each of the model's tensors, in their order.
pub fn tensor_uses(model: &Model) -> Vec<TensorUse> {
    let settings = Settings::of(model);
    let mut labels = HashMap::<Component, String>::new();
    for tensor in model.tensors() {
        let component = tensor.component;
        labels
            .entry(component)
            .or_insert_with(|| component.to_string());
    }
    // Without a matrix of its own, the output is the product with the embeddings.
    let tied = !labels.values().any(|label| label == "Output Projection");
    let layers = settings.layers().unwrap_or(u32::MAX);
    let experts = settings.positive(EXPERTS);
    let experts_used = settings.per_layer(EXPERTS_USED);
    let packed_bits = settings.positive(PACKED_BITS);
    let four_bit = settings.is(Name("", &["quantization_config.load_in_4bit"]), true);

    let use_of = |tensor: &Tensor| {
        let label = labels[&tensor.component].as_str();
        let parameters = parameters(tensor, packed_bits.or(four_bit.then_some(4)));
        let drafts =
            tensor.layer.is_some_and(|layer| layer >= layers) && !label.starts_with("Decoder");
        let routed = tensor.packs_experts() || tensor.component.expert().is_some();
        let used = experts_used.at(tensor.layer.unwrap_or(0));
        let share = |whole: u64| match (used, tensor.expert_count().map(u64::from).or(experts)) {
            _ if drafts || ASIDE.iter().any(|start| label.starts_with(start)) => 0,
            (Some(used), Some(all)) if routed && used < all => {
                (u128::from(whole) * u128::from(used) / u128::from(all)) as u64
            }
            _ => whole,
        };
        let rows = tensor.dims.get(1).map_or(1, |&rows| rows.max(1));
        let looked_up = LOOKED_UP.iter().any(|end| label.ends_with(end));
        let bytes = match (looked_up, tied && label.ends_with("Token Embeddings")) {
            (true, true) => tensor.size.saturating_add(tensor.size / rows),
            (true, false) => tensor.size / rows,
            (false, _) => tensor.size,
        };
        TensorUse {
            parameters,
            active_parameters: share(parameters),
            bytes_per_token: share(bytes),
        }
    };
    model.tensors().iter().map(use_of).collect()
}

/// safetensors has no quantised types, so its files pack several weights into an integer.
fn parameters(tensor: &Tensor, packed_bits: Option<u64>) -> u64 {
    let elements = tensor
        .dims
        .iter()
        .fold(1_u64, |all, &dim| all.saturating_mul(dim));
    if tensor.data_type.ggml_id().is_some() {
        return elements;
    }
    let name = &tensor.name;
    if QUANTISATION_DATA.iter().any(|end| name.ends_with(end)) || name.contains(".quant_state") {
        return 0;
    }
    let data_type = tensor.data_type.to_string();
    let bits = match data_type.as_str() {
        "U8" if name.ends_with("blocks") => Some(4),
        "U8" | "I32" | "U32" => packed_bits,
        _ => None,
    };
    bits.map_or(elements, |bits| tensor.size.saturating_mul(8) / bits)
}

/// Whether the model makes text a token at a time.
pub(super) fn generates(model: &Model) -> bool {
    let settings = Settings::of(model);
    let kind = model.value("general.type").and_then(|kind| kind.as_str());
    let embeds = |tensor: &Tensor| tensor.component.to_string().ends_with("Token Embeddings");
    let adapts = |tensor: &Tensor| tensor.name.contains(".lora_");
    kind.is_none_or(|kind| kind == "model")
        && !settings.architecture.contains("bert")
        && !NOT_GENERATING.contains(&settings.architecture)
        && !settings.is(Name("attention.causal", &[]), false)
        && model
            .tensors()
            .iter()
            .any(|tensor| embeds(tensor) && !adapts(tensor))
}
