//! `tokenroof plan`. Every warning goes to the observer, since an error may follow from it.

mod amount;
mod hardware;
mod models;
mod page;
mod request;
mod speeds;
mod traced;
#[cfg(target_os = "linux")]
mod trial;

use std::path::{Path, PathBuf};
use std::time::Duration;

use tokenroof_analysis::plan::trial::{Entrant, Load};
use tokenroof_analysis::plan::{self, Choice, Plan, Subject, Verdict};
pub use tokenroof_analysis::plan::{Context, Speeds};
use tokenroof_llama::allocation::{self, Unanswered};
use tokenroof_llama::command::CommandLine;
use tokenroof_llama::flags::Knob;
use tokenroof_llama::kv_type::KvTypes;
use tokenroof_machine::host;
use tokenroof_machine::memory::Memory;
use tokenroof_model::Model;
use tokenroof_trace::ModelTable;

pub use self::amount::Amount;
use self::request::Request;
#[cfg(target_os = "linux")]
pub use self::trial::trial;
use crate::output::PageFile;
use crate::traces::is_trace_file;
use crate::{Answer, Period, WrongCall};

#[derive(Clone, Debug)]
pub struct Options {
    /// Traces of one model; or models, and folders or repositories of them.
    pub inputs: Vec<PathBuf>,
    /// The traced model, if it is not where the trace says.
    pub model: Option<PathBuf>,
    /// For weights. Without it, what the machine's memory leaves them.
    pub ram: Option<Amount>,
    /// The machine's whole memory. Without it, this machine's or the traced one's.
    pub memory: Option<u64>,
    /// The names of its GPUs, or `none`. Without them, a model alone is planned for this machine's.
    pub gpus: Vec<String>,
    /// The free memory of each GPU.
    pub vram: Vec<Amount>,
    pub context: Option<Context>,
    pub kv_types: Option<KvTypes>,
    /// The most to replay, from all traces together.
    pub max_accesses: usize,
    /// These come first, then those of `bench_results`, then the traced ones.
    pub speeds: Speeds,
    pub bench_results: Vec<PathBuf>,
    /// Times the disk for this long, whether or not the plan needs it.
    pub measure_disk: Option<Duration>,
    /// llama.cpp's command, to write the advice into. It may be empty.
    pub command: Vec<String>,
    pub html: Option<PathBuf>,
}

#[derive(Clone, Debug)]
pub struct TrialOptions {
    pub command: Vec<String>,
    /// For a server, the trace whose load it is sent, and the part of that.
    pub trace: Option<PathBuf>,
    pub period: Period,
    /// Adds a plan's placement to the candidates.
    pub vram: Option<Amount>,
    /// Those that a candidate must win, after a first screening.
    pub rounds: u32,
    /// For each run.
    pub time_limit: Duration,
    pub html: Option<PathBuf>,
}

pub enum Planned {
    One(Box<Plan>),
    /// Among several files.
    Choice(Box<Choice>),
}

pub enum Progress<'a> {
    Warning(String),
    TimingDisk(Duration),
    /// A trial's first run, which is not timed.
    WarmingUp,
    /// The same for a server.
    Replaying(&'a Load),
    /// Counted from 1.
    Running(u32, &'a Entrant),
}

type Observer<'a> = &'a mut dyn FnMut(Progress);

pub fn plan(options: &Options, observe: Observer) -> anyhow::Result<Answer<Planned>> {
    let files = options.inputs.iter().chain(&options.model);
    let files = files.chain(&options.bench_results).map(PathBuf::as_path);
    let words = options.command.iter().map(Path::new);
    let page = PageFile::claim(options.html.as_deref(), files.chain(words))?;
    let mut options = options.clone();
    if options.inputs.is_empty() {
        let command = CommandLine::new(&options.command, None);
        let lacking = || {
            WrongCall("give a trace or a model, before `--` or with the command's -m".to_owned())
        };
        options
            .inputs
            .push(command.value(Knob::Model).ok_or_else(lacking)?.into());
    }
    let has_traces = options
        .inputs
        .iter()
        .any(|it| is_pipe(it) || is_trace_file(it));
    let mut request = Request::new(&options, has_traces, observe)?;
    let planned = match has_traces {
        true => traced::plan(&mut request, observe)?,
        false => models::plan(&mut request, observe)?,
    };
    page.write(|| page::of_plan(&planned))?;
    Ok(Answer::new(planned))
}

/// `model` is the subject's header, if that is at hand.
fn plan_one(
    request: &Request,
    subject: &Subject,
    options: &plan::Options,
    model: Option<&Model>,
    observe: Observer,
) -> anyhow::Result<Planned> {
    warn(
        options
            .command
            .as_ref()
            .and_then(|it| other_model(subject, it)),
        observe,
    );
    // A trace's own command is never run, since the trace may be anybody's.
    let mut ask = |command: &CommandLine| match (model, &options.command) {
        (Some(model), Some(_)) => allocation::ask(command, model),
        _ => Err(Unanswered::NotAsked),
    };
    let is_here = is_here(subject, &request.memory);
    let time_disk = || {
        let table = ModelTable::from(model.filter(|_| is_here)?);
        speeds::steady_disk(&table, speeds::STEADY_TIME, observe)
    };
    // Our reading of the cores uses AVX2, and a build without it is several times slower.
    let is_timed_here =
        options.speeds_here.cpu_products_per_second.is_some() && subject.traced_machine().is_none();
    let asked = options
        .command
        .as_ref()
        .zip(model)
        .filter(|_| is_timed_here);
    let features = asked.and_then(|(command, model)| allocation::cpu_features(command, model));
    let is_slow_build = features.is_some_and(|used| !used.iter().any(|it| it == "AVX2"));
    let mut options = options.clone();
    if is_slow_build {
        let here = &mut options.speeds_here;
        (here.cpu_products_per_second, here.cpu_bytes_per_second) = (None, None);
        here.memory_bytes_per_second = None;
    }
    let mut plan = plan::plan(subject, &options, &mut ask, time_disk)?;
    if is_slow_build {
        plan.caveats
            .retain(|caveat| *caveat != plan::Caveat::Untimed);
        plan.caveats.insert(0, plan::Caveat::BuildLacksAvx2);
    }
    let runs = matches!(plan.outcome.advice.verdict, Verdict::Run { .. });
    if runs && is_here && options.memory.is_none() {
        crate::run::require_address_space(plan.model_bytes, &request.memory)?;
    }
    Ok(Planned::One(Box::new(plan)))
}

#[cfg(not(target_os = "linux"))]
pub fn trial(_: &TrialOptions, _: Observer) -> anyhow::Result<Answer<plan::trial::Trial>> {
    anyhow::bail!("--try needs Linux; without it, `plan` predicts from a trace or a model")
}

fn warn(warnings: impl IntoIterator<Item: ToString>, observe: Observer) {
    for warning in warnings {
        observe(Progress::Warning(warning.to_string()));
    }
}

/// It cannot be looked into, and is taken for a trace.
fn is_pipe(path: &Path) -> bool {
    path.as_os_str() == "-" || path.exists() && !path.is_file() && !path.is_dir()
}

/// A trace names no host, so like hardware has to do. Its memory may differ a little by the boot.
fn is_here(subject: &Subject, here: &Memory) -> bool {
    let Some(traced) = subject.traced_machine() else {
        return true;
    };
    let sizes = traced.memory_bytes.zip(here.installed);
    let is_same_cpu =
        [host::cpu_name().as_str(), std::env::consts::ARCH].contains(&traced.cpu.as_str());
    sizes.is_none_or(|(then, now)| is_same_cpu && then.abs_diff(now) < now / 100)
}

fn local_model(path: &Path) -> Option<Model> {
    path.is_file().then(|| Model::open_all_shards(path).ok())?
}

/// Without a URL's password and query.
fn location(model: &Model) -> String {
    model.files()[0].location.clone()
}

/// Models are told apart by their tensors if the command's file is here, and else by name.
fn other_model(subject: &Subject, command: &CommandLine) -> Option<String> {
    let named = Path::new(command.value(Knob::Model)?);
    let own = &subject.model().files.first()?.path;
    let same = match local_model(named) {
        Some(model) => subject.is_of(&model),
        None => named.file_name() == Path::new(own).file_name(),
    };
    (!same).then(|| format!("the plan is for {own}, but the command's -m names another model"))
}
