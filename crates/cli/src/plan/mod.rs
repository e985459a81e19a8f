//! `tokenroof plan`

mod speeds;
#[cfg(target_os = "linux")]
mod trial;

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::Context;
use clap::ValueEnum;
use tokenroof_analysis::model::KvTypes;
use tokenroof_analysis::plan::{
    self, CommandLine, Knob, Options, Recorder, Recording, Subject, Verdict,
};
use tokenroof_api::plan::Amount;
use tokenroof_api::traces;
use tokenroof_machine::host;
use tokenroof_machine::memory::Memory;
use tokenroof_model::{Model, Reader};
use tokenroof_report::{document, html, plan as view};
use tokenroof_trace::{Machine, ModelTable};

use crate::console::{self, WrongCall};
use crate::flags::Page;
use crate::moving::Opener;

const EXAMPLES: &str = "\
Examples:
  What to do with 8 GB for the weights, and the speed to expect:
    tokenroof plan code.trace prose.trace --ram 8GB
  The flags for a GPU with 12 GiB free, before downloading the model:
    tokenroof plan hf:OWNER/REPO/model.gguf --context 32k --ram 24GiB --vram 12GiB --gpu-speed 500GB/s
  The same run on a machine with a faster disk:
    tokenroof plan run.trace --ram 40% --disk-speed 5GB/s
  Time a few settings against a command:
    tokenroof plan --try -- llama-completion -m model.gguf -f prompt.txt -n 64 -no-cnv";

/// Says what to keep in which memory, and predicts the speed; or times candidate settings
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Traces of one model, or the model alone, from any source that `inspect` takes
    #[arg(
        value_name = "TRACE|MODEL",
        required_unless_present = "times_candidates"
    )]
    inputs: Vec<PathBuf>,

    /// Memory for the weights, as a size or a share of the model such as 40%. The KV cache and
    /// compute buffers come on top [default: what the machine's memory leaves]
    #[arg(long, value_name = "SIZE", value_parser = crate::values::amount)]
    ram: Option<Amount>,

    /// Free GPU memory, for weights, KV cache and compute buffers together
    #[arg(long, value_name = "SIZE", value_parser = crate::values::amount)]
    vram: Option<Amount>,

    /// Tokens in the KV cache, such as 8192 or 32k [default: as traced, or 4096]
    #[arg(long, short = 'c', value_name = "N", value_parser = crate::values::context)]
    context: Option<u64>,

    /// How the KV cache is stored: f16, q8_0 and so on, or KEYS,VALUES [default: as traced, or f16]
    #[arg(long, value_name = "TYPE")]
    kv_type: Option<KvTypes>,

    /// Replay no more accesses than this, from all traces together
    #[arg(long, value_name = "N", default_value_t = 4_000_000,
        value_parser = clap::value_parser!(u32).range(1..=100_000_000))]
    max_accesses: u32,

    /// What to print
    #[arg(long, value_enum, default_value_t = Format::Text, ignore_case = true)]
    format: Format,

    #[command(flatten)]
    page: Page,

    #[command(flatten)]
    opener: Opener,

    #[command(flatten, next_help_heading = "Speeds")]
    speeds: speeds::Args,

    /// Run COMMAND with a few other settings, in turns, and recommend only what wins (Linux)
    #[arg(long = "try", requires = "command", help_heading = "Trying",
        conflicts_with_all = ["inputs", "ram", "context", "kv_type", "speeds", "model"])]
    times_candidates: bool,

    /// The rounds that a candidate must win, after a first screening
    #[arg(long, value_name = "N", default_value_t = 5, help_heading = "Trying",
        requires = "times_candidates", value_parser = clap::value_parser!(u32).range(3..=100))]
    rounds: u32,

    /// Stop a run that takes longer than this many seconds
    #[arg(long, value_name = "SECONDS", default_value_t = 600, help_heading = "Trying",
        requires = "times_candidates", value_parser = clap::value_parser!(u32).range(1..))]
    time_limit: u32,

    /// Your llama.cpp command, to write the advice into. Without --try, only its --help is run
    #[arg(last = true, value_name = "COMMAND", help_heading = "Arguments")]
    command: Vec<String>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Format {
    Text,
    Json,
}

pub fn run(args: &Args) -> anyhow::Result<ExitCode> {
    let files = (args.inputs.iter().chain(&args.opener.model)).chain(&args.speeds.bench);
    let words = args.command.iter().map(Path::new);
    let page = args.page.claim(files.map(PathBuf::as_path).chain(words))?;
    if args.times_candidates {
        #[cfg(target_os = "linux")]
        return trial::run(args, page);
        #[cfg(not(target_os = "linux"))]
        anyhow::bail!("--try needs Linux; without it, `plan` predicts from a trace or a model");
    }
    let command = given_command(&args.command);
    let said = command.clone().unwrap_or_default();
    let given_speeds = args.speeds.read()?;
    let (subject, model) = match &args.inputs[..] {
        [source] if !is_pipe(source) && !traces::is_trace_file(source) => {
            let model = untraced_model(args, source)?;
            let subject = Subject::of_model(&model, &said, args.context, args.kv_type);
            (subject.with_context(|| location(&model))?, Some(model))
        }
        paths => {
            let mut subject = of_traces(args, paths)?;
            let model = traced_model(args, &subject, &said)?;
            subject.resize_cache(model.as_ref(), &said, args.context, args.kv_type)?;
            (subject, model)
        }
    };
    warn_of_other_model(&subject, &said);
    let table = model.as_ref().map(ModelTable::from);
    let speeds = given_speeds.or(args.speeds.measured(table.as_ref())?);
    let (machine, path) = (subject.traced_machine(), model.as_ref().map(location));
    let memory = Memory::now();
    let is_here = machine.is_none_or(|traced| may_be_this(traced, &memory));
    let options = Options {
        ram: args.ram.map(|amount| amount.of(subject.model())),
        memory: memory.total().filter(|_| is_here),
        vram: args.vram.map(|amount| amount.of(subject.model())),
        speeds,
        speeds_here: match machine {
            None => speeds::lacking_here(speeds, subject.model()),
            Some(_) => plan::Speeds::default(),
        },
        model_path: (path.filter(|path| machine.is_some() && Path::new(path).is_file()))
            .and_then(|path| Some(std::path::absolute(path).ok()?.to_str()?.to_owned())),
        command,
    };
    let time_disk = || speeds::steady_disk(&table.filter(|_| is_here)?, speeds::STEADY_SECONDS);
    let plan = plan::plan(subject, &options, time_disk);
    if is_here && matches!(plan.advice.verdict, Verdict::Run { .. }) {
        tokenroof_api::run::require_address_space(plan.model_bytes, &memory)?;
    }
    page.write(|| html::plan(&plan))?;
    print(args.format, || view::text(&plan), || view::document(&plan))
}

/// It cannot be looked into, and is taken for a trace.
fn is_pipe(path: &Path) -> bool {
    path.as_os_str() == "-" || path.exists() && !path.is_file() && !path.is_dir()
}

fn print(
    format: Format,
    text: impl FnOnce() -> String,
    document: impl FnOnce() -> serde_json::Value,
) -> anyhow::Result<ExitCode> {
    crate::console::print(|out| {
        Ok(match format {
            Format::Text => out.write_all(text().as_bytes()),
            Format::Json => document::write(&document(), out),
        }?)
    })?;
    Ok(ExitCode::SUCCESS)
}

fn given_command(words: &[String]) -> Option<CommandLine> {
    // The advice says by itself whether to start it under `tokenroof run`.
    let is_ours = words
        .first()
        .is_some_and(|word| Path::new(word).ends_with("tokenroof"));
    let inner = words
        .iter()
        .position(|word| word == "--")
        .filter(|_| is_ours);
    let words = &words[inner.map_or(0, |at| at + 1)..];
    let program = words.get(CommandLine::program(words))?;
    Some(CommandLine {
        words: words.to_vec(),
        flags: tokenroof_llama::flags::of_program(Path::new(program)),
    })
}

fn open_model(source: impl Into<OsString>) -> anyhow::Result<Model> {
    Ok(Reader::new().all_shards(true).open(source.into())?)
}

fn untraced_model(args: &Args, source: &Path) -> anyhow::Result<Model> {
    if args.opener.model.is_some() {
        let message = "--model goes with a trace; for a model alone, leave it out";
        return Err(WrongCall(message.to_owned()).into());
    }
    let model = open_model(source)?;
    model.warnings().iter().for_each(console::warn);
    Ok(model)
}

/// A trace names no host, so like hardware has to do. Its memory may differ a little by the boot.
fn may_be_this(traced: &Machine, here: &Memory) -> bool {
    let sizes = traced.memory_bytes.zip(here.installed);
    let is_same_cpu =
        [host::cpu_name().as_str(), std::env::consts::ARCH].contains(&traced.cpu.as_str());
    sizes.is_none_or(|(then, now)| is_same_cpu && then.abs_diff(now) < now / 100)
}

fn of_traces(args: &Args, paths: &[PathBuf]) -> anyhow::Result<Subject> {
    let record = |path: &PathBuf| -> anyhow::Result<Recording> {
        let location = path.display().to_string();
        let mut recorder = Recorder::new(args.max_accesses as usize / paths.len());
        let info = args.opener.read(path, |step, info| {
            recorder.add(step, info).with_context(|| location.clone())
        })?;
        Ok(recorder.finish(&location, info)?)
    };
    let first = record(&paths[0])?;
    let others = paths[1..].iter().map(record).collect::<Result<_, _>>()?;
    Ok(Subject::of_traces(first, others)?)
}

/// The traced model's header. Only one that was asked for with `--model` is missed.
fn traced_model(
    args: &Args,
    subject: &Subject,
    command: &CommandLine,
) -> anyhow::Result<Option<Model>> {
    if let Some(source) = args.opener.unused_model() {
        let model = open_model(source)?;
        anyhow::ensure!(
            subject.is_of(&model),
            "{}: this is not the traced model, since its tensors differ; give that one with \
             --model, or plan for this one without the trace",
            location(&model)
        );
        return Ok(Some(model));
    }
    let traced = (subject.model().files.first()).map(|file| Path::new(&file.path));
    let paths = [
        args.opener.model.as_deref(),
        traced,
        command.value(Knob::Model).map(Path::new),
    ];
    let mut models = paths.into_iter().flatten().filter_map(local_model);
    Ok(models.find(|model| subject.is_of(model)))
}

fn local_model(path: &Path) -> Option<Model> {
    path.is_file().then(|| Model::open_all_shards(path).ok())?
}

/// Without a URL's password and query.
fn location(model: &Model) -> String {
    (model.files().first()).map_or_else(String::new, |file| file.location.clone())
}

/// Models are told apart by their tensors if the command's file is here, and else by name.
fn warn_of_other_model(subject: &Subject, command: &CommandLine) {
    let (Some(named), Some(own)) = (command.value(Knob::Model), subject.model().files.first())
    else {
        return;
    };
    let same = match local_model(Path::new(named)) {
        Some(model) => subject.is_of(&model),
        None => Path::new(named).file_name() == Path::new(&own.path).file_name(),
    };
    if !same {
        console::warn(format_args!(
            "the plan is for {}, but the command's -m names another model",
            own.path
        ));
    }
}
