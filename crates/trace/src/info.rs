//! Everything in a trace that is not a step. Stored as JSON, so fields can be added.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use tokenroof_llama::command::CommandLine;
use tokenroof_llama::flags::Flags;
use tokenroof_model::{Component, Model, Tensor};

use tokenroof_llama::is_cpu_backend;

use crate::{Step, Weight};

/// The facts read so far. Processes, models and contexts are numbered in the order they appear.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Info {
    pub run: Invocation,
    pub processes: Vec<Process>,
    pub models: Vec<ModelTable>,
    pub contexts: Vec<Context>,
    pub loads: Vec<Load>,
    /// What the reader of any figure should know, such as that the probe switched off.
    pub notices: Vec<String>,
    /// Missing if the recorder itself was killed.
    pub end: Option<End>,
}

/// One addition to [`Info`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Fact {
    Run(Invocation),
    Process(Process),
    Model(ModelTable),
    Context(Context),
    Load(Load),
    /// The flags of an earlier process, which are asked for once the command has ended.
    Flags {
        process: u32,
        flags: Flags,
    },
    /// The build of an earlier process, if only its `--version` states that.
    Build {
        process: u32,
        build: String,
    },
    Notice(String),
    End(End),
}

impl Info {
    pub fn context_of(&self, step: &Step) -> &Context {
        &self.contexts[step.context as usize]
    }

    pub fn process_of(&self, step: &Step) -> &Process {
        &self.processes[self.context_of(step).process as usize]
    }

    /// Whether the step proposes tokens for another context to check.
    pub fn is_draft(&self, step: &Step) -> bool {
        self.context_of(step).is_draft == Some(true)
    }

    /// For a trace that does not say. A server that slept has made its contexts again, in pairs.
    fn seems_draft(&self, new: &Context) -> bool {
        let is_beside = |it: &&Context| it.process == new.process && it.length.is_some();
        let mut earlier = self.contexts.iter().filter(is_beside);
        let process = self.processes.get(new.process as usize);
        process.is_some_and(|process| process.command_line().drafts_with_weights())
            && new.length.is_some()
            && (earlier.next())
                .is_some_and(|main| main.model != new.model || earlier.count() % 2 == 0)
    }

    /// In bytes a second, if it was measured.
    pub fn memory_speed(&self) -> Option<f64> {
        self.end.as_ref()?.speeds.memory_bytes_per_second
    }

    /// That of the memory which a back end reads.
    pub fn memory_speed_of(&self, backend: &str) -> Option<f64> {
        match is_cpu_backend(backend) {
            true => self.memory_speed(),
            false => self.end.as_ref()?.speeds.by_device.get(backend).copied(),
        }
    }

    pub fn row_of(&self, weight: Weight) -> &TensorRow {
        &self.models[weight.model as usize].tensors[weight.tensor as usize]
    }

    pub fn add(&mut self, fact: Fact) {
        match fact {
            Fact::Run(run) => self.run = run,
            Fact::Process(process) => self.processes.push(process),
            Fact::Model(model) => self.models.push(model),
            Fact::Context(mut context) => {
                context.is_draft = context
                    .is_draft
                    .or(self.seems_draft(&context).then_some(true));
                self.contexts.push(context);
            }
            Fact::Load(load) => self.loads.push(load),
            Fact::Flags { process, flags } => {
                if let Some(process) = self.processes.get_mut(process as usize) {
                    process.flags = Some(flags);
                }
            }
            Fact::Build { process, build } => {
                if let Some(process) = self.processes.get_mut(process as usize) {
                    process.build = Some(build);
                }
            }
            // Recorders stored this while no reader could tell rejected tokens from others.
            Fact::Notice(notice) if notice.starts_with("drafted tokens count as generated") => {}
            Fact::Notice(notice) => self.notices.push(notice),
            Fact::End(end) => self.end = Some(end),
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Invocation {
    /// The program that made the trace, with its version.
    pub recorder: String,
    pub started_unix_seconds: Option<u64>,
    /// With prompts and keys blanked.
    pub command: Vec<String>,
    /// Whether the model's pages were evicted first.
    pub cold: bool,
    /// Whether the prompt and the embedding rows were kept.
    pub records_tokens: bool,
    /// The budget for the model's resident pages, under `tokenroof run`.
    pub ram_budget: Option<u64>,
    /// How it was kept: the policy's name, and whether weights were prefetched.
    pub ram_policy: Option<String>,
    pub prefetches: Option<bool>,
    pub machine: Machine,
    /// The steps before this time were dropped, to keep the file within its size.
    pub dropped_until_ns: Option<u64>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Machine {
    pub cpu: String,
    /// What the CPU offers, in ggml's spelling, such as `AVX2`.
    pub cpu_features: Vec<String>,
    pub logical_cpus: Option<u32>,
    pub physical_cores: Option<u32>,
    pub memory_bytes: Option<u64>,
    /// The lowest limit of its control groups, its Slurm job and `ulimit`, if it has one.
    pub memory_limit_bytes: Option<u64>,
    pub kernel: String,
}

/// A process that ran ggml.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Process {
    pub pid: u32,
    /// With prompts and keys blanked.
    pub command: Vec<String>,
    /// The version of llama.cpp or ggml, as the build states it.
    pub build: Option<String>,
    /// What the build's CPU back end uses, in ggml's spelling.
    pub cpu_features: Option<Vec<String>>,
    /// A checksum of each of llama.cpp's and ggml's libraries, by its name.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub libraries: BTreeMap<String, String>,
    /// By back end, such as `CUDA0`.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub devices: BTreeMap<String, Device>,
    /// The flags that the program's `--help` lists, each with its environment variable.
    pub flags: Option<Flags>,
}

/// As its driver describes it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Device {
    pub name: String,
    pub memory_bytes: u64,
}

impl Process {
    pub fn command_line(&self) -> CommandLine {
        CommandLine::new(&self.command, self.flags.as_ref())
    }
}

/// A model's tensor table, so that a trace can be read without the model.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ModelTable {
    pub name: Option<String>,
    pub architecture: Option<String>,
    pub files: Vec<ModelFile>,
    pub tensors: Vec<TensorRow>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ModelFile {
    pub path: String,
    pub len: Option<u64>,
    /// The readahead of the disk that holds the file.
    pub readahead_bytes: Option<u64>,
}

/// A tensor as `dump` lists it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct TensorRow {
    pub name: String,
    /// Which of [`ModelTable::files`] holds it.
    pub file: u32,
    pub offset: u64,
    pub size: u64,
    pub dims: Vec<u64>,
    pub data_type: String,
    pub layer: Option<u32>,
    /// The label, for display. [`TensorRow::typed_component`] answers questions.
    pub component: String,
    /// The number of equal expert slices, if it packs any.
    pub experts: Option<u32>,
}

impl TensorRow {
    /// From the name, so that no stored label decides a figure.
    pub fn typed_component(&self) -> Component {
        Component::of_gguf_name(&self.name)
    }

    /// Of one expert, or of all if it packs none.
    pub fn slice_bytes(&self) -> u64 {
        self.size / u64::from(self.experts.unwrap_or(1))
    }
}

impl From<&Tensor> for TensorRow {
    fn from(tensor: &Tensor) -> Self {
        Self {
            name: tensor.name.clone(),
            file: tensor.file as u32,
            offset: tensor.offset,
            size: tensor.size,
            dims: tensor.dims.clone(),
            data_type: tensor.data_type.to_string(),
            layer: tensor.layer,
            component: tensor.component.to_string(),
            experts: tensor.expert_count(),
        }
    }
}

impl ModelTable {
    pub fn weight_bytes(&self) -> u64 {
        let sizes = self.tensors.iter().map(|tensor| tensor.size);
        sizes.fold(0, u64::saturating_add)
    }
}

impl From<&Model> for ModelTable {
    fn from(model: &Model) -> Self {
        let files = model.files().iter().map(|file| ModelFile {
            path: file.location.clone(),
            len: file.len,
            readahead_bytes: None,
        });
        Self {
            name: model.name().map(str::to_owned),
            architecture: model.architecture().map(str::to_owned),
            files: files.collect(),
            tensors: model.tensors().iter().map(TensorRow::from).collect(),
        }
    }
}

/// One llama.cpp context: a model with a KV cache. A draft model has its own.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Context {
    /// An index into [`Info::processes`].
    pub process: u32,
    /// An index into [`Info::models`].
    pub model: u32,
    /// The number of tokens that the KV cache has room for.
    pub length: Option<u32>,
    /// The number of sequences that it can hold, which are a server's slots.
    pub slots: Option<u32>,
    /// A draft model's context, or one for the main model's own drafting layers (MTP).
    pub is_draft: Option<bool>,
    /// When making it ended, and how long that took.
    pub made_ns: Option<u64>,
    pub making_ns: Option<u64>,
    /// Bytes by buffer type, such as `CPU` or `Vulkan0`.
    pub weight_buffers: BTreeMap<String, u64>,
    pub kv_buffers: BTreeMap<String, u64>,
    pub compute_buffers: BTreeMap<String, u64>,
}

/// The loading of one model.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Load {
    pub process: u32,
    pub model: u32,
    pub time_ns: u64,
    pub duration_ns: u64,
    pub major_faults: Option<u64>,
    pub disk_bytes: Option<u64>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct End {
    pub time_ns: u64,
    pub exit_code: Option<i32>,
    pub signal: Option<i32>,
    pub speeds: Speeds,
}

/// The machine's speeds, measured after the command ended.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Speeds {
    /// Reading memory with every core.
    pub memory_bytes_per_second: Option<f64>,
    /// Reading the model's file in order, past the page cache.
    pub disk_bytes_per_second: Option<f64>,
    /// Reading scattered pieces of it, of an expert's size, several at once.
    pub disk_scattered_bytes_per_second: Option<f64>,
    /// Reading one page of it.
    pub disk_latency_ns: Option<f64>,
    /// For the numbers of threads that the run used.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub by_threads: Vec<ThreadSpeeds>,
    /// By back end, the bytes a second that its maker gives for a GPU's memory.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub by_device: BTreeMap<String, f64>,
}

/// What this many threads reach in bare loops. A multiply-add is two operations.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ThreadSpeeds {
    pub threads: u32,
    pub memory_bytes_per_second: Option<f64>,
    pub int8_operations_per_second: Option<f64>,
    pub float_operations_per_second: Option<f64>,
}
