//! Settings in the terms of Ollama and of llama-cpp-python.

use crate::command::Setting;
use crate::flags::Knob;

/// Ollama has no option for these, but places the model in the same way unless `num_gpu` is set.
pub fn ollama_must_place(settings: &[Setting]) -> bool {
    settings
        .iter()
        .any(|it| matches!(it.knob, Knob::CpuMoe | Knob::TensorSplit))
}

/// The options of a request to Ollama, which are also a Modelfile's parameters.
pub fn ollama_options(settings: &[Setting]) -> Vec<(&'static str, &str)> {
    let options = settings.iter().filter_map(|setting| match setting.knob {
        Knob::GpuLayers if !ollama_must_place(settings) => {
            Some(("num_gpu", setting.value.as_deref()?))
        }
        Knob::Context => Some(("num_ctx", setting.value.as_deref()?)),
        Knob::Mmap => Some(("use_mmap", "true")),
        _ => None,
    });
    options.collect()
}

/// What only the environment of `ollama serve` can say. It has one type for keys and values.
pub fn ollama_variables(settings: &[Setting]) -> Vec<(&'static str, &str)> {
    let variables = settings.iter().filter_map(|setting| match setting.knob {
        Knob::FlashAttention => Some(("OLLAMA_FLASH_ATTENTION", "1")),
        Knob::KeyType => Some(("OLLAMA_KV_CACHE_TYPE", setting.value.as_deref()?)),
        _ => None,
    });
    variables.collect()
}

/// The arguments of `llama_cpp.Llama`, as Python.
pub fn python_arguments(settings: &[Setting]) -> Vec<String> {
    let arguments = settings.iter().filter_map(|setting| {
        let value = setting.value.as_deref().unwrap_or_default();
        let type_id = || format!("llama_cpp.GGML_TYPE_{}", value.to_uppercase());
        Some(match setting.knob {
            Knob::GpuLayers => format!("n_gpu_layers={value}"),
            Knob::TensorSplit => format!("tensor_split=[{value}]"),
            Knob::Context => format!("n_ctx={value}"),
            Knob::KeyType => format!("type_k={}", type_id()),
            Knob::ValueType => format!("type_v={}", type_id()),
            Knob::FlashAttention => "flash_attn=True".to_owned(),
            _ => return None,
        })
    });
    // The library keeps every token of a sliding window by default, as the programs do not.
    arguments.chain(["swa_full=False".to_owned()]).collect()
}
