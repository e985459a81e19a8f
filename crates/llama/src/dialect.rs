//! The programs that run llama.cpp for their users, and their names for its settings.

use serde::Serialize;

use crate::command::Setting;
use crate::flags::Knob;
use crate::program;

/// The terms in which a user sets llama.cpp up.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Dialect {
    #[default]
    LlamaCpp,
    Ollama,
    /// llama-cpp-python.
    Python,
}

impl Dialect {
    /// Of a command that is not llama.cpp's own.
    pub fn of(words: &[String]) -> Self {
        let follows_flag = |at: usize| at > 0 && words[at - 1].starts_with('-');
        let programs = (0..words.len()).filter(|&at| !follows_flag(at));
        let named = programs
            .map(|at| program::name(&words[at]))
            .find_map(|name| {
                match name.trim_end_matches(|sign: char| sign.is_ascii_digit() || sign == '.') {
                    "ollama" => Some(Self::Ollama),
                    "python" => Some(Self::Python),
                    _ => name.ends_with(".py").then_some(Self::Python),
                }
            });
        named.unwrap_or_default()
    }

    /// Whether it has a way to bring this about.
    pub(crate) fn has(self, knob: Knob) -> bool {
        use Knob::*;

        match knob {
            GpuLayers | TensorSplit | Context | KeyType | ValueType | FlashAttention | Mmap => true,
            NoOpOffload => self != Self::Ollama,
            CpuMoe => self != Self::Python,
            _ => self == Self::LlamaCpp,
        }
    }
}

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
            Knob::NoOpOffload => "op_offload=False".to_owned(),
            _ => return None,
        })
    });
    // The library keeps every token of a sliding window by default, as the programs do not.
    arguments.chain(["swa_full=False".to_owned()]).collect()
}
