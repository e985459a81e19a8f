//! What to keep where, and the speed to expect.

mod caveat;
mod choice;
mod companion;
mod compute_time;
mod confirm;
pub(crate) mod disk_time;
mod estimate;
mod fit;
mod footprint;
mod from_model;
mod from_traces;
mod gains;
mod layer_cache;
mod misses;
mod options;
mod outcome;
mod peaks;
mod placement;
mod request;
mod room;
mod speeds;
mod subject;
mod timing;
pub mod trial;

pub use caveat::{Caveat, Error};
pub use choice::{Candidate, Choice, Row, Trade, choose};
pub use companion::Companion;
pub use confirm::Ask;
pub use estimate::Estimate;
use fit::Planner;
pub use footprint::Footprint;
pub use from_traces::{Collected, Collector};
pub use gains::{Change, Gain};
pub use misses::{Curve, Point};
pub use options::{Context, Gpu, GpuMemory, Options};
pub use outcome::{Advice, OnGpu, Outcome, Prediction, Verdict};
pub use placement::Split;
use serde::Serialize;
pub use speeds::Speeds;
pub use subject::Subject;
use tokenroof_llama::command::Setting;
use tokenroof_llama::dialect::Dialect;
use tokenroof_llama::flags::Knob;
use tokenroof_llama::hosts::ollama_must_place;

#[derive(Clone, Debug, Serialize)]
pub struct Plan {
    pub model_name: Option<String>,
    pub model_path: Option<String>,
    pub model_bytes: u64,
    /// The different runs that were replayed; 0 for a model alone.
    pub traces: usize,
    pub generated_tokens: u64,
    pub traced_tokens_per_second: Option<f64>,
    /// The machine's whole memory, unless only that for weights was given.
    pub memory_bytes: Option<u64>,
    /// False if `ram_bytes` follows from the machine's memory.
    pub ram_given: bool,
    /// Of all GPUs together.
    pub vram_bytes: Option<u64>,
    pub speeds: Speeds,
    /// Whether the buffers' sizes are llama.cpp's own, and not estimates.
    pub sized_by_llama_cpp: bool,
    #[serde(flatten)]
    pub outcome: Outcome,
    pub gains: Vec<Gain>,
    /// Each strategy at `ram_bytes`, as a curve of one point.
    pub at_budget: Vec<Curve>,
    pub curves: Vec<Curve>,
    pub caveats: Vec<Caveat>,
}

/// `time_disk` is asked for a steady reading only if weights must come from disk.
pub fn plan(
    subject: &Subject,
    options: &Options,
    ask: Ask,
    time_disk: impl FnOnce() -> Option<Speeds>,
) -> Result<Plan, Error> {
    let mut planner = Planner::new(subject, options)?;
    let (fit, doubt) = planner.confirmed(ask);
    let needs_disk = !planner.holds(&fit) && options.speeds.disk_bytes_per_second.is_none();
    let steady = options
        .speeds
        .or(needs_disk.then(time_disk).flatten().unwrap_or_default());
    let speeds = steady.or(subject.speeds()).or(options.speeds_here);
    let outcome = planner.outcome(&fit, speeds);

    let mut caveats = planner.caveats(&outcome, speeds);
    let runs = matches!(outcome.advice.verdict, Verdict::Run { .. });
    if runs && speeds.disk_bytes_per_second.is_some() && steady.disk_bytes_per_second.is_none() {
        caveats.push(Caveat::BriefDiskReading);
    }
    if matches!(doubt, None | Some(Caveat::AskedWithoutGpus)) {
        caveats.retain(|caveat| !caveat.is_of_cache());
    }
    let (traced, host) = (subject.traced.as_ref(), planner.host(&fit, speeds));
    let vram = planner.room.gpus.iter().map(|gpu| gpu.memory_bytes);
    Ok(Plan {
        model_name: subject.model.name.clone(),
        model_path: subject.model.files.first().map(|file| file.path.clone()),
        model_bytes: subject.model.weight_bytes(),
        traces: traced.map_or(0, |_| subject.runs().len()),
        generated_tokens: subject
            .runs()
            .iter()
            .map(|run| run.generated_tokens())
            .sum(),
        traced_tokens_per_second: traced.map(|traced| traced.tokens_per_second),
        memory_bytes: planner.room.memory,
        ram_given: options.ram.is_some_and(|ram| ram <= outcome.ram_bytes),
        vram_bytes: vram.reduce(u64::saturating_add),
        speeds,
        sized_by_llama_cpp: doubt.is_none(),
        gains: planner.gains(&outcome, speeds),
        at_budget: host.curves(&[outcome.ram_bytes]),
        curves: host.curves(&host.all_budgets()),
        caveats: caveats.into_iter().chain(doubt).collect(),
        outcome,
    })
}

/// The flags that put most on the GPUs of `options`.
pub fn placement_settings(subject: &Subject, options: &Options) -> Result<Vec<Setting>, Error> {
    let planner = Planner::new(subject, options)?;
    Ok(planner.settings(&planner.fit()))
}

/// What llama.cpp needs of the machine's memory beside the weights, if no GPU takes a part.
pub fn buffer_bytes(subject: &Subject, options: &Options) -> Result<u64, Error> {
    Ok(Planner::new(subject, options)?
        .fit()
        .sides
        .host
        .buffer_bytes())
}

impl Planner<'_> {
    fn caveats(&self, outcome: &Outcome, speeds: Speeds) -> Vec<Caveat> {
        let (subject, options, command) = (self.subject, self.options, &self.command);
        let (traced, is_alone) = (subject.traced.as_ref(), subject.traced.is_none());
        let runs = matches!(outcome.advice.verdict, Verdict::Run { .. });
        let uses_cpu = outcome.host.weight_bytes > 0;
        let is_resized = traced.is_some_and(|traced| {
            let then = traced.session.cache;
            (outcome.context.unwrap_or(0), outcome.kv_types) != (then.context, then.types)
        });
        let other_memory =
            speeds.memory_bytes_per_second != subject.speeds().memory_bytes_per_second;
        let is_timed_here = options.speeds.memory_bytes_per_second.is_none() && is_alone;
        let trained = subject
            .trained_context()
            .filter(|&it| outcome.slot_context > Some(it));
        let ollama_places =
            command.dialect == Dialect::Ollama && ollama_must_place(&outcome.advice.settings);
        let is_llama = command.dialect == Dialect::LlamaCpp;
        let has_projector = options
            .companions
            .iter()
            .any(|it| matches!(it, Companion::Projector(_)));
        let caveats = [
            options.is_forced_to_ollama.then_some(Caveat::NeedsOllama),
            trained.map(|trained| Caveat::BeyondTrainedContext { trained }),
            subject
                .cache(&self.session.cache)
                .is_none()
                .then_some(Caveat::KvUnknown),
            (command.companions() > options.companions.len()).then_some(Caveat::UncountedCompanion),
            has_projector.then_some(Caveat::ProjectorBuffer),
            (is_alone && runs).then_some(Caveat::EvenRouting),
            (is_alone && uses_cpu && speeds.cpu_products_per_second.is_none())
                .then_some(Caveat::Untimed),
            (is_timed_here && uses_cpu && options.memory.is_some())
                .then_some(Caveat::SpeedsOfThisMachine),
            is_resized.then_some(Caveat::TracedDepth),
            (runs && subject.copies_weights()).then_some(Caveat::TracedOnCopies),
            outcome
                .gpu
                .is_some_and(|gpu| gpu.weight_bytes > 0)
                .then_some(Caveat::GpuNotValidated),
            ollama_places.then_some(Caveat::OllamaPlaces),
            (outcome.gpus.len() > 1 && !ollama_places).then_some(Caveat::GpuOrder),
            (!is_alone && other_memory).then_some(Caveat::OtherMachine),
            (is_llama && !outcome.advice.settings.is_empty() && command.flags.is_none())
                .then_some(Caveat::FlagsAssumed),
            (outcome.split.is_some() && command.accepts(Knob::Fit)).then_some(Caveat::ReplacesFit),
        ];
        let own = subject.caveats.iter().cloned();
        own.chain(caveats.into_iter().flatten()).collect()
    }
}
