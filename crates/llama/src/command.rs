//! A llama.cpp command line, and the flags that its build accepts.

use std::ops::Range;

use serde::Serialize;

use crate::flags::{self, Flags, Knob, USUAL_BATCH, USUAL_MICRO_BATCH, ValueKind};
use crate::kv_type::{KvType, KvTypes};
use crate::program;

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
}

impl CommandLine {
    pub fn new(words: &[String], flags: Option<&Flags>) -> Self {
        Self {
            words: words.to_vec(),
            flags: flags.filter(|flags| !flags.is_empty()).cloned(),
        }
    }

    /// Runs the program's `--help` for its flags, if it is one of llama.cpp's.
    pub fn asking(words: &[String]) -> Self {
        let help = program::answer(Self::new(words, None).program().as_ref(), "--help");
        Self::new(words, help.map(|help| flags::parse(&help)).as_ref())
    }

    /// Of llama.cpp's program, which may stand behind a wrapper such as `taskset`.
    fn position(&self) -> Option<usize> {
        self.words.iter().position(|word| program::is_llama(word))
    }

    /// llama.cpp's program, or else the first word.
    pub fn program(&self) -> &str {
        let word = self.words.get(self.position().unwrap_or(0));
        word.map_or("", String::as_str)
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
        self.flags.iter().any(|flags| flags.contains_key("--n-gen"))
    }

    fn spelling(&self, knob: Knob) -> Option<&'static str> {
        let listed = |flag: &&str| self.flags.iter().all(|flags| flags.contains_key(*flag));
        knob.names().0.split(' ').find(listed)
    }

    pub fn accepts(&self, knob: Knob) -> bool {
        self.spelling(knob).is_some()
    }

    /// `-ngl` once counted the output layer last. It changed in the week that `--fit` came.
    pub fn offloads_output_first(&self) -> bool {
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
        let off_by_default = !self.accepts(Knob::CpuMoe) || self.is_bench();
        match self.value(Knob::FlashAttention) {
            Some(value) => matches!(value, "off" | "0" | "false" | "disabled"),
            None => off_by_default && !self.mentions(Knob::FlashAttention),
        }
    }

    /// What makes llama.cpp read its weights from the mapped file, where `run` can manage them.
    pub fn mapping_settings(&self) -> Vec<Setting> {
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
    fn find(&self, knob: Knob) -> Vec<Range<usize>> {
        let mut found = Vec::new();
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

    fn number(&self, knob: Knob) -> Option<u64> {
        self.value(knob)?.parse().ok().filter(|&number| number > 0)
    }

    pub fn context(&self) -> Option<u64> {
        let context = self.number(Knob::Context);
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
        let names = match [Knob::KeyType, Knob::ValueType].map(|knob| self.value(knob)) {
            [None, None] => return None,
            names => names.map(|name| name.unwrap_or(KvType::F16.name())),
        };
        names.join(",").parse().ok()
    }

    /// What must be added for a cache of these types.
    pub fn kv_type_settings(&self, types: KvTypes) -> Vec<Setting> {
        let mut settings = Vec::new();
        let names = [types.key_type, types.value_type].map(KvType::name);
        for (knob, name) in [Knob::KeyType, Knob::ValueType].into_iter().zip(names) {
            if self.value(knob).unwrap_or(KvType::F16.name()) != name {
                settings.extend(self.setting(knob, name));
            }
        }
        if types.need_flash_attention() && self.lacks_flash_attention() {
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

impl Setting {
    pub fn words(&self) -> impl Iterator<Item = String> {
        [self.flag.to_owned()].into_iter().chain(self.value.clone())
    }
}
