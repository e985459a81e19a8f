//! `tokenroof bench`.

mod interrupt;
mod progress;

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use tokenroof_api::bench::{Benched, Options, Stop, bench};
use tokenroof_bench::backend::{self, Target, torch};
use tokenroof_kernels::Isa;
use tokenroof_ops::selection::Setting;
use tokenroof_report::{bench as view, bench_cases, bench_model};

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

    /// The length of the prompt, for --model [default: 512]
    #[arg(long, value_name = "N", requires = "model", value_parser = clap::value_parser!(u32).range(1..=1 << 20))]
    tokens: Option<u32>,

    /// Change a parameter of every chosen operator that has it; KEY=A,B runs both
    #[arg(long = "set", value_name = "KEY=VALUE")]
    settings: Vec<Setting>,

    #[arg(long = "backend", value_name = "NAME", default_value = "cpu", help = backend_help())]
    targets: Vec<Target>,

    /// CPU threads [default: all cores]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=4096))]
    threads: Option<u16>,

    /// Instructions for our CPU kernels: avx512, avx2, neon or scalar [default: the fastest]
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

    #[command(flatten)]
    python: python::Args,

    /// Add the operators in FILE.py, or run only the named ones of eager, compile and plain
    #[arg(
        long = "provider",
        value_name = "FILE.py|NAME",
        help_heading = "PyTorch"
    )]
    providers: Vec<torch::Provider>,

    /// Stop a worker that takes this long over one step, such as compiling [default: 300]
    #[arg(long, value_name = "SECONDS", value_parser = crate::values::duration, help_heading = "PyTorch")]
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
    format!("Where to run, as `tokenroof devices` lists them: {names}; repeat it to compare")
}

fn parse_isa(name: &str) -> Result<Isa, String> {
    let supported = Isa::supported();
    let names: Vec<String> = supported.iter().map(Isa::to_string).collect();
    match names.iter().position(|it| it.eq_ignore_ascii_case(name)) {
        Some(at) => Ok(supported[at]),
        None => Err(format!("this processor runs only {}", names.join(" and "))),
    }
}

impl Args {
    fn options(&self) -> Options {
        let mut torch = self.python.settings();
        torch.providers = self.providers.clone();
        torch.timeout = self.timeout.unwrap_or(torch.timeout);
        Options {
            operators: self.operators.clone(),
            workloads: self.workloads.clone(),
            model: self.model.clone(),
            tokens: self.tokens,
            settings: self.settings.clone(),
            targets: self.targets.clone(),
            backend: backend::Options {
                threads: self.threads.map(usize::from),
                isa: self.isa,
                torch,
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
    let mut screen = Screen::new(as_json && args.model.is_none(), options.stop.clone());
    let answer = bench(&options, &mut |progress| screen.show(progress));
    screen.close()?;
    let benched = answer?.data;
    // Where the ranks' files can be merged, the first rank speaks for all.
    let merged = screen.rank.and(args.output.as_ref());
    let speaks = merged.is_none() || screen.rank == Some(0);
    let model = args.model.as_deref().unwrap_or_default().to_string_lossy();
    let text = match &benched {
        Benched::Listed(cases) if as_json => cases.iter().map(bench_cases::list_json).collect(),
        Benched::Listed(cases) => cases.iter().map(bench_cases::list_line).collect(),
        Benched::Timed(_) if as_json || !speaks => String::new(),
        Benched::Timed(results) => view::text(results),
        Benched::ModelListed(cases) => bench_model::list(cases, as_json),
        Benched::ModelTimed(cases, _, costs) if as_json => bench_model::json(&model, cases, costs),
        Benched::ModelTimed(cases, results, costs) => {
            bench_model::text(&model, cases, results, costs)
        }
    };
    let failed = benched.has_failure();
    let status = console::print_verdict(failed, |out| Ok(out.write_all(text.as_bytes())?));
    if let Some(path) = merged.filter(|_| speaks).map(|path| path.display()) {
        console::note(format_args!(
            "for all ranks, run `tokenroof compare {path}`"
        ));
    }
    status
}
