//! A llama.cpp command line, and the flags that its build accepts.

use std::collections::BTreeMap;

use serde::Serialize;
use tokenroof_trace::Process;

use crate::by_model::file_name;
use crate::model::KvTypes;

/// Flags whose value is the user's text, and may look like a flag.
const TAKING_TEXT: [&str; 8] = [
    "-p",
    "--prompt",
    "-sys",
    "--system-prompt",
    "-r",
    "--reverse-prompt",
    "--in-prefix",
    "--in-suffix",
];

/// One thing that flags set.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Knob {
    Model,
    /// A model that llama.cpp downloads.
    RemoteModel,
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
}

impl Knob {
    /// The spellings, the one to advise first, and what follows `LLAMA_ARG_` in current builds.
    fn names(self) -> (&'static [&'static str], Option<&'static str>) {
        match self {
            Self::Model => (&["-m", "--model"], Some("MODEL")),
            Self::RemoteModel => (
                &[
                    "-hf",
                    "-hfr",
                    "--hf-repo",
                    "-mu",
                    "--model-url",
                    "-dr",
                    "--docker-repo",
                ],
                None,
            ),
            Self::Threads => (&["-t", "--threads"], Some("THREADS")),
            Self::BatchThreads => (&["-tb", "--threads-batch"], None),
            Self::GpuLayers => (
                &["-ngl", "--gpu-layers", "--n-gpu-layers"],
                Some("N_GPU_LAYERS"),
            ),
            Self::CpuMoe => (&["--n-cpu-moe", "-ncmoe"], Some("N_CPU_MOE")),
            Self::AllCpuMoe => (&["--cpu-moe", "-cmoe"], Some("CPU_MOE")),
            Self::OverrideTensor => (&["-ot", "--override-tensor"], Some("OVERRIDE_TENSOR")),
            Self::Context => (&["-c", "--ctx-size"], Some("CTX_SIZE")),
            Self::Batch => (&["-b", "--batch-size"], Some("BATCH")),
            Self::MicroBatch => (&["-ub", "--ubatch-size"], Some("UBATCH")),
            Self::KeyType => (&["-ctk", "--cache-type-k"], Some("CACHE_TYPE_K")),
            Self::ValueType => (&["-ctv", "--cache-type-v"], Some("CACHE_TYPE_V")),
            Self::FlashAttention => (&["-fa", "--flash-attn"], Some("FLASH_ATTN")),
            Self::Repack => (&["--repack"], Some("REPACK")),
            Self::NoRepack => (&["--no-repack", "-nr"], Some("REPACK")),
            Self::Mmap => (&["--mmap", "-mmp"], Some("MMAP")),
            Self::NoMmap => (&["--no-mmap"], None),
            Self::Mlock => (&["--mlock"], None),
            Self::LoadMode => (&["--load-mode", "-lm"], None),
            Self::DirectIo => (&["--direct-io", "-dio"], None),
            Self::Fit => (&["--fit", "--fit-target"], Some("FIT")),
        }
    }

    /// The others that a new value of this one makes wrong.
    fn displaces(self) -> &'static [Self] {
        match self {
            Self::Threads => &[Self::BatchThreads],
            Self::GpuLayers => &[Self::CpuMoe, Self::AllCpuMoe, Self::OverrideTensor],
            _ => &[],
        }
    }
}

/// A flag to add.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Setting {
    #[serde(skip)]
    pub knob: Knob,
    pub flag: &'static str,
    pub value: Option<String>,
    /// The environment variable that does the same, and its value.
    pub variable: Option<(String, String)>,
}

#[derive(Clone, Debug, Default)]
pub struct CommandLine {
    pub words: Vec<String>,
    /// From the program's `--help`. Without them, a current build is assumed.
    pub flags: Option<BTreeMap<String, Option<String>>>,
}

impl CommandLine {
    pub fn of(process: &Process) -> Self {
        Self {
            words: process.command.clone(),
            flags: process.flags.clone().filter(|flags| !flags.is_empty()),
        }
    }

    /// The position of llama.cpp's program, which may stand behind a wrapper such as `taskset`.
    pub fn program(words: &[String]) -> usize {
        words.iter().position(|word| is_llama(word)).unwrap_or(0)
    }

    /// Whether the words are llama.cpp's own, and not those of a script or another host.
    pub fn is_llama(&self) -> bool {
        self.flags.is_some() || self.words.iter().any(|word| is_llama(word))
    }

    /// Has the command load `path` if it names no model, or with `replaces` if it names a file.
    pub(super) fn name_model(&mut self, path: &str, replaces: bool) {
        if !self.is_llama() {
            return;
        }
        let given = self
            .find(Knob::Model)
            .pop()
            .filter(|words| words.len() == 2);
        match given {
            Some(words) if replaces => self.words[words.start + 1] = path.to_owned(),
            None if !self.mentions(Knob::RemoteModel) => {
                self.words.extend(["-m", path].map(String::from));
            }
            _ => {}
        }
    }

    /// Without the flags that keep llama.cpp from mapping its model.
    #[must_use]
    pub fn mapped(&self) -> Self {
        // llama-bench's flag takes a value, and is on by default.
        let switched = self.value(Knob::Mmap).map(|_| Knob::Mmap);
        let knobs = [Knob::NoMmap, Knob::LoadMode, Knob::DirectIo]
            .into_iter()
            .chain(switched);
        self.without(&Vec::from_iter(knobs))
    }

    /// `llama-bench` has a parser of its own, where every flag takes a value.
    fn is_bench(&self) -> bool {
        (self.flags.as_ref()).is_some_and(|flags| flags.contains_key("--n-gen"))
    }

    fn spelling(&self, knob: Knob) -> Option<&'static str> {
        let listed = |flag: &&str| {
            self.flags
                .as_ref()
                .is_none_or(|all| all.contains_key(*flag))
        };
        knob.names().0.iter().copied().find(listed)
    }

    pub fn accepts(&self, knob: Knob) -> bool {
        self.spelling(knob).is_some()
    }

    /// `-ngl` once counted the output layer last. It changed in the week that `--fit` came.
    pub(super) fn offloads_output_first(&self) -> bool {
        self.accepts(Knob::Fit) || self.accepts(Knob::CpuMoe) && self.is_bench()
    }

    /// `None` if the build has no such flag.
    pub fn setting(&self, knob: Knob, value: impl ToString) -> Option<Setting> {
        let (flag, value) = (self.spelling(knob)?, value.to_string());
        let variable = match &self.flags {
            Some(flags) => flags[flag].clone(),
            None => knob.names().1.map(|name| format!("LLAMA_ARG_{name}")),
        };
        Some(Setting {
            knob,
            flag,
            variable: variable.map(|name| (name, value.clone())),
            value: Some(value),
        })
    }

    /// A flag without a value.
    fn switch(&self, knob: Knob) -> Option<Setting> {
        let mut setting = self.setting(knob, 1)?;
        setting.value = None;
        if let Some((name, value)) = &mut setting.variable
            && setting.flag.starts_with("--no-")
            && !name.contains("_NO_")
        {
            *value = "0".into();
        }
        Some(setting)
    }

    /// `None` for switching it off in an old build, where that is the absence of a flag.
    pub(super) fn flash_attention(&self, on: bool) -> Option<Setting> {
        if self.is_bench() {
            return self.setting(Knob::FlashAttention, u8::from(on));
        }
        // It has taken a value since a few weeks after `--n-cpu-moe` came.
        match (self.accepts(Knob::CpuMoe), on) {
            (true, _) => self.setting(Knob::FlashAttention, if on { "on" } else { "off" }),
            (false, true) => self.switch(Knob::FlashAttention),
            (false, false) => None,
        }
    }

    /// Whether flash attention is switched off, or not switched on where that is needed.
    pub(super) fn lacks_flash_attention(&self) -> bool {
        let off_by_default = !self.accepts(Knob::CpuMoe) || self.is_bench();
        off_by_default && !self.mentions(Knob::FlashAttention)
            || matches!(
                self.value(Knob::FlashAttention),
                Some("off" | "0" | "false" | "disabled")
            )
    }

    /// What makes llama.cpp read its weights from the mapped file, where `run` can manage them.
    pub(super) fn mapping_settings(&self) -> Vec<Setting> {
        let settings = match self.is_bench() {
            true => [self.setting(Knob::Repack, 0), self.setting(Knob::Mmap, 1)],
            false => [
                self.switch(Knob::NoRepack),
                self.flags.as_ref().and(self.switch(Knob::Mmap)),
            ],
        };
        settings.into_iter().flatten().collect()
    }

    /// The words from each of the knob's flags to the end of its value.
    fn find(&self, knob: Knob) -> Vec<std::ops::Range<usize>> {
        let mut found = Vec::new();
        let mut at = Self::program(&self.words) + 1;
        while let Some(word) = self.words.get(at) {
            let is_value = |next: &String| !next.starts_with('-') || next.parse::<i64>().is_ok();
            let has_value = TAKING_TEXT.contains(&word.as_str())
                || word.starts_with('-') && self.words.get(at + 1).is_some_and(is_value);
            let end = self.words.len().min(at + 1 + usize::from(has_value));
            // llama.cpp reads `_` in a long flag as `-`.
            if knob.names().0.contains(&word.replace('_', "-").as_str()) {
                found.push(at..end);
            }
            at = end;
        }
        found
    }

    pub(super) fn mentions(&self, knob: Knob) -> bool {
        !self.find(knob).is_empty()
    }

    pub fn value(&self, knob: Knob) -> Option<&str> {
        let words = &self.words[self.find(knob).pop()?];
        words.get(1).map(String::as_str)
    }

    pub(super) fn number(&self, knob: Knob) -> Option<u64> {
        self.value(knob)?.parse().ok().filter(|&number| number > 0)
    }

    pub(super) fn context(&self) -> Option<u64> {
        self.number(Knob::Context)
            .filter(|&tokens| tokens <= u32::MAX.into())
    }

    /// `None` if the command sets neither.
    pub(super) fn kv_types(&self) -> Option<KvTypes> {
        let names = match [Knob::KeyType, Knob::ValueType].map(|knob| self.value(knob)) {
            [None, None] => return None,
            names => names.map(|name| name.unwrap_or("f16")),
        };
        names.join(",").parse().ok()
    }

    pub(super) fn without(&self, knobs: &[Knob]) -> Self {
        let dropped: Vec<_> = knobs.iter().flat_map(|&knob| self.find(knob)).collect();
        let words = (self.words.iter().enumerate())
            .filter(|(at, _)| !dropped.iter().any(|range| range.contains(at)));
        Self {
            words: words.map(|(_, word)| word.clone()).collect(),
            flags: self.flags.clone(),
        }
    }

    /// The words with `settings` in place of whatever they said of the same things.
    pub fn with(&self, settings: &[Setting]) -> Vec<String> {
        let knobs = settings.iter().flat_map(|setting| {
            let displaced = setting.knob.displaces().iter().copied();
            displaced.chain([setting.knob])
        });
        let mut words = self.without(&knobs.collect::<Vec<_>>()).words;
        words.extend(settings.iter().flat_map(Setting::words));
        words
    }
}

fn is_llama(word: &str) -> bool {
    let name = file_name(word);
    (name == "llama" || name.starts_with("llama-")) && !name.to_lowercase().ends_with(".gguf")
}

impl Setting {
    pub fn words(&self) -> impl Iterator<Item = String> {
        [self.flag.to_owned()].into_iter().chain(self.value.clone())
    }
}
