//! What a plan is asked for, and the machine that it is for.

use serde::Serialize;
use tokenroof_llama::command::CommandLine;
use tokenroof_llama::kv_type::KvTypes;

use super::companion::Companion;
use super::speeds::Speeds;

#[derive(Clone, Debug, Default)]
pub struct Options {
    /// For weights. Without it, what the machine's memory leaves them.
    pub ram: Option<u64>,
    /// The machine's whole memory, as the user gave it.
    pub memory: Option<u64>,
    /// The memory that may be used here, unless the trace is from another machine.
    pub memory_here: Option<u64>,
    /// Without them, a trace's placement stays, and a model alone is on the CPU. With none in the
    /// list, the advice keeps llama.cpp off any GPU.
    pub gpus: Option<Vec<Gpu>>,
    /// Without it, as in the command or the trace.
    pub context: Option<Context>,
    pub kv_types: Option<KvTypes>,
    /// In place of the traced ones.
    pub speeds: Speeds,
    /// Brief readings of this machine, where there is no trace.
    pub speeds_here: Speeds,
    /// What the advice calls the model, if not what its header or the trace does.
    pub model_path: Option<String>,
    /// In place of the traced one.
    pub command: Option<CommandLine>,
    /// Whether the model takes the place of one that the command names.
    pub replaces_model: bool,
    /// Whether `command` is Ollama's in place of the user's, which would reject the file.
    pub is_forced_to_ollama: bool,
    pub companions: Vec<Companion>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Context {
    Tokens(u64),
    /// The longest that fits.
    Longest,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Gpu {
    pub name: Option<String>,
    pub memory_bytes: u64,
    pub memory_kind: GpuMemory,
    pub bytes_per_second: Option<f64>,
    pub operations_per_second: Option<f64>,
}

/// What [`Gpu::memory_bytes`] counts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum GpuMemory {
    #[default]
    Free,
    /// All that the card has.
    Whole,
    /// The part of the machine's memory that the GPU may take.
    Unified,
}
