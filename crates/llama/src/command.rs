//! A llama.cpp command line, and the flags that its build accepts.

use std::ops::Range;

use serde::Serialize;

use crate::dialect::Dialect;
use crate::flags::{self, Flags, Knob, USUAL_BATCH, USUAL_MICRO_BATCH, ValueKind};
use crate::kv_cache::CacheSettings;
use crate::kv_type::{KvType, KvTypes};
use crate::program::{self, Role};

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
    pub flags: Option<Flags>,
    pub dialect: Dialect,
}

impl CommandLine {
    pub fn new(words: &[String], flags: Option<&Flags>) -> Self {
        let mut command = Self {
            words: words.to_vec(),
            flags: flags.filter(|flags| !flags.is_empty()).cloned(),
            dialect: Dialect::LlamaCpp,
        };
        if !command.is_llama() {
            command.dialect = Dialect::of(words);
        }
        command
    }

    pub fn ollama() -> Self {
        Self::new(&["ollama", "serve"].map(String::from), None)
    }

    /// Runs the program's `--help` for its flags, if it is one of llama.cpp's.
    pub fn asking(words: &[String]) -> Self {
        let command = Self::new(words, None);
        let help = program::answer(command.program().as_ref(), command.own_words(), "--help");
        Self::new(words, help.map(|help| flags::parse(&help)).as_ref())
    }

    /// Of llama.cpp's program, which may stand behind a wrapper such as `taskset`.
    fn position(&self) -> Option<usize> {
        let starts =
            |words: &[String]| program::is_llama(&words[0]) || program::start(words).len() > 1;
        (0..self.words.len()).find(|&at| starts(&self.words[at..]))
    }

    /// From llama.cpp's program on.
    fn own_words(&self) -> &[String] {
        &self.words[self.position().unwrap_or(0)..]
    }

    pub fn role(&self) -> Option<Role> {
        let (program, arguments) = self.own_words().split_first()?;
        Role::of(program, arguments)
    }

    /// llama.cpp's program, or else the first word.
    pub fn program(&self) -> &str {
        self.own_words().first().map_or("", String::as_str)
    }

    /// Whether the words are llama.cpp's own, and not those of a script or another host.
    pub fn is_llama(&self) -> bool {
        self.flags.is_some() || self.position().is_some()
    }

    /// Has the command load `path` if it names no model, or with `replaces` if it names a file.
    pub fn name_model(&mut self, path: &str, replaces: bool) {
        if !self.is_llama() {
            return;
        }
        let given = self.find(Knob::Model).pop();
        match given.filter(|words| words.len() == 2) {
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
        let mut knobs = vec![Knob::NoMmap, Knob::LoadMode, Knob::DirectIo];
        knobs.extend(self.value(Knob::Mmap).map(|_| Knob::Mmap));
        self.without(&knobs)
    }

    /// `llama-bench` has a parser of its own, where every flag takes a value.
    fn is_bench(&self) -> bool {
        let lists_tests = self.flags.iter().any(|flags| flags.contains_key("--n-gen"));
        lists_tests || self.role() == Some(Role::Bench)
    }

    fn spelling(&self, knob: Knob) -> Option<&'static str> {
        let listed = |flag: &&str| self.flags.iter().all(|flags| flags.contains_key(*flag));
        let found = knob.names().0.split(' ').find(listed);
        found.filter(|_| self.dialect.has(knob) && !(knob == Knob::Context && self.is_bench()))
    }

    pub fn accepts(&self, knob: Knob) -> bool {
        self.spelling(knob).is_some()
    }

    /// `-ngl` once counted the output layer last. It changed in the week that `--fit` came.
    pub fn offloads_output_first(&self) -> bool {
        self.dialect != Dialect::LlamaCpp
            || self.accepts(Knob::Fit)
            || self.accepts(Knob::CpuMoe) && self.is_bench()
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

    /// `llama-bench` takes a comma to part the values that it tries.
    pub fn list_setting(&self, knob: Knob, values: &[u32]) -> Option<Setting> {
        let values = Vec::from_iter(values.iter().map(u32::to_string));
        self.setting(knob, values.join(if self.is_bench() { "/" } else { "," }))
    }

    /// A flag that takes no value, except in `llama-bench`.
    pub fn switch(&self, knob: Knob) -> Option<Setting> {
        let mut setting = self.setting(knob, 1)?;
        if self.is_bench() {
            return Some(setting);
        }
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
    pub fn flash_attention(&self, on: bool) -> Option<Setting> {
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
    pub fn lacks_flash_attention(&self) -> bool {
        // `llama-bench` kept it off for longer than the others did.
        let is_old_bench = self.is_bench() && !self.accepts(Knob::LoadMode);
        let is_wrapped = self.dialect != Dialect::LlamaCpp;
        let off_by_default = !self.accepts(Knob::CpuMoe) || is_old_bench || is_wrapped;
        match self.value(Knob::FlashAttention) {
            Some(value) => matches!(value, "off" | "0" | "false" | "disabled"),
            None => off_by_default && !self.mentions(Knob::FlashAttention),
        }
    }

    /// What makes llama.cpp read its weights from the mapped file, where `run` can manage them.
    pub fn mapping_settings(&self, has_integrated_gpu: bool) -> Vec<Setting> {
        let unpacked = match self.is_bench() {
            true => self.setting(Knob::Repack, 0),
            false => self.switch(Knob::NoRepack),
        };
        // The default load mode does not map beside an integrated GPU.
        let mapped = || {
            self.setting(Knob::LoadMode, "mmap")
                .or(self.switch(Knob::Mmap))
        };
        let is_known = self.flags.is_some() || self.dialect != Dialect::LlamaCpp;
        let is_needed = has_integrated_gpu || self.mentions(Knob::LoadMode);
        unpacked
            .into_iter()
            .chain((is_known || is_needed).then(mapped).flatten())
            .collect()
    }

    /// The words from each of the knob's flags to the end of its value.
    fn find(&self, knob: Knob) -> Vec<Range<usize>> {
        let mut found = Vec::new();
        if self.dialect != Dialect::LlamaCpp {
            return found;
        }
        let mut at = self.position().unwrap_or(0) + 1;
        while let Some(word) = self.words.get(at) {
            let is_value = |next: &String| !next.starts_with('-') || next.parse::<i64>().is_ok();
            let has_value = ValueKind::of(word).is_some_and(ValueKind::is_free_text)
                || word.starts_with('-') && self.words.get(at + 1).is_some_and(is_value);
            let end = self.words.len().min(at + 1 + usize::from(has_value));
            if flags::is_listed(knob.names().0, word) {
                found.push(at..end);
            }
            at = end;
        }
        found
    }

    pub fn mentions(&self, knob: Knob) -> bool {
        !self.find(knob).is_empty()
    }

    pub fn value(&self, knob: Knob) -> Option<&str> {
        let words = &self.words[self.find(knob).pop()?];
        words.get(1).map(String::as_str)
    }

    /// `llama-bench` switches such a flag off with a 0.
    pub(crate) fn is_on(&self, knob: Knob) -> bool {
        self.mentions(knob) && self.value(knob) != Some("0")
    }

    pub fn number(&self, knob: Knob) -> Option<u64> {
        self.value(knob)?.parse().ok().filter(|&number| number > 0)
    }

    pub fn context(&self) -> Option<u64> {
        let in_python = || {
            self.words.windows(2).rfind(|pair| pair[0] == "--n_ctx")?[1]
                .parse()
                .ok()
        };
        let context = self.number(Knob::Context).or_else(in_python);
        context.filter(|&tokens| tokens <= u32::MAX.into())
    }

    pub fn batch(&self) -> u64 {
        self.number(Knob::Batch).unwrap_or(USUAL_BATCH)
    }

    /// llama.cpp cuts it down to [`Self::batch`].
    pub fn micro_batch(&self) -> u64 {
        self.number(Knob::MicroBatch).unwrap_or(USUAL_MICRO_BATCH)
    }

    /// `None` if the command sets neither.
    pub fn kv_types(&self) -> Option<KvTypes> {
        self.types([Knob::KeyType, Knob::ValueType])
    }

    pub fn draft_kv_types(&self) -> KvTypes {
        self.types([Knob::DraftKeyType, Knob::DraftValueType])
            .unwrap_or_default()
    }

    fn types(&self, knobs: [Knob; 2]) -> Option<KvTypes> {
        let names = match knobs.map(|knob| self.value(knob)) {
            [None, None] => return None,
            names => names.map(|name| name.unwrap_or(KvType::F16.name())),
        };
        names.join(",").parse().ok()
    }

    /// How many drafts and projectors it loads beside the model.
    pub fn companions(&self) -> usize {
        let has_projector = self.mentions(Knob::Projector) || self.mentions(Knob::RemoteProjector);
        usize::from(self.has_draft()) + usize::from(has_projector)
    }

    /// Whether it drafts with a second context: a draft model's, or one for MTP.
    pub fn drafts_with_weights(&self) -> bool {
        self.has_draft() || self.drafts_itself()
    }

    /// Its flags that switch drafting on, each in its usual spelling.
    pub fn drafting_flags(&self) -> Vec<&'static str> {
        let given = Knob::DRAFTING
            .into_iter()
            .filter(|&knob| self.mentions(knob));
        given.filter_map(|knob| self.spelling(knob)).collect()
    }

    fn has_draft(&self) -> bool {
        self.mentions(Knob::Draft) || self.mentions(Knob::RemoteDraft)
    }

    /// Whether it drafts with the model's own layers for that (MTP).
    pub fn drafts_itself(&self) -> bool {
        !self.has_draft() && self.speculates().any(|kind| kind == "draft-mtp")
    }

    /// The kinds of `--spec-type`.
    pub(crate) fn speculates(&self) -> impl Iterator<Item = &str> {
        self.value(Knob::Speculation).unwrap_or_default().split(',')
    }

    /// Whether a weight takes memory only once it is read.
    pub(crate) fn leaves_weights_in_file(&self) -> bool {
        let loads = [Knob::NoMmap, Knob::Mlock, Knob::DirectIo]
            .into_iter()
            .any(|knob| self.is_on(knob));
        !loads && matches!(self.value(Knob::LoadMode), None | Some("auto" | "mmap"))
    }

    /// Without a list of devices that is not of this many GPUs.
    #[must_use]
    pub fn for_gpus(self, count: usize) -> Self {
        match self.value(Knob::Devices) {
            Some(list) if list == "none" || list.split([',', '/']).count() != count => {
                self.without(&[Knob::Devices])
            }
            _ => self,
        }
    }

    /// What must be added for this cache's types and its kind of attention.
    pub fn cache_settings(&self, cache: &CacheSettings) -> Vec<Setting> {
        let types = cache.types;
        let mut settings = Vec::new();
        let names = [types.key_type, types.value_type].map(KvType::name);
        for (knob, name) in [Knob::KeyType, Knob::ValueType].into_iter().zip(names) {
            if self.value(knob).unwrap_or(KvType::F16.name()) != name {
                settings.extend(self.setting(knob, name));
            }
        }
        let is_wanted = self.dialect != Dialect::LlamaCpp && cache.flash_attention;
        if (is_wanted || types.need_flash_attention()) && self.lacks_flash_attention() {
            settings.extend(self.flash_attention(true));
        }
        settings
    }

    #[must_use]
    pub fn without(&self, knobs: &[Knob]) -> Self {
        let mut kept = self.clone();
        let mut dropped: Vec<_> = knobs.iter().flat_map(|&knob| self.find(knob)).collect();
        dropped.sort_by_key(|words| words.start);
        dropped.dedup();
        for words in dropped.into_iter().rev() {
            kept.words.drain(words);
        }
        kept
    }

    /// llama.cpp's program, without a wrapper, and with these flags alone.
    pub(crate) fn only(&self, knobs: &[Knob]) -> Vec<String> {
        let mut kept: Vec<_> = knobs.iter().flat_map(|&knob| self.find(knob)).collect();
        kept.sort_by_key(|words| words.start);
        let flags = kept.into_iter().flat_map(|words| &self.words[words]);
        program::start(self.own_words())
            .iter()
            .chain(flags)
            .cloned()
            .collect()
    }

    /// With `settings` in place of whatever it said of the same things.
    #[must_use]
    pub fn changed(&self, settings: &[Setting]) -> Self {
        let knobs = settings.iter().flat_map(|setting| {
            let displaced = setting.knob.displaces().iter().copied();
            displaced.chain([setting.knob])
        });
        let mut changed = self.without(&knobs.collect::<Vec<_>>());
        if self.dialect == Dialect::LlamaCpp {
            changed
                .words
                .extend(settings.iter().flat_map(Setting::words));
        }
        changed
    }
}

impl Setting {
    pub fn words(&self) -> impl Iterator<Item = String> {
        [self.flag.to_owned()].into_iter().chain(self.value.clone())
    }
}
