//! How many parameters each tensor holds, and how much of it a generated token reads.

use tokenroof_model::{Block, Component, Model, Purpose, Tensor, Tower};

use crate::architecture::Quirk;
use crate::settings::{Name, Settings};

/// The quantisers whose packing is taken apart below.
const PACKINGS: [&str; 6] = [
    "gptq",
    "awq",
    "fp8",
    "mxfp4",
    "bitsandbytes",
    "compressed-tensors",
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

/// Without a matrix of its own, the output is the product with the token embeddings.
pub fn ties_embeddings(mut components: impl Iterator<Item = Component>) -> bool {
    !components.any(|component| component == Component::OUTPUT_PROJECTION)
}

/// One entry for each of the model's tensors, in their order.
pub fn tensor_uses(model: &Model) -> Vec<TensorUse> {
    let settings = Settings::of(model);
    let (shape, experts_used) = (settings.shape(), settings.experts_used());
    let tied = ties_embeddings(model.tensors().iter().map(|tensor| tensor.component));
    let four_bit = settings.is(Name("", &["quantization_config.load_in_4bit"]), true);
    let packed_bits = settings.positive(PACKED_BITS).or(four_bit.then_some(4));

    let use_of = |tensor: &Tensor| {
        let (component, parameters) = (tensor.component, parameters(tensor, packed_bits));
        let used = experts_used.at(tensor.layer.unwrap_or(0));
        let all = tensor.expert_count().map(u64::from).or(shape.experts);
        let share = |whole: u64| match used.zip(all) {
            _ if is_aside(tensor, shape.layers) => 0,
            Some((used, all)) if component.block() == Block::Experts && used < all => {
                (u128::from(whole) * u128::from(used) / u128::from(all)) as u64
            }
            _ => whole,
        };
        let row = tensor.size / tensor.dims.get(1).map_or(1, |&rows| rows.max(1));
        let bytes = match component.purpose() {
            Purpose::Tokens if tied => tensor.size.saturating_add(row),
            _ if component.is_looked_up() => row,
            _ => tensor.size,
        };
        TensorUse {
            parameters,
            active_parameters: share(parameters),
            bytes_per_token: share(bytes),
        }
    };
    model.tensors().iter().map(use_of).collect()
}

/// Whether it runs on images, sound or the prompt alone, only when drafting, or never.
fn is_aside(tensor: &Tensor, layers: Option<u32>) -> bool {
    let component = tensor.component;
    let drafts = layers.is_some() && tensor.layer >= layers;
    let is_unused = matches!(component.block(), Block::Aside | Block::VisualExpert);
    match component.tower() {
        None => drafts || is_unused || component.purpose() == Purpose::Mask,
        Some(tower) => tower != Tower::Decoder,
    }
}

/// The quantiser, if it may pack weights so that they count as fewer parameters than they are.
pub fn unknown_packing(model: &Model) -> Option<&str> {
    let method = Settings::of(model).value(Name("", &["quantization_config.quant_method"]))?;
    method.as_str().filter(|method| !PACKINGS.contains(method))
}

/// safetensors has no quantised types, so its files pack several weights into an integer.
fn parameters(tensor: &Tensor, packed_bits: Option<u64>) -> u64 {
    let elements = tensor.dims.iter().copied().fold(1, u64::saturating_mul);
    if tensor.data_type.ggml_id().is_some() {
        return elements;
    }
    let name = &tensor.name;
    if QUANTISATION_DATA.iter().any(|end| name.ends_with(end)) || name.contains(".quant_state") {
        return 0;
    }
    let bits = match tensor.data_type.to_string().as_str() {
        "U8" if name.ends_with("blocks") => Some(4),
        "U8" | "I32" | "U32" => packed_bits,
        _ => None,
    };
    bits.map_or(elements, |bits| tensor.size.saturating_mul(8) / bits)
}

/// Whether the model makes text a token at a time.
pub fn generates(model: &Model) -> bool {
    let settings = Settings::of(model);
    let kind = model.value("general.type").and_then(|kind| kind.as_str());
    let embeds = |tensor: &Tensor| {
        tensor.component.purpose() == Purpose::Tokens && !tensor.name.contains(".lora_")
    };
    kind.is_none_or(|kind| kind == "model")
        && !settings.quirks.contains(&Quirk::NoTokens)
        && !settings.is(Name("attention.causal", &[]), false)
        && model.tensors().iter().any(embeds)
}
