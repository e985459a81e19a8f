//! The forms of GGUF that only Ollama loads, since it translates them in memory.

use tokenroof_model::{Format, Model, Tensor, Value};

/// Whether stock llama.cpp rejects the model because it is in one of Ollama's own forms.
pub fn needs_ollama(model: &Model) -> bool {
    let is_gguf = matches!(model.files()[0].format, Format::Gguf { .. });
    let Some(architecture) = model.architecture().filter(|_| is_gguf) else {
        return false;
    };
    let tensors = || model.tensors().iter();
    let named = |name: &str| tensors().find(|tensor| tensor.name == name);
    let any_ends = |end| tensors().any(|tensor| tensor.name.ends_with(end));
    let key = |end| model.value(&format!("{architecture}.{end}"));
    let rows = |name| named(name).and_then(|table| table.dims.get(1).copied());
    let differs_from_vocabulary = |count: Option<u64>| {
        let both = count.zip(rows("token_embd.weight"));
        both.is_some_and(|(count, vocabulary)| count != vocabulary)
    };
    let is_marked = match architecture {
        "gptoss" | "glm4moelite" | "glmocr" | "deepseekocr" | "nemotron_h_omni" | "olmo3"
        | "qwen25vl" | "mllama" => true,
        "gemma3" => {
            let lacks_epsilon = key("attention.layer_norm_rms_epsilon").is_none();
            is_embedding_gemma(model)
                || (lacks_epsilon && key("rope.local.freq_base").is_some())
                || differs_from_vocabulary(length(model.value("tokenizer.ggml.tokens")))
        }
        "gemma3n" => differs_from_vocabulary(rows("per_layer_token_embd.weight")),
        "qwen3next" | "qwen35" | "qwen35moe" => {
            any_ends(".ssm_dt") || length(key("rope.dimension_sections")) == Some(3)
        }
        "qwen3vl" | "qwen3vlmoe" => key("rope.dimension_sections").is_none(),
        "lfm2" => {
            named("output_norm.weight").is_some() && named("token_embd_norm.weight").is_none()
        }
        "laguna" => any_ends(".attn_g.weight"),
        "nemotron_h_moe" => any_ends(".ffn_latent_in.weight"),
        "gemma4" | "llama4" | "mistral3" => false,
        _ => return false,
    };
    is_marked || tensors().any(belongs_in_another_file)
}

/// Ollama calls it `gemma3`, though it makes no tokens.
pub(crate) fn is_embedding_gemma(model: &Model) -> bool {
    let pools = |tensor: &Tensor| tensor.name == "dense.0.weight";
    model.architecture() == Some("gemma3") && model.tensors().iter().any(pools)
}

/// llama.cpp takes towers from a projector's file, and refuses tensors that it has no use for.
fn belongs_in_another_file(tensor: &Tensor) -> bool {
    let prefixes = ["v.", "a.", "mm.", "mtp.", "model.vision_tower."];
    prefixes.iter().any(|it| tensor.name.starts_with(it))
}

fn length(list: Option<&Value>) -> Option<u64> {
    match list? {
        Value::Array { len, .. } => Some(*len),
        _ => None,
    }
}
