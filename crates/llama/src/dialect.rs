//! The programs that run llama.cpp for their users, and which of its settings they have.

use serde::Serialize;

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
            CpuMoe => self != Self::Python,
            _ => self == Self::LlamaCpp,
        }
    }
}
