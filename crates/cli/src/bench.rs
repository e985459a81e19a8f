//! `tokenroof bench`.

mod interrupt;
mod model;
mod plan;
mod progress;
mod session;

use std::ffi::OsString;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use tokenroof_api::output::{Content, Output, PageFile};
use tokenroof_bench::backend::{Kind, Options, torch};
use tokenroof_bench::job::Job;
use tokenroof_kernels::Isa;
use tokenroof_ops::case::Case;
use tokenroof_ops::operators::is_collective;
use tokenroof_ops::params::ParamError;
use tokenroof_ops::selection::Setting;
use tokenroof_report::{bench as view, html};
use tokenroof_results::compare;
use tokenroof_results::read::ResultSet;
use tokenroof_results::record::Record;

use self::plan::Plan;
use crate::console::{self, WrongCall};
use crate::flags::Page;
use crate::python;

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

    /// Where to run, as `tokenroof devices` lists them; repeat it to compare
    #[arg(long = "backend", value_name = "NAME", default_value = "cpu", value_parser = parse_backend)]
    backends: Vec<String>,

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
    #[arg(long, value_enum, ignore_case = true, default_value_t = Format::Text)]
    format: Format,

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
enum Format {
    /// A table
    Text,
    /// The result lines, as they come
    Json,
}

fn parse_isa(name: &str) -> Result<Isa, ParamError> {
    let supported = Isa::supported();
    let names: Vec<String> = supported.iter().map(Isa::to_string).collect();
    let found = names
        .iter()
        .position(|known| known.eq_ignore_ascii_case(name));
    found
        .map(|at| supported[at])
        .ok_or_else(|| ParamError(format!("this processor runs only {}", names.join(" and "))))
}

fn parse_backend(name: &str) -> Result<String, ParamError> {
    name.parse::<Kind>().map(|_| name.to_owned())
}

pub fn run(args: &Args) -> anyhow::Result<ExitCode> {
    let job = Job::current()?;
    let job = job.as_ref();
    check_page(args, job)?;
    let page = args.page.claim(args.inputs())?;
    let output = (args.output.as_ref().filter(|_| !args.list)).map(|path| {
        let own = job.map_or(path.clone(), |job| job.own_file(path));
        Output::claim(&own, Content::Results, args.inputs())
    });
    let output = output.transpose()?;
    if let Some(source) = &args.model {
        return model::run(args, source, output);
    }
    let mut plan = Plan::new(args, job)?;
    if let Some(job) = job {
        plan = plan.admit(|case| job.own_share(case));
    }
    if args.list {
        plan.warn_of_skipped(job);
        plan.list(args.format)?;
        return Ok(ExitCode::SUCCESS);
    }
    let has_target = args.collective_target(job)?.is_some();
    let plan = plan.admit(|case| require_ranks(&case, job, has_target).map(|()| case));
    plan.warn_of_skipped(job);
    let cases = plan.into_cases();
    anyhow::ensure!(!cases.is_empty(), "no case can run; see the warnings above");
    let results = session::run(args, &cases, output)?;

    // A rank beyond the size of every collective has only stood by.
    let stood_by = job.is_some() && cases.iter().all(|case| is_collective(case.operator.name));
    anyhow::ensure!(
        stood_by || results.iter().any(|records| !records.is_empty()),
        "nothing ran; choose other operators or providers"
    );
    let merged = args.output.as_ref().filter(|_| job.is_some());
    let speaks = merged.is_none() || job.is_some_and(|job| job.rank.number == 0);
    if args.format == Format::Text && speaks {
        io::stdout().write_all(view::text(&results).as_bytes())?;
    }
    if let Some(path) = merged.filter(|_| speaks) {
        console::note(format_args!(
            "for all ranks, run `tokenroof compare {}`",
            path.display()
        ));
    }
    if args.page.is_wanted() {
        write_page(page, &results)?;
    }
    let failed = results
        .iter()
        .flatten()
        .any(|record| record.error.is_some());
    Ok(ExitCode::from(u8::from(failed)))
}

fn check_page(args: &Args, job: Option<&Job>) -> anyhow::Result<()> {
    let has_ranks = job.is_some_and(|job| job.rank.world_size > 1);
    if args.page.is_wanted() && (args.list || has_ranks) {
        anyhow::bail!(WrongCall(if args.list {
            "--list runs nothing, so --html has nothing to draw; leave one out".to_owned()
        } else {
            "a rank sees only its own results; give -o FILE, then run \
             `tokenroof compare FILE --html PAGE`"
                .to_owned()
        }));
    }
    Ok(())
}

fn write_page(page: PageFile, results: &[Vec<Record>]) -> anyhow::Result<()> {
    let run = ResultSet::of("bench", results.iter().flatten().cloned());
    let comparison = compare::compare(vec![run], &compare::Options::default())?;
    page.write(|| html::devices(&comparison, "bench"))
}

fn require_ranks(case: &Case, job: Option<&Job>, has_target: bool) -> Result<(), ParamError> {
    let name = case.operator.name;
    if !is_collective(name) {
        return Ok(());
    }
    let needs = match job.map(|job| job.rank.world_size) {
        None => "several ranks; start them with `torchrun --nproc-per-node N --no-python tokenroof bench ...` or srun".to_owned(),
        Some(_) if !has_target => "a PyTorch back end; add --backend torch:cpu or another".to_owned(),
        Some(ranks) if ranks < case.args().count("world_size") => {
            format!("more ranks than this job's {ranks}; start more, or --set world_size={ranks}")
        }
        Some(_) => return Ok(()),
    };
    Err(ParamError(format!("{name} needs {needs}")))
}

impl Args {
    fn inputs(&self) -> impl Iterator<Item = &Path> {
        let workloads = self.workloads.iter().map(PathBuf::as_path);
        workloads.chain(self.model.as_deref().map(Path::new))
    }

    /// Each once, and in a job on the rank's own device.
    fn kinds(&self, job: Option<&Job>) -> Result<Vec<Kind>, ParamError> {
        let mut kinds = Vec::new();
        for name in &self.backends {
            let kind = job
                .map_or(name.clone(), |job| job.own_device(name))
                .parse()?;
            if !kinds.contains(&kind) {
                kinds.push(kind);
            }
        }
        Ok(kinds)
    }

    /// The first PyTorch back end.
    fn collective_target(&self, job: Option<&Job>) -> Result<Option<torch::Target>, ParamError> {
        Ok(self.kinds(job)?.into_iter().find_map(|kind| match kind {
            Kind::Torch(target) => Some(target),
            _ => None,
        }))
    }

    fn options(&self, job: Option<&Job>) -> anyhow::Result<Options> {
        if !self.providers.is_empty() && self.collective_target(job)?.is_none() {
            anyhow::bail!(WrongCall(
                "--provider needs a PyTorch back end; add --backend torch:cpu or another"
                    .to_owned()
            ));
        }
        let mut providers = self.providers.clone();
        let is_built_in = |provider: &_| matches!(provider, torch::Provider::BuiltIn(_));
        if self.model.is_some() && !providers.iter().any(is_built_in) {
            // As a model runs by default, and with no minutes of compiling.
            providers.push(torch::Provider::BuiltIn("eager"));
        }
        let settings = self.python.settings();
        Ok(Options {
            threads: (self.threads.map(usize::from)).or(job.map(Job::own_threads)),
            isa: self.isa,
            torch: torch::Settings {
                providers,
                timeout: self.timeout.unwrap_or(settings.timeout),
                ..settings
            },
        })
    }
}
