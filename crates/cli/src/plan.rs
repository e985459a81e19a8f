//! `tokenroof plan`

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::bail;
use tokenroof_api::WrongCall;
use tokenroof_api::plan::{
    self, Amount, Context, Options, Planned, Progress, Speeds, TrialOptions,
};
use tokenroof_llama::kv_type::KvTypes;
use tokenroof_report::{document, plan as view};

use crate::flags::{ForkModel, Page, TextOrJson, WindowArgs};
use crate::{console, values};

const EXAMPLES: &str = "\
Examples:
  Which file of a repository to download, and how to start it:
    tokenroof plan hf:OWNER/REPO --memory 32GB --gpu \"RTX 3060\" --context 32k
  The longest context that fits this machine, written into your command:
    tokenroof plan model.gguf --context max -- llama-server -np 2
  What to do with 8 GB for the weights, and the speed to expect:
    tokenroof plan code.trace prose.trace --ram 8GB
  The same run on a machine with a faster disk:
    tokenroof plan run.trace --ram 40% --disk-speed 5GB/s
  Time a few settings against a command:
    tokenroof plan --try -- llama-completion -m model.gguf -f prompt.txt -n 64 -no-cnv
  The same for a server, with the requests of a trace:
    tokenroof plan --try server.trace -- llama-server -m model.gguf";

/// Chooses a file and its settings for a machine, and predicts the speed; or times candidate settings
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Traces of one model; or models, from any source that `inspect` takes. Several files, a folder
    /// or a whole repository give a ranked table
    #[arg(value_name = "TRACE|MODEL", required_unless_present = "command")]
    inputs: Vec<PathBuf>,

    /// The machine's whole memory [default: this machine's, or the traced one's]
    #[arg(long, value_name = "SIZE", value_parser = values::size)]
    memory: Option<u64>,

    /// A GPU by its name, such as "RTX 3060" or "M3 Max", or none; repeatable [default: this
    /// machine's, or as traced]
    #[arg(long, value_name = "NAME")]
    gpu: Vec<String>,

    /// Memory for the weights alone, as a size or a share of the model such as 40%. The KV cache
    /// and compute buffers come on top [default: what the machine's memory leaves]
    #[arg(long, value_name = "SIZE", value_parser = values::amount)]
    ram: Option<Amount>,

    /// A GPU's free memory, for weights, KV cache and compute buffers together; once for each GPU
    #[arg(long, value_name = "SIZE", value_parser = values::amount)]
    vram: Vec<Amount>,

    /// Tokens in the KV cache, such as 8192 or 32k, or max for the longest that fits [default: as
    /// traced, or 4096]
    #[arg(long, short = 'c', value_name = "N", value_parser = values::context_or_longest)]
    context: Option<Context>,

    /// How the KV cache is stored: f16, q8_0 and so on, or KEYS,VALUES [default: as traced, or f16]
    #[arg(long, value_name = "TYPE")]
    kv_type: Option<KvTypes>,

    /// Replay no more accesses than this, from all traces together
    #[arg(long, value_name = "N", default_value_t = 4_000_000,
        value_parser = clap::value_parser!(u32).range(1..=100_000_000))]
    max_accesses: u32,

    /// What to print
    #[arg(long, value_enum, default_value_t = TextOrJson::Text, ignore_case = true)]
    format: TextOrJson,

    #[command(flatten)]
    page: Page,

    #[command(flatten)]
    fork: ForkModel,

    #[command(flatten, next_help_heading = "Speeds")]
    speeds: SpeedArgs,

    /// Run COMMAND with a few other settings, in turns, and recommend only what wins. A server is
    /// sent the requests of TRACE (Linux)
    #[arg(long = "try", requires = "command", help_heading = "Trying",
        conflicts_with_all = ["memory", "gpu", "ram", "context", "kv_type", "speeds", "model"])]
    times_candidates: bool,

    /// The rounds that a candidate must win, after a first screening
    #[arg(long, value_name = "N", default_value_t = 5, help_heading = "Trying",
        requires = "times_candidates", value_parser = clap::value_parser!(u32).range(3..=100))]
    rounds: u32,

    /// Stop a run that takes longer than this many seconds
    #[arg(long, value_name = "SECONDS", default_value_t = 600, help_heading = "Trying",
        requires = "times_candidates", value_parser = clap::value_parser!(u32).range(1..))]
    time_limit: u32,

    #[command(flatten, next_help_heading = "Trying")]
    window: WindowArgs,

    /// Your llama.cpp command, to write the advice into; or `ollama` or `python`, for advice in
    /// their terms. llama.cpp is asked for its flags and its buffers' sizes, and loads no weights
    #[arg(last = true, value_name = "COMMAND", help_heading = "Arguments")]
    command: Vec<String>,
}

#[derive(clap::Args)]
#[group(id = "speeds", multiple = true)]
struct SpeedArgs {
    /// The speed of reading memory, such as 90GB/s [default: as traced, or measured here]
    #[arg(long, visible_alias = "bandwidth", value_name = "RATE", value_parser = values::rate)]
    memory_speed: Option<f64>,

    /// The speed of scattered reads from the disk, such as 3GB/s [default: as traced, or measured here]
    #[arg(long, value_name = "RATE", value_parser = values::rate)]
    disk_speed: Option<f64>,

    /// The time of one small read from the disk, such as 80us or 8ms [default: as traced, or 100us]
    #[arg(long, value_name = "TIME", value_parser = values::latency)]
    disk_latency: Option<f64>,

    /// How long to time the disk that holds the model here (Linux) [default: 10, if weights must
    /// come from it]
    #[arg(long, value_name = "SECONDS", conflicts_with = "disk_speed",
        value_parser = clap::value_parser!(u64).range(1..=600))]
    measure_disk: Option<u64>,

    /// The speed of reading the GPU's memory, such as 900GB/s [default: that of --gpu]
    #[arg(long, value_name = "RATE", value_parser = values::rate)]
    gpu_speed: Option<f64>,

    /// Take the memory's and the GPU's speed from the results of `tokenroof bench -o`; repeatable
    #[arg(long, value_name = "FILE")]
    bench: Vec<PathBuf>,
}

pub fn run(args: &Args) -> anyhow::Result<ExitCode> {
    let (text, json) = if args.times_candidates {
        if args.vram.len() > 1 {
            bail!(WrongCall(
                "--try plans for one GPU; give --vram once".to_owned()
            ));
        }
        if args.inputs.len() > 1 {
            bail!(WrongCall(
                "--try sends the load of one trace; give only that".to_owned()
            ));
        }
        let options = TrialOptions {
            trace: args.inputs.first().cloned(),
            period: args.window.period(),
            command: args.command.clone(),
            vram: args.vram.first().copied(),
            rounds: args.rounds,
            time_limit: Duration::from_secs(args.time_limit.into()),
            html: args.page.html.clone(),
        };
        let trial = plan::trial(&options, &mut show)?.data;
        (view::trial::text(&trial), view::trial::document(&trial))
    } else if !args.window.period().is_whole() {
        bail!(WrongCall(
            "--from, --to and --last choose a server's load for --try; leave them out".to_owned()
        ));
    } else {
        match plan::plan(&options(args), &mut show)?.data {
            Planned::One(plan) => (view::text(&plan), view::document(&plan)),
            Planned::Choice(choice) => {
                (view::choice::text(&choice), view::choice::document(&choice))
            }
        }
    };
    console::print(|out| match args.format {
        TextOrJson::Text => Ok(out.write_all(text.as_bytes())?),
        TextOrJson::Json => Ok(document::write(json, out)?),
    })?;
    Ok(ExitCode::SUCCESS)
}

fn options(args: &Args) -> Options {
    Options {
        inputs: args.inputs.clone(),
        model: args.fork.model.clone(),
        ram: args.ram,
        memory: args.memory,
        gpus: args.gpu.clone(),
        vram: args.vram.clone(),
        context: args.context,
        kv_types: args.kv_type,
        max_accesses: args.max_accesses as usize,
        speeds: Speeds {
            memory_bytes_per_second: args.speeds.memory_speed,
            disk_bytes_per_second: args.speeds.disk_speed,
            disk_latency_seconds: args.speeds.disk_latency,
            gpu_bytes_per_second: args.speeds.gpu_speed,
            ..Speeds::default()
        },
        bench_results: args.speeds.bench.clone(),
        measure_disk: args.speeds.measure_disk.map(Duration::from_secs),
        command: args.command.clone(),
        html: args.page.html.clone(),
    }
}

fn show(progress: Progress) {
    console::note(match progress {
        Progress::Warning(warning) => return console::warn(warning),
        Progress::TimingDisk(time) => {
            format!("Timing this machine's disk for {} s.", time.as_secs())
        }
        Progress::WarmingUp => {
            "Running the command once, untimed, to see its settings and warm the page cache.".into()
        }
        Progress::Replaying(load) => view::trial::replaying(load),
        Progress::Running(number, entrant) => {
            format!("Run {number}: {}", view::trial::name(entrant))
        }
    });
}
