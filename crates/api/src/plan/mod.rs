//! `tokenroof plan`. Every warning goes to the observer, since an error may follow from it.

mod amount;
mod speeds;
#[cfg(target_os = "linux")]
mod trial;

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, bail};
pub use tokenroof_analysis::plan::Speeds;
use tokenroof_analysis::plan::trial::Entrant;
use tokenroof_analysis::plan::{self, Collector, Plan, Subject, Verdict};
use tokenroof_llama::command::CommandLine;
use tokenroof_llama::flags::Knob;
use tokenroof_llama::kv_type::KvTypes;
use tokenroof_machine::host;
use tokenroof_machine::memory::Memory;
use tokenroof_model::{Model, Reader};
use tokenroof_report::html;
use tokenroof_trace::{Machine, ModelTable};

pub use self::amount::Amount;
#[cfg(target_os = "linux")]
pub use self::trial::trial;
use crate::output::PageFile;
use crate::traces::{Opener, is_trace_file};
use crate::{Answer, WrongCall};

#[derive(Clone, Debug)]
pub struct Options {
    /// Traces of one model, or the model alone.
    pub inputs: Vec<PathBuf>,
    /// The traced model, if it is not where the trace says.
    pub model: Option<PathBuf>,
    /// For weights. Without it, what the machine's memory leaves them.
    pub ram: Option<Amount>,
    pub vram: Option<Amount>,
    pub context: Option<u64>,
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
    /// Adds a plan's placement to the candidates.
    pub vram: Option<Amount>,
    /// Those that a candidate must win, after a first screening.
    pub rounds: u32,
    /// For each run.
    pub time_limit: Duration,
    pub html: Option<PathBuf>,
}

pub enum Progress<'a> {
    Warning(String),
    TimingDisk(Duration),
    /// A trial's first run, which is not timed.
    WarmingUp,
    /// Counted from 1.
    Running(u32, &'a Entrant),
}

type Observer<'a> = &'a mut dyn FnMut(Progress);

pub fn plan(options: &Options, observe: Observer) -> anyhow::Result<Answer<Plan>> {
    let files = options.inputs.iter().chain(&options.model);
    let files = files.chain(&options.bench_results).map(PathBuf::as_path);
    let words = options.command.iter().map(Path::new);
    let page = PageFile::claim(options.html.as_deref(), files.chain(words))?;
    let command = given_command(&options.command);
    let mut speeds = options.speeds;
    for path in &options.bench_results {
        speeds = speeds.or(speeds::benchmarked(path, observe)?);
    }
    let said = command.clone().unwrap_or_default();
    let (subject, model) = subject(options, &said, observe)?;
    warn(other_model(&subject, &said), observe);
    let table = model.as_ref().map(ModelTable::from);
    if let Some(time) = options.measure_disk {
        speeds = speeds.or(speeds::measured(table.as_ref(), time, observe)?);
    }
    let (machine, memory) = (subject.traced_machine(), Memory::now());
    let is_here = machine.is_none_or(|traced| may_be_this(traced, &memory));
    let path = model.as_ref().map(location);
    let path = path.filter(|path| machine.is_some() && Path::new(path).is_file());
    let wanted = plan::Options {
        ram: options.ram.map(|amount| amount.of(subject.model())),
        memory: memory.total().filter(|_| is_here),
        vram: options.vram.map(|amount| amount.of(subject.model())),
        speeds,
        speeds_here: match machine {
            None => speeds::lacking_here(speeds, subject.model()),
            Some(_) => Speeds::default(),
        },
        model_path: path.and_then(|path| Some(std::path::absolute(path).ok()?.to_str()?.into())),
        command,
    };
    let time_disk =
        || speeds::steady_disk(&table.filter(|_| is_here)?, speeds::STEADY_TIME, observe);
    let plan = plan::plan(subject, &wanted, time_disk);
    if is_here && matches!(plan.advice.verdict, Verdict::Run { .. }) {
        crate::run::require_address_space(plan.model_bytes, &memory)?;
    }
    page.write(|| html::plan(&plan))?;
    Ok(Answer::new(plan))
}

#[cfg(not(target_os = "linux"))]
pub fn trial(_: &TrialOptions, _: Observer) -> anyhow::Result<Answer<plan::trial::Trial>> {
    bail!("--try needs Linux; without it, `plan` predicts from a trace or a model")
}

fn warn(warnings: impl IntoIterator<Item: ToString>, observe: Observer) {
    for warning in warnings {
        observe(Progress::Warning(warning.to_string()));
    }
}

fn given_command(words: &[String]) -> Option<CommandLine> {
    // The advice says by itself whether to start it under `tokenroof run`.
    let is_ours = Path::new(words.first()?).ends_with("tokenroof");
    let inner = words.iter().position(|word| is_ours && word == "--");
    let words = &words[inner.map_or(0, |at| at + 1)..];
    (!words.is_empty()).then(|| CommandLine::asking(words))
}

/// With the model's header, if that is at hand.
fn subject(
    options: &Options,
    command: &CommandLine,
    observe: Observer,
) -> anyhow::Result<(Subject, Option<Model>)> {
    let (context, types) = (options.context, options.kv_types);
    let open_model = |source| Reader::new().all_shards(true).open(source);
    match &options.inputs[..] {
        [] => bail!(WrongCall("give a trace or a model".to_owned())),
        [source] if !is_pipe(source) && !is_trace_file(source) => {
            if options.model.is_some() {
                let message = "--model goes with a trace; for a model alone, leave it out";
                bail!(WrongCall(message.to_owned()));
            }
            let model = open_model(source.as_path())?;
            warn(model.warnings(), observe);
            let subject = Subject::of_model(&model, command, context, types);
            return Ok((subject.context(location(&model))?, Some(model)));
        }
        _ => {}
    }
    let mut warn_of_model = |warning| observe(Progress::Warning(warning));
    let mut opener = Opener::new(options.model.as_deref(), &mut warn_of_model);
    let mut traces = Vec::new();
    for path in &options.inputs {
        let mut collector = Collector::new(options.max_accesses / options.inputs.len());
        let info = opener.read(path, |step, info| collector.add(step, info))?;
        traces.push(collector.snapshot(&path.display().to_string(), &info)?);
    }
    let mut subject = Subject::of_traces(&traces)?;
    let model = match opener.unused_model().map(open_model).transpose()? {
        Some(model) if !subject.is_of(&model) => bail!(
            "{}: this is not the traced model, since its tensors differ; give that one with \
             --model, or plan for this one without the trace",
            location(&model)
        ),
        given => given.or_else(|| traced_model(&subject, options.model.as_deref(), command)),
    };
    subject.resize_cache(model.as_ref(), command, context, types)?;
    Ok((subject, model))
}

/// Looks for its file at `given`, where the trace says, and where the command does.
fn traced_model(subject: &Subject, given: Option<&Path>, command: &CommandLine) -> Option<Model> {
    let traced = subject.model().files.first().map(|it| Path::new(&it.path));
    let paths = [given, traced, command.value(Knob::Model).map(Path::new)];
    let mut models = paths.into_iter().flatten().filter_map(local_model);
    models.find(|model| subject.is_of(model))
}

/// It cannot be looked into, and is taken for a trace.
fn is_pipe(path: &Path) -> bool {
    path.as_os_str() == "-" || path.exists() && !path.is_file() && !path.is_dir()
}

/// A trace names no host, so like hardware has to do. Its memory may differ a little by the boot.
fn may_be_this(traced: &Machine, here: &Memory) -> bool {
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
