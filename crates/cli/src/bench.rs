//! `tokenroof bench`.

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use indicatif::{ProgressBar, ProgressStyle};
use tokenroof_bench::backend::{Backend, Kind, Options, torch};
use tokenroof_bench::case::Case;
use tokenroof_bench::compare::IMPLAUSIBLE_FRACTION;
use tokenroof_bench::host;
use tokenroof_bench::params::ParamError;
use tokenroof_bench::record::{Bound, Record};
use tokenroof_bench::result_file::{self, ResultFile};
use tokenroof_bench::runner::{Stage, run_case};
use tokenroof_bench::selection::{Setting, select};
use tokenroof_kernels::Isa;
use tokenroof_report::bench as view;

use crate::console::{self, WrongCall};
use crate::python;

pub const EXAMPLES: &str = "\
Examples:
  tokenroof bench                                  the 14 standard cases
  tokenroof bench --list                           their names and parameters
  tokenroof bench softmax --set dim_size=4096      another shape
  tokenroof bench cos exp --set dtype=f32,f16,bf16 a sweep
  tokenroof bench --backend cpu --backend torch:cpu   beside PyTorch
  tokenroof bench -o mine.jsonl                    keep the results for `tokenroof compare`";

/// Time operators, check their outputs, and set them against the hardware's limits
#[derive(clap::Args)]
pub struct Args {
    /// Operators to run [default: all]
    #[arg(value_name = "OP")]
    operators: Vec<String>,

    /// Change a parameter of every chosen operator that has it; KEY=A,B runs both
    #[arg(long = "set", value_name = "KEY=VALUE")]
    settings: Vec<Setting>,

    /// Where to run, as `tokenroof devices` lists them; repeat it to compare
    #[arg(long = "backend", value_name = "NAME", default_value = "cpu")]
    backends: Vec<Kind>,

    /// CPU threads [default: all cores]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=4096))]
    threads: Option<u16>,

    /// Instructions for our CPU kernels: avx512, avx2, neon or scalar [default: the fastest]
    #[arg(long, value_name = "NAME", value_parser = parse_isa)]
    isa: Option<Isa>,

    /// Stop sampling a case after this long for each provider, settled or not
    #[arg(long, value_name = "SECONDS", default_value = "3", value_parser = parse_seconds)]
    max_time: Duration,

    /// Also write the results to FILE, a JSON object a line
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,

    /// What to print
    #[arg(long, value_enum, ignore_case = true, default_value_t = Format::Text)]
    format: Format,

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
    #[arg(long, value_name = "SECONDS", value_parser = parse_seconds, help_heading = "PyTorch")]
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

fn parse_seconds(text: &str) -> Result<Duration, &'static str> {
    let seconds = text.trim_end_matches('s').parse().ok();
    seconds
        .and_then(|seconds| Duration::try_from_secs_f64(seconds).ok())
        .ok_or("give a number of seconds, such as 10")
}

pub fn run(args: &Args) -> anyhow::Result<ExitCode> {
    let selection = select(&args.operators, &args.settings).map_err(|error| WrongCall(error.0))?;
    for reason in &selection.skipped {
        console::warn(format_args!("skipping {reason}"));
    }
    if args.list {
        list(&selection.cases, args.format)?;
        return Ok(ExitCode::SUCCESS);
    }
    if cfg!(debug_assertions) {
        console::warn("this is a debug build, whose kernels are slow; build with --release");
    }
    let mut backends = open_backends(args)?;
    let mut file = args.output.as_deref().map(ResultFile::open).transpose()?;

    let bar = ProgressBar::new(selection.cases.len() as u64).with_style(
        ProgressStyle::with_template("{bar:28} {pos}/{len} {elapsed:>3} {wide_msg}")?,
    );
    let mut cases = Vec::new();
    for case in &selection.cases {
        let name = format!(
            "{} {}",
            case.operator.name,
            view::case_label(case.operator.name, &case.arguments)
        );
        let records = run_case(case, &mut backends, args.max_time, &|stage| {
            let doing = match stage {
                Stage::Generating => "making inputs",
                Stage::Checking => "checking",
                Stage::Timing => "timing",
            };
            bar.set_message(format!("{name}: {doing}"));
        });
        if records.is_empty() {
            bar.suspend(|| console::warn(format_args!("no chosen provider implements {name}")));
        }
        for record in &records {
            bar.suspend(|| remark(&name, record));
            if let Some(file) = &mut file {
                file.append(record)?;
            }
            if args.format == Format::Json {
                match bar.suspend(|| io::stdout().write_all(result_file::line(record).as_bytes())) {
                    // The file still wants the other cases.
                    Err(error) if error.kind() == io::ErrorKind::BrokenPipe && file.is_some() => {}
                    outcome => outcome?,
                }
            }
        }
        cases.push(records);
        bar.inc(1);
    }
    bar.finish_and_clear();

    anyhow::ensure!(
        cases.iter().any(|records| !records.is_empty()),
        "nothing ran; choose other operators or providers"
    );
    let failed = cases.iter().flatten().any(|record| record.error.is_some());
    if args.format == Format::Text {
        io::stdout().write_all(view::text(&cases).as_bytes())?;
    }
    Ok(ExitCode::from(u8::from(failed)))
}

fn open_backends(args: &Args) -> anyhow::Result<Vec<Box<dyn Backend>>> {
    if !args.providers.is_empty()
        && !args
            .backends
            .iter()
            .any(|kind| matches!(kind, Kind::Torch(_)))
    {
        anyhow::bail!(WrongCall(
            "--provider needs a PyTorch back end; add --backend torch:cpu or another".to_owned()
        ));
    }
    let settings = args.python.settings();
    let options = Options {
        threads: args.threads.map(usize::from),
        isa: args.isa,
        torch: torch::Settings {
            providers: args.providers.clone(),
            timeout: args.timeout.unwrap_or(settings.timeout),
            ..settings
        },
    };
    let first_mentions = args
        .backends
        .iter()
        .enumerate()
        .filter(|&(at, kind)| !args.backends[..at].contains(kind));
    first_mentions
        .map(|(_, kind)| Ok(kind.open(&options)?))
        .collect()
}

fn list(cases: &[Case], format: Format) -> io::Result<()> {
    let mut out = io::stdout().lock();
    for Case {
        operator,
        arguments,
        ..
    } in cases
    {
        if format == Format::Json {
            writeln!(
                out,
                "{}",
                serde_json::json!({ "op_name": operator.name, "arguments": arguments })
            )?;
        } else {
            writeln!(out, "{}", view::list_line(operator.name, arguments))?;
        }
    }
    Ok(())
}

fn remark(case: &str, record: &Record) {
    let subject = format!("{case} on {} ({})", record.backend, record.provider);
    let on_host = record
        .machine
        .as_ref()
        .is_some_and(|machine| machine.is_host(&record.sku_name));
    if on_host
        && record
            .roofline
            .as_ref()
            .is_some_and(|roofline| roofline.bound == Bound::Compute)
        && let Some(instruction) = host::unmeasured_int8_instruction()
    {
        console::warn(format_args!(
            "{subject}: our peak loop does not use this processor's {instruction}, so the true roofline fraction may be far lower"
        ));
    }
    if let Some(error) = &record.error {
        console::error(format_args!("{subject}: {error}"));
    }
    if let Some(roofline) = record
        .roofline
        .as_ref()
        .filter(|roofline| roofline.fraction > IMPLAUSIBLE_FRACTION)
    {
        console::warn(format_args!(
            "{subject} reached {:.0}% of its roofline, so the limit was measured too low or the provider skips work; run it again on a quiet machine",
            100.0 * roofline.fraction
        ));
    }
}
