//! Why a plan could not be made, and what its reader should know.

use serde::Serialize;

use crate::model::{Note, UnknownReads};
use crate::notices::Notice;
use crate::outliers::LeftOut;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(
        "{0}: the trace has no generated tokens; record a run that generates some, or give the model instead"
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
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Caveat {
    EvenRouting,
    /// No operator was timed, so speeds follow from bandwidth alone.
    Untimed,
    /// Hardly a traced step was free of the disk.
    TracedFromDisk,
    /// The trace ran on repacked or copied weights, which `run` cannot use.
    TracedOnCopies,
    /// The context was changed, but attention costs what it did in the trace.
    TracedDepth,
    /// The prediction rests on a reading of the disk that lasted a moment.
    BriefDiskReading,
    /// The disk is faster than pages are taken to be handled.
    BoundByPages,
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
