//! llama.cpp's flags: what each sets, what it takes, and which of them a build lists.

use std::collections::BTreeMap;

/// Every spelling of each flag, dashes included, with its environment variable.
pub type Flags = BTreeMap<String, Option<String>>;

/// A description that runs over several lines is indented further than this.
const MAX_INDENT: usize = 8;

pub(crate) const USUAL_BATCH: u64 = 2048;
pub const LEAST_BATCH: u64 = 32;
pub const USUAL_MICRO_BATCH: u64 = 512;

/// How each generation of llama.cpp is told to map its model. They reach it through a script too.
pub const MAPPING_VARIABLES: [(&str, Option<&str>); 4] = [
    ("LLAMA_ARG_LOAD_MODE", Some("mmap")),
    ("LLAMA_ARG_MMAP", Some("1")),
    ("LLAMA_ARG_NO_MMAP", None),
    ("LLAMA_ARG_DIO", None),
];

const NUMBERS: &str = "-t --threads -tb --threads-batch -td --threads-draft -tbd \
    --threads-batch-draft --threads-http -c --ctx-size -cd --ctx-size-draft -n --predict \
    --n-predict -b --batch-size -ub --ubatch-size -np --parallel -ns --sequences --keep -ts \
    --tensor-split -mg --main-gpu -ncmoe --n-cpu-moe -ncmoed --n-cpu-moe-draft --moe-cache-mib \
    -fitt --fit-target -fitc --fit-ctx --draft --draft-n --draft-max --draft-min --draft-n-min \
    --draft-p-min --spec-draft-n-max --spec-draft-n-min --spec-draft-p-min -s --seed --temp \
    --temperature --top-k --top-p --min-p --repeat-penalty --poll --poll-batch --prio --prio-batch \
    --cpu-strict -Cr --cpu-range --cache-reuse -cram --cache-ram --chunks --port --repetitions \
    --n-prompt --n-gen -pg -d --n-depth --delay -npp -ntg -npl -mmp --mmap -nkvo --no-kv-offload \
    -nopo --no-op-offload -dio --direct-io -embd --embeddings --no-host --n-ctx --n-batch \
    --n-threads --repack -ctxcp --ctx-checkpoints --swa-checkpoints -sps \
    --slot-prompt-similarity --spec-draft-p-split --draft-p-split --spec-draft-threads \
    --spec-draft-threads-batch --spec-ngram-size-n --spec-ngram-size-m --spec-ngram-min-hits \
    --spec-ngram-mod-n-min --spec-ngram-mod-n-max --spec-ngram-mod-n-match \
    --spec-ngram-simple-size-n --spec-ngram-simple-size-m --spec-ngram-simple-min-hits \
    --spec-ngram-map-k-size-n --spec-ngram-map-k-size-m --spec-ngram-map-k-min-hits \
    --spec-ngram-map-k4v-size-n --spec-ngram-map-k4v-size-m --spec-ngram-map-k4v-min-hits \
    --kv-unified-per-slot --sleep-idle-seconds";
const WORDS: &str = "-ngl --gpu-layers --n-gpu-layers -ngld --gpu-layers-draft \
    --n-gpu-layers-draft --spec-draft-ngl -ctk --cache-type-k -ctv --cache-type-v -ctkd -ctvd -fa \
    --flash-attn -sm --split-mode -dev --device -devd --device-draft --numa -fit --fit -lm \
    --load-mode -ot --override-tensor -otd --override-tensor-draft --cpu-mask --spec-type \
    -hf -hfr --hf-repo -hff --hf-file -hfd -hfrd --hf-repo-draft --pooling";
const PROMPTS: &str = "-p --prompt -sys --system-prompt -r --reverse-prompt --in-prefix \
    --in-suffix -f --file -bf --binary-file -sysf --system-prompt-file";
const SECRETS: &str = "--api-key -hft --hf-token -mu --model-url --grammar -j \
    --json-schema --chat-template --chat-template-kwargs -l --logit-bias --host --rpc";
const MODEL_FILES: &str = "-m --model -md --model-draft --spec-draft-model";

/// What a flag's value is.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum ValueKind {
    /// One, or a list.
    Numbers,
    /// A setting, a pattern of tensors or a model's name.
    Word,
    /// The user's text.
    Prompt,
    /// A key, an address or other text that is never shared.
    Secret,
    ModelFile,
}

impl ValueKind {
    pub(crate) fn of(flag: &str) -> Option<Self> {
        let lists = [
            (Self::Secret, SECRETS),
            (Self::Prompt, PROMPTS),
            (Self::ModelFile, MODEL_FILES),
            (Self::Word, WORDS),
            (Self::Numbers, NUMBERS),
        ];
        let found = lists.into_iter().find(|(_, list)| is_listed(list, flag));
        found.map(|(kind, _)| kind)
    }

    /// Then the next word is the value, even if it looks like a flag.
    pub(crate) fn is_free_text(self) -> bool {
        matches!(self, Self::Prompt | Self::Secret)
    }
}

/// One thing that flags set.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Knob {
    Model,
    /// A model that llama.cpp downloads.
    RemoteModel,
    RemoteFile,
    Threads,
    BatchThreads,
    GpuLayers,
    CpuMoe,
    AllCpuMoe,
    OverrideTensor,
    Context,
    Batch,
    MicroBatch,
    KeyType,
    ValueType,
    FlashAttention,
    Repack,
    NoRepack,
    Mmap,
    NoMmap,
    Mlock,
    LoadMode,
    DirectIo,
    Fit,
    TensorSplit,
    SplitMode,
    Devices,
    NoOpOffload,
    NoKvOffload,
    Slots,
    UnifiedCache,
    SplitCache,
    SwaFull,
    PromptCache,
    Checkpoints,
    Draft,
    RemoteDraft,
    DraftLayers,
    DraftKeyType,
    DraftValueType,
    Speculation,
    Projector,
    RemoteProjector,
    NoProjectorOffload,
    Offline,
    DraftTokens,
    Embeddings,
    LazyMode,
    ExpertCache,
    UsualSpeculation,
    NoPromptReuse,
    Host,
    Port,
    /// What a client needs to know to be let in.
    Access,
}

impl Knob {
    /// Any of these has a server draft.
    pub const DRAFTING: [Self; 4] = [
        Self::Draft,
        Self::RemoteDraft,
        Self::Speculation,
        Self::UsualSpeculation,
    ];

    /// The spellings, the one to advise first, and what follows `LLAMA_ARG_` in current builds.
    pub(crate) fn names(self) -> (&'static str, Option<&'static str>) {
        match self {
            Self::Model => ("-m --model", Some("MODEL")),
            Self::RemoteModel => ("-hf -hfr --hf-repo -mu --model-url -dr --docker-repo", None),
            Self::RemoteFile => ("-hff --hf-file", None),
            Self::Threads => ("-t --threads", Some("THREADS")),
            Self::BatchThreads => ("-tb --threads-batch", None),
            Self::GpuLayers => ("-ngl --gpu-layers --n-gpu-layers", Some("N_GPU_LAYERS")),
            Self::CpuMoe => ("--n-cpu-moe -ncmoe", Some("N_CPU_MOE")),
            Self::AllCpuMoe => ("--cpu-moe -cmoe", Some("CPU_MOE")),
            Self::OverrideTensor => ("-ot --override-tensor", Some("OVERRIDE_TENSOR")),
            Self::Context => ("-c --ctx-size", Some("CTX_SIZE")),
            Self::Batch => ("-b --batch-size", Some("BATCH")),
            Self::MicroBatch => ("-ub --ubatch-size", Some("UBATCH")),
            Self::KeyType => ("-ctk --cache-type-k", Some("CACHE_TYPE_K")),
            Self::ValueType => ("-ctv --cache-type-v", Some("CACHE_TYPE_V")),
            Self::FlashAttention => ("-fa --flash-attn", Some("FLASH_ATTN")),
            Self::Repack => ("--repack", Some("REPACK")),
            Self::NoRepack => ("--no-repack -nr", Some("REPACK")),
            Self::Mmap => ("--mmap -mmp", Some("MMAP")),
            Self::NoMmap => ("--no-mmap", None),
            Self::Mlock => ("--mlock", None),
            Self::LoadMode => ("--load-mode -lm", Some("LOAD_MODE")),
            Self::DirectIo => ("--direct-io -dio", None),
            Self::Fit => ("--fit --fit-target", Some("FIT")),
            Self::TensorSplit => ("-ts --tensor-split", Some("TENSOR_SPLIT")),
            Self::SplitMode => ("-sm --split-mode", Some("SPLIT_MODE")),
            Self::Devices => ("--device -dev", Some("DEVICE")),
            Self::NoOpOffload => ("--no-op-offload -nopo", None),
            Self::NoKvOffload => ("--no-kv-offload -nkvo", None),
            Self::Slots => ("-np --parallel", Some("N_PARALLEL")),
            Self::UnifiedCache => ("--kv-unified -kvu", None),
            Self::SplitCache => ("--no-kv-unified -no-kvu", None),
            Self::SwaFull => ("--swa-full", None),
            Self::PromptCache => ("--cache-ram -cram", Some("CACHE_RAM")),
            Self::Checkpoints => (
                "--ctx-checkpoints -ctxcp --swa-checkpoints",
                Some("CTX_CHECKPOINTS"),
            ),
            Self::Draft => ("-md --model-draft --spec-draft-model", None),
            Self::RemoteDraft => ("-hfd -hfrd --hf-repo-draft --spec-draft-hf", None),
            Self::DraftLayers => (
                "-ngld --gpu-layers-draft --n-gpu-layers-draft --spec-draft-ngl",
                None,
            ),
            Self::DraftKeyType => ("-ctkd --cache-type-k-draft --spec-draft-type-k", None),
            Self::DraftValueType => ("-ctvd --cache-type-v-draft --spec-draft-type-v", None),
            Self::Speculation => ("--spec-type", None),
            Self::Projector => ("--mmproj -mm", None),
            Self::RemoteProjector => ("--mmproj-url -mmu", None),
            Self::NoProjectorOffload => ("--no-mmproj-offload", None),
            Self::DraftTokens => ("--spec-draft-n-max --draft-max --draft --draft-n", None),
            Self::Embeddings => ("--embedding --embeddings --pooling", None),
            Self::LazyMode => ("--lazy-mode -lzm", None),
            Self::ExpertCache => ("--moe-cache-mib", None),
            Self::UsualSpeculation => ("--spec-default", None),
            Self::NoPromptReuse => ("--no-cache-prompt", None),
            Self::Host => ("--host", None),
            Self::Port => ("--port", None),
            Self::Access => (
                "--api-key --api-key-file --api-prefix --ssl-key-file --ssl-cert-file",
                None,
            ),
            Self::Offline => ("--offline", None),
        }
    }

    /// The others that a new value of this one makes wrong.
    pub(crate) fn displaces(self) -> &'static [Self] {
        match self {
            Self::Threads => &[Self::BatchThreads],
            Self::GpuLayers => &[
                Self::CpuMoe,
                Self::AllCpuMoe,
                Self::OverrideTensor,
                Self::TensorSplit,
                Self::ExpertCache,
            ],
            Self::TensorSplit => &[Self::SplitMode],
            Self::Speculation => &Self::DRAFTING,
            Self::UnifiedCache => &[Self::SplitCache],
            _ => &[],
        }
    }
}

pub(crate) fn is_listed(list: &str, flag: &str) -> bool {
    // llama.cpp reads `_` in a long flag as `-`.
    let flag = flag.replace('_', "-");
    list.split(' ').any(|known| known == flag)
}

pub fn skips_warmup(words: &[String]) -> bool {
    words.iter().any(|word| word == "--no-warmup")
}

/// The flags in the text of a `--help`.
pub fn parse(help: &str) -> Flags {
    let mut flags = Flags::new();
    let mut spellings = Vec::new();
    for line in help.lines() {
        let text = line.trim_start();
        if line.len() - text.len() <= MAX_INDENT && text.starts_with('-') {
            spellings.clear();
            for word in text.split_whitespace().take_while(|word| is_flag(word)) {
                spellings.push(word.trim_end_matches(','));
                flags.insert(word.trim_end_matches(',').to_owned(), None);
                if !word.ends_with(',') {
                    break;
                }
            }
        }
        if let Some(rest) = text.strip_prefix("(env: ")
            && let Some((variable, _)) = rest.split_once(')')
        {
            for &flag in &spellings {
                flags.insert(flag.to_owned(), Some(variable.to_owned()));
            }
        }
    }
    flags
}

fn is_flag(word: &str) -> bool {
    let name = word.strip_prefix("--").or(word.strip_prefix('-'));
    name.is_some_and(|name| name.starts_with(|first: char| first.is_ascii_alphabetic()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_is_listed_with_its_variable() {
        let help = "----- common params -----\r\n\r\n\
            -t,    --threads N      the threads, unless\r\n                  --other is given\r\n\
            \x20                 (env: THREADS)\r\n\
            --mmap, --no-mmap       --not-a-flag\r\n  -pg <pp,tg>     (default: )\r\n";
        let threads = Some("THREADS".to_owned());
        let expected = [
            ("-t", threads.clone()),
            ("--threads", threads),
            ("--mmap", None),
            ("--no-mmap", None),
            ("-pg", None),
        ];
        assert_eq!(
            parse(help),
            expected
                .map(|(flag, variable)| (flag.to_owned(), variable))
                .into()
        );
    }
}
