//! From a plan's options to what the analysis needs for one model.

use std::ffi::OsStr;
use std::path::Path;

use anyhow::{Context, bail};
use tokenroof_analysis::plan::{self, Companion, Speeds, Subject};
use tokenroof_llama::command::CommandLine;
use tokenroof_llama::dialect::Dialect;
use tokenroof_llama::flags::Knob;
use tokenroof_llama::{needs_ollama, program};
use tokenroof_machine::gpu::{self, Gpu};
use tokenroof_machine::memory::Memory;
use tokenroof_model::{Model, Reader, Source};

use super::{Observer, Options, hardware, speeds, warn};
use crate::WrongCall;

/// The cores beside an integrated GPU cannot use all of their memory's bandwidth.
const CPU_SHARE_OF_UNIFIED: f64 = 0.5;

/// What is the same for every model.
pub(super) struct Request<'a> {
    pub(super) options: &'a Options,
    /// As the user gave it.
    pub(super) command: Option<CommandLine>,
    pub(super) speeds: Speeds,
    pub(super) memory: Memory,
    gpus: Option<Vec<Gpu>>,
    companions: Vec<Companion>,
}

impl<'a> Request<'a> {
    pub(super) fn new(
        options: &'a Options,
        has_traces: bool,
        observe: Observer,
    ) -> anyhow::Result<Self> {
        let here = || {
            let mut gpus = if has_traces { Vec::new() } else { gpu::here() };
            // `--vram` is of that many cards, which are these unless the machine is another.
            if !options.vram.is_empty() {
                gpus.retain(|gpu| !gpu.is_unified && options.memory.is_none());
                gpus.truncate(options.vram.len());
            }
            gpus
        };
        let gpus = hardware::known(&options.gpus, options.memory, here)?;
        if gpus.as_ref().is_some_and(Vec::is_empty) && !options.vram.is_empty() {
            bail!(WrongCall(
                "--vram contradicts --gpu none; leave one of them out".to_owned()
            ));
        }
        let named = gpus.iter().flatten().filter(|_| !options.gpus.is_empty());
        if let Some(gpu) = named
            .into_iter()
            .find(|gpu| gpu.is_unified && options.memory.is_none())
        {
            bail!(WrongCall(format!(
                "{} shares the machine's memory; give its size with --memory",
                gpu.name
            )));
        }
        let mut speeds = options.speeds;
        for path in &options.bench_results {
            speeds = speeds.or(speeds::benchmarked(path, observe)?);
        }
        let unified = gpus
            .iter()
            .flatten()
            .find(|gpu| gpu.is_unified && !options.gpus.is_empty());
        let shared = unified
            .and_then(|gpu| gpu.bytes_per_second)
            .map(|speed| speed * CPU_SHARE_OF_UNIFIED);
        speeds.memory_bytes_per_second = speeds.memory_bytes_per_second.or(shared);
        // The advice is for `llama-cli` if no program is named, so that one is asked.
        let usual =
            || Some(CommandLine::asking(&[program::USUAL.to_owned()])).filter(|_| !has_traces);
        let command = given_command(&options.command, observe)?.or_else(usual);
        Ok(Self {
            options,
            companions: command.as_ref().map_or(Ok(Vec::new()), companions)?,
            command,
            speeds,
            memory: Memory::now(),
            gpus,
        })
    }

    /// `is_here` is false for a trace from another machine.
    pub(super) fn for_subject(&self, subject: &Subject, is_here: bool) -> plan::Options {
        let (options, model) = (self.options, subject.model());
        let memory_here = self.memory.total().filter(|_| is_here);
        let vram = Vec::from_iter(options.vram.iter().map(|amount| amount.of(model)));
        plan::Options {
            ram: options.ram.map(|amount| amount.of(model)),
            memory: options.memory,
            memory_here,
            gpus: hardware::planned(self.gpus.as_deref(), &vram, options.memory.or(memory_here)),
            context: options.context,
            kv_types: options.kv_types,
            speeds: self.speeds,
            command: self.command.clone(),
            companions: self.companions.clone(),
            ..plan::Options::default()
        }
    }

    /// For a model alone, which the user named as `source`.
    pub(super) fn for_model(
        &self,
        source: &OsStr,
        model: &Model,
        subject: &Subject,
    ) -> plan::Options {
        let mut options = self.for_subject(subject, true);
        let name = match Source::of(source) {
            Source::Ollama { name } => Some(name),
            _ => None,
        };
        if needs_ollama(model) || name.is_some() && self.options.command.is_empty() {
            let given = options
                .command
                .replace(CommandLine::ollama())
                .unwrap_or_default();
            options.is_forced_to_ollama =
                !self.options.command.is_empty() && given.dialect != Dialect::Ollama;
            options.context = options
                .context
                .or(given.context().map(plan::Context::Tokens));
            options.kv_types = options.kv_types.or(given.kv_types());
            options.companions.clear();
        }
        let is_for_ollama = options
            .command
            .as_ref()
            .is_some_and(|it| it.dialect == Dialect::Ollama);
        options.model_path = name.filter(|_| is_for_ollama);
        options
    }
}

fn given_command(words: &[String], observe: Observer) -> anyhow::Result<Option<CommandLine>> {
    // The advice says by itself whether to start it under `tokenroof run`.
    let is_ours = words
        .first()
        .is_some_and(|word| Path::new(word).ends_with("tokenroof"));
    let inner = words.iter().position(|word| is_ours && word == "--");
    let words = &words[inner.map_or(0, |at| at + 1)..];
    let Some(program) = words.first() else {
        return Ok(None);
    };
    if program.starts_with('-') || program.contains(" -") && !Path::new(program).exists() {
        let message = "the command after `--` must begin with its program, and have no quotes around it, as in -- llama-server -np 2";
        bail!(WrongCall(message.to_owned()));
    } else if program.contains(std::path::MAIN_SEPARATOR)
        && !program.contains('=')
        && !Path::new(program).exists()
    {
        warn(
            [format!(
                "{program}: no such program here, so it is not asked for its flags"
            )],
            observe,
        );
    }
    Ok(Some(CommandLine::asking(words)))
}

/// Those whose files are here. The plan says if it lacks one.
fn companions(command: &CommandLine) -> anyhow::Result<Vec<Companion>> {
    let open = |knob| {
        let path = command.value(knob).filter(|path| Path::new(path).is_file());
        path.map(|path| Reader::new().all_shards(true).open(path))
            .transpose()
    };
    let draft = open(Knob::Draft)?.and_then(|model| Companion::draft(&model).ok());
    let projector = open(Knob::Projector).context("the command's projector")?;
    Ok(draft
        .into_iter()
        .chain(projector.as_ref().map(Companion::projector))
        .collect())
}
