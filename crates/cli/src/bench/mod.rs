//! `tokenroof bench`.

mod interrupt;
mod progress;

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use tokenroof_api::WrongCall;
use tokenroof_api::bench::{Benched, Options, Stop, bench};
use tokenroof_bench::backend::{self, Target, torch};
use tokenroof_kernels::Isa;
use tokenroof_ops::selection::Setting;
use tokenroof_report::{bench as view, bench_cases, bench_model, bench_trace};
use tokenroof_results::builds;

use self::progress::Screen;
use crate::flags::Page;
use crate::{console, python};

pub const EXAMPLES: &str = "\
Examples:
  tokenroof bench                                  the 14 standard cases
  tokenroof bench --list                           their names and parameters
  tokenroof bench softmax --set dim_size=4096      another shape
  tokenroof bench cos exp --set dtype=f32,f16,bf16 a sweep
  tokenroof bench --backend cpu --backend torch:cpu   beside PyTorch
  tokenroof bench --model model.gguf               each operator's share of a token
  tokenroof bench mul_mat --ggml old --ggml new --set dtype=q4_K,q6_K   two builds' kernels
  tokenroof bench --trace run.trace --ggml build   a real run's operators, one by one
  tokenroof bench -o mine.jsonl                    keep the results for `tokenroof compare`
  tokenroof bench --workload workloads/ -o run.jsonl --resume   start or continue a long sweep
  torchrun --nproc-per-node 8 --no-python tokenroof bench all_reduce --backend torch:cuda";

/// Time operators, check their outputs, and set them against the hardware's limits
#[derive(clap::Args)]
pub struct Args {
    /// Operators to run [default: all]
    #[arg(value_name = "OP")]
    operators: Vec<String>,

    /// Run the cases of an xpu-perf workload, or of a folder of them; OP and --set narrow it
    #[arg(long = "workload", value_name = "FILE|FOLDER")]
    workloads: Vec<PathBuf>,

    /// Run the operators of a model's prompt and generation steps, and show each one's share
    #[arg(long, value_name = "MODEL", conflicts_with_all = ["operators", "workloads", "html"])]
    model: Option<OsString>,

    /// Run the distinct operators of a traced run on ggml, and set each beside its time in the run
    #[arg(long, value_name = "FILE", conflicts_with_all = ["operators", "workloads", "html", "model", "settings"])]
    trace: Option<PathBuf>,
    /// The length of the prompt, for --model [default: 512]
    #[arg(long, value_name = "N", requires = "model", value_parser = clap::value_parser!(u32).range(1..=1 << 20))]
    tokens: Option<u32>,

    /// Change a parameter of every chosen operator that has it; KEY=A,B runs both
    #[arg(long = "set", value_name = "KEY=VALUE")]
    settings: Vec<Setting>,

    #[arg(long = "backend", value_name = "NAME", help = backend_help())]
    targets: Vec<Target>,

    /// CPU threads [default: all, and for PyTorch its own choice]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=4096))]
    threads: Option<u16>,

    /// Instructions for our CPU kernels: avx512, avx512-products, avx2, neon or scalar [default: the fastest]
    #[arg(long, value_name = "NAME", value_parser = parse_isa)]
    isa: Option<Isa>,

    /// Stop sampling a case after this long for each provider, settled or not
    #[arg(long, value_name = "SECONDS", default_value = "3", value_parser = crate::values::duration)]
    max_time: Duration,

    /// Also write the results to FILE, a JSON object a line. Earlier ones are kept as FILE.1
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,

    /// Keep the results that are in the -o file, and run only the others
    #[arg(long, requires = "output")]
    resume: bool,

    /// What to print
    #[arg(long, value_enum, ignore_case = true, default_value_t = Printed::Text)]
    format: Printed,

    #[command(flatten)]
    page: Page,

    /// Print the cases, one a line, and run nothing
    #[arg(long)]
    list: bool,

    /// The folder of a llama.cpp build; repeat it to compare builds [default: the one on PATH]
    #[arg(long, value_name = "DIR", help_heading = "ggml")]
    ggml: Vec<PathBuf>,
    /// Exit with 1 if a case is this much slower in a later build than in the first, beyond noise
    #[arg(long, value_name = "PERCENT", value_parser = crate::values::share, help_heading = "ggml")]
    fail_slower: Option<f64>,
    #[command(flatten)]
    python: python::Args,

    /// Add the operators in FILE.py, or run only the named ones of eager, compile and plain
    #[arg(
        long = "provider",
        value_name = "FILE.py|NAME",
        help_heading = "PyTorch"
    )]
    providers: Vec<torch::Provider>,

    /// Time PyTorch's devices alike, by the host's clock between two waits, and not each in its best way
    #[arg(long, help_heading = "PyTorch")]
    host_timer: bool,

    /// Stop a worker that takes this long over one step, such as compiling [default: 300]
    #[arg(long, value_name = "SECONDS", value_parser = crate::values::duration, help_heading = "PyTorch and ggml")]
    timeout: Option<Duration>,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum Printed {
    /// A table
    Text,
    /// The result lines, as they come
    Json,
}

fn backend_help() -> String {
    let names = Target::names().collect::<Vec<_>>().join(", ");
    format!(
        "Where to run, as `tokenroof devices` lists them: {names}; repeat it to compare [default: cpu, or ggml with --ggml or --trace]"
    )
}

fn parse_isa(name: &str) -> Result<Isa, String> {
    let supported = Isa::supported();
    let names: Vec<String> = supported.iter().map(Isa::to_string).collect();
    match names.iter().position(|it| it.eq_ignore_ascii_case(name)) {
        Some(at) => Ok(supported[at]),
        None => Err(format!("this processor runs only {}", names.join(", "))),
    }
}

impl Args {
    fn options(&self) -> Options {
        let mut torch = self.python.settings();
        torch.providers = self.providers.clone();
        torch.by_host_clock = self.host_timer;
        torch.timeout = self.timeout.unwrap_or(torch.timeout);
        let usual = if self.ggml.is_empty() && self.trace.is_none() {
            "cpu"
        } else {
            "ggml"
        };
        let usual = usual.parse().ok().filter(|_| self.targets.is_empty());
        Options {
            trace: self.trace.clone(),
            ggml: self.ggml.clone(),
            operators: self.operators.clone(),
            workloads: self.workloads.clone(),
            model: self.model.clone(),
            tokens: self.tokens,
            settings: self.settings.clone(),
            targets: self.targets.iter().copied().chain(usual).collect(),
            backend: backend::Options {
                threads: self.threads.map(usize::from),
                isa: self.isa,
                torch,
                ..backend::Options::default()
            },
            max_time: self.max_time,
            output: self.output.clone(),
            resumes: self.resume,
            html: self.page.html.clone(),
            lists: self.list,
            stop: Stop::default(),
        }
    }
}

pub fn run(args: &Args) -> anyhow::Result<ExitCode> {
    let (options, as_json) = (args.options(), args.format == Printed::Json);
    if args.fail_slower.is_some() && args.ggml.len() < 2 {
        let advice = "--fail-slower compares builds; give --ggml twice, or use `tokenroof compare` on two files";
        anyhow::bail!(WrongCall(advice.to_owned()));
    }
    let trace = args.trace.clone().unwrap_or_default().display().to_string();
    let mut screen = Screen::new(
        as_json && args.model.is_none() && args.trace.is_none(),
        options.stop.clone(),
    );
    let answer = bench(&options, &mut |progress| screen.show(progress));
    screen.close()?;
    let benched = answer?.data;
    // Where the ranks' files can be merged, the first rank speaks for all.
    let merged = screen.rank.and(args.output.as_ref());
    let speaks = merged.is_none() || screen.rank == Some(0);
    let model = args.model.as_deref().unwrap_or_default().to_string_lossy();
    let mut text = match &benched {
        Benched::Listed(cases) if as_json => cases.iter().map(bench_cases::list_json).collect(),
        Benched::Listed(cases) => cases.iter().map(bench_cases::list_line).collect(),
        Benched::Timed(_) if as_json || !speaks => String::new(),
        Benched::Timed(results) => view::text(results),
        Benched::ModelListed(cases) => bench_model::list(cases, as_json),
        Benched::ModelTimed(_, results, costs) if args.trace.is_some() => match as_json {
            true => bench_trace::json(&trace, costs),
            false => bench_trace::text(&trace, results, costs),
        },
        Benched::ModelTimed(cases, _, costs) if as_json => bench_model::json(&model, cases, costs),
        Benched::ModelTimed(cases, results, costs) => {
            bench_model::text(&model, cases, results, costs)
        }
    };
    text.extend((speaks && !as_json).then(|| view::builds(benched.results())));
    let slower = args.fail_slower.map(|allowed| {
        let changes = builds::changes(benched.results(), allowed.max(builds::LEAST_CHANGE));
        Vec::from_iter(
            changes
                .into_iter()
                .filter(|change| change.is_slower_by(allowed)),
        )
    });
    let slower = slower.unwrap_or_default();
    let failed = benched.has_failure() || !slower.is_empty();
    let status = console::print_verdict(failed, |out| Ok(out.write_all(text.as_bytes())?));
    slower
        .iter()
        .map(view::build_change)
        .for_each(console::error);
    if let Some(path) = merged.filter(|_| speaks).map(|path| path.display()) {
        console::note(format_args!(
            "for all ranks, run `tokenroof compare {path}`"
        ));
    }
    status
}
