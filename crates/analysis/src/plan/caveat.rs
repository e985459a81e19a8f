//! Why a plan could not be made, and what its reader should know.

use serde::Serialize;
use tokenroof_llama::kv_type::KvTypes;

use crate::model::{Note, UnknownReads};
use crate::notices::Notice;
use crate::outliers::LeftOut;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(
        "{0}: the trace has no generated tokens, and `plan` is only for language models; record a run that generates some, or give the model instead"
    )]
    NoGeneration(String),
    #[error(
        "{0}: the trace does not show which experts generated tokens chose; give the model instead, to plan for even routing"
    )]
    NoRouting(String),
    #[error("{0}: no weight in the trace was joined to a model; give the model instead")]
    NoWeights(String),
    #[error("{0} and {1} are traces of different models; plan for each on its own")]
    OtherModel(String, String),
    #[error(
        "the model has more tensors, experts or bytes than any real one; check the file with `tokenroof inspect`"
    )]
    TooLarge,
    #[error("{0}: {cause}", cause = Self::TooLarge)]
    TooLargeInTrace(String),
    #[error("cannot plan for this model. {0} Give a whole model that generates text")]
    Unplannable(UnknownReads),
    #[error(
        "plans are for llama.cpp, which reads only GGUF; give a GGUF build of this model, or convert it with llama.cpp's convert_hf_to_gguf.py"
    )]
    NotGguf,
    #[error(
        "each expert is a tensor of its own, a layout that llama.cpp has given up; give a newer GGUF build of this model, or convert it again"
    )]
    UnpackedExperts,
    #[error(
        "another context or KV type needs the traced model's header, and its file was not found; give it with --model, which also takes a URL or an hf: name"
    )]
    NeedsModel,
    #[error(
        "this model's header does not give the size of its KV cache; record a trace with the context and KV type that you want"
    )]
    UnknownCache,
    #[error(
        "llama.cpp cannot store this model's KV cache as {0}, since the model's heads or its kind of attention rule that out; give --kv-type f16"
    )]
    RefusedKvTypes(KvTypes),
    #[error("Ollama has one type for keys and values; give --kv-type a single one, such as q8_0")]
    OllamaKvTypes,
    #[error("the model does not state its trained context; give --context a number, such as 32k")]
    NoTrainedContext,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Caveat {
    EvenRouting,
    /// No operator was timed, so the CPU's speed follows from bandwidth alone.
    Untimed,
    /// The CPU's speed follows from readings of this machine, though another's memory was given.
    SpeedsOfThisMachine,
    /// The user's llama.cpp is far slower than the one that the CPU's speed is predicted for, so none is.
    BuildLacksAvx2,
    /// llama.cpp was not asked, so the compute buffers are estimates.
    Estimated,
    /// llama.cpp was asked and gave no sizes, after this complaint if it had one.
    Unanswered {
        complaint: Option<String>,
    },
    /// llama.cpp was asked, but has not the planned GPUs, so their buffers are estimates.
    AskedWithoutGpus,
    BeyondTrainedContext {
        trained: u64,
    },
    /// The file is in a form of Ollama's, which the user's program rejects.
    NeedsOllama,
    /// The placement is one that Ollama can only find by itself.
    OllamaPlaces,
    /// Several GPUs are told apart only by their order.
    GpuOrder,
    /// A projector's compute buffer is left out.
    ProjectorBuffer,
    /// The command loads a draft or a projector whose size is not known.
    UncountedCompanion,
    /// Hardly a traced step was free of the disk.
    TracedFromDisk,
    /// The trace ran on repacked or copied weights, which `run` cannot use.
    TracedOnCopies,
    /// The context was changed, but attention costs what it did in the trace.
    TracedDepth,
    /// The prediction rests on a reading of the disk that lasted a moment.
    BriefDiskReading,
    GpuNotValidated,
    /// The speeds are not those of the traced machine.
    OtherMachine,
    FlagsAssumed,
    /// Giving a placement switches off llama.cpp's own.
    ReplacesFit,
    KvUnknown,
    OtherModels,
    Outliers(LeftOut),
    FewTokens {
        tokens: u64,
    },
    NotReplayed {
        tokens: u64,
    },
    UnseenRouting {
        steps: u64,
    },
    OtherSetup {
        trace: String,
    },
    Repeated {
        trace: String,
    },
    Notice(#[serde(skip)] Notice),
    /// What the model's header leaves in doubt.
    #[serde(rename = "notice")]
    Header(#[serde(skip)] Note),
}

impl Caveat {
    /// Whether it is of the machine or the method, and so the same for every file.
    pub(super) fn is_general(&self) -> bool {
        !matches!(
            self,
            Self::Header(_)
                | Self::NeedsOllama
                | Self::KvUnknown
                | Self::BeyondTrainedContext { .. }
        )
    }

    /// Whether it doubts the size of the KV cache, which llama.cpp's answer settles.
    pub(super) fn is_of_cache(&self) -> bool {
        matches!(self, Self::KvUnknown | Self::Header(Note::Cache(_)))
    }
}
