//! What a plan is asked for, and the machine that it is for.

use serde::Serialize;
use tokenroof_llama::command::CommandLine;
use tokenroof_llama::kv_type::KvTypes;

use super::companion::Companion;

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

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct Speeds {
    pub memory_bytes_per_second: Option<f64>,
    /// For scattered reads of an expert's size.
    pub disk_bytes_per_second: Option<f64>,
    pub disk_latency_seconds: Option<f64>,
    /// Of every GPU, in place of its own.
    pub gpu_bytes_per_second: Option<f64>,
    /// Of the loop that [`tokenroof_llama::cpu_cost`] counts in.
    pub cpu_products_per_second: Option<f64>,
    /// The bytes of weights that the same loop takes from memory.
    pub cpu_bytes_per_second: Option<f64>,
}

impl From<&tokenroof_trace::Speeds> for Speeds {
    fn from(speeds: &tokenroof_trace::Speeds) -> Self {
        let real = |speed: Option<f64>| speed.filter(|speed| (1.0..1e18).contains(speed));
        let disk = real(speeds.disk_scattered_bytes_per_second);
        Self {
            memory_bytes_per_second: real(speeds.memory_bytes_per_second),
            disk_bytes_per_second: disk.or(real(speeds.disk_bytes_per_second)),
            disk_latency_seconds: real(speeds.disk_latency_ns).map(|time| time / 1e9),
            ..Self::default()
        }
    }
}

impl Speeds {
    fn from_each(figure: impl Fn(fn(&Self) -> Option<f64>) -> Option<f64>) -> Self {
        Self {
            memory_bytes_per_second: figure(|speeds| speeds.memory_bytes_per_second),
            disk_bytes_per_second: figure(|speeds| speeds.disk_bytes_per_second),
            disk_latency_seconds: figure(|speeds| speeds.disk_latency_seconds),
            gpu_bytes_per_second: figure(|speeds| speeds.gpu_bytes_per_second),
            cpu_products_per_second: figure(|speeds| speeds.cpu_products_per_second),
            cpu_bytes_per_second: figure(|speeds| speeds.cpu_bytes_per_second),
        }
    }

    /// A trace's reading is brief, so several of one machine are better than any one.
    pub(super) fn mean(readings: &[Self]) -> Self {
        Self::from_each(|field| tokenroof_stats::mean(readings.iter().filter_map(field)))
    }

    /// Each of these, or else that of `other`.
    #[must_use]
    pub fn or(self, other: Self) -> Self {
        Self::from_each(|field| field(&self).or(field(&other)))
    }
}
