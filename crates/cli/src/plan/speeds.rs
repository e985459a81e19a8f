//! The speeds to predict with, where they are not the trace's.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, bail};
use tokenroof_analysis::plan::Speeds;
use tokenroof_api::here;
use tokenroof_machine::limits;
use tokenroof_results::read;
use tokenroof_trace::ModelTable;

use crate::console;

/// A shared disk's speed swings for seconds at a time.
pub(super) const STEADY_SECONDS: u64 = 10;

#[derive(clap::Args)]
#[group(id = "speeds", multiple = true)]
pub(super) struct Args {
    /// The speed of reading memory, such as 90GB/s [default: as traced, or measured here]
    #[arg(long, visible_alias = "bandwidth", value_name = "RATE", value_parser = crate::values::rate)]
    memory_speed: Option<f64>,

    /// The speed of scattered reads from the disk, such as 3GB/s [default: as traced, or measured here]
    #[arg(long, value_name = "RATE", value_parser = crate::values::rate)]
    disk_speed: Option<f64>,

    /// The time of one small read from the disk, such as 80us or 8ms [default: as traced, or 100us]
    #[arg(long, value_name = "TIME", value_parser = crate::values::latency)]
    disk_latency: Option<f64>,

    /// How long to time the disk that holds the model here (Linux) [default: 10, if weights must
    /// come from it]
    #[arg(long, value_name = "SECONDS", conflicts_with = "disk_speed",
        value_parser = clap::value_parser!(u64).range(1..=600))]
    measure_disk: Option<u64>,

    /// The speed of reading the GPU's memory, such as 900GB/s
    #[arg(long, value_name = "RATE", value_parser = crate::values::rate)]
    gpu_speed: Option<f64>,

    /// Take the memory's and the GPU's speed from the results of `tokenroof bench -o`; repeatable
    #[arg(long, value_name = "FILE")]
    pub(super) bench: Vec<PathBuf>,
}

impl Args {
    pub(super) fn read(&self) -> anyhow::Result<Speeds> {
        let given = Speeds {
            memory_bytes_per_second: self.memory_speed,
            disk_bytes_per_second: self.disk_speed,
            disk_latency_seconds: self.disk_latency,
            gpu_bytes_per_second: self.gpu_speed,
        };
        (self.bench.iter()).try_fold(given, |speeds, path| Ok(speeds.or(benchmarked(path)?)))
    }

    /// What `--measure-disk` asks for, if it was given. `model` is the one on this machine.
    pub(super) fn measured(&self, model: Option<&ModelTable>) -> anyhow::Result<Speeds> {
        let Some(seconds) = self.measure_disk else {
            return Ok(Speeds::default());
        };
        if !cfg!(target_os = "linux") {
            bail!("--measure-disk needs Linux; give --disk-speed instead");
        }
        let Some((model, file)) = model.and_then(|model| Some((model, model.files.first()?)))
        else {
            bail!(
                "--measure-disk reads the traced model's file, which was not found; give it with --model"
            );
        };
        steady_disk(model, seconds).with_context(|| {
            format!(
                "{}: cannot time the disk. That takes a readable local file of 33.6 MB or more, on a \
                 file system that can read past its cache; give --disk-speed instead",
                file.path
            )
        })
    }
}

/// `None` if the disk that holds `model` cannot be timed.
pub(super) fn steady_disk(model: &ModelTable, seconds: u64) -> Option<Speeds> {
    here::disk_speeds(model, here::BRIEFLY).disk_scattered_bytes_per_second?;
    console::note(format_args!("Timing this machine's disk for {seconds} s."));
    let speeds = here::disk_speeds(model, Duration::from_secs(seconds));
    (speeds.disk_scattered_bytes_per_second).map(|_| Speeds::from(&speeds))
}

/// The median of the read bandwidths that were measured beside the cases.
fn benchmarked(path: &Path) -> anyhow::Result<Speeds> {
    let run = read::read(path)?;
    run.warnings.iter().for_each(console::warn);
    let median = |on_host: bool| {
        let rates = run.entries.iter().filter_map(|entry| {
            let record = &entry.record;
            let is_host = record.machine.as_ref()?.is_host(&record.sku_name);
            let rate = record.roofline.as_ref()?.limits.read_gb_per_s * 1e9;
            (is_host == on_host && rate >= 1.0).then_some(rate)
        });
        tokenroof_stats::median(rates)
    };
    let speeds = Speeds {
        memory_bytes_per_second: median(true),
        gpu_bytes_per_second: median(false),
        ..Speeds::default()
    };
    if speeds == Speeds::default() {
        bail!(
            "{}: these results hold no measured bandwidth; use a file from `tokenroof bench -o`, or \
             give --memory-speed or --gpu-speed",
            path.display()
        );
    }
    Ok(speeds)
}

/// Brief readings on this machine of what was not given.
pub(super) fn lacking_here(given: Speeds, model: &ModelTable) -> Speeds {
    let disk =
        (given.disk_bytes_per_second.is_none()).then(|| here::disk_speeds(model, here::BRIEFLY));
    Speeds {
        memory_bytes_per_second: (given.memory_bytes_per_second)
            .or_else(|| limits::read_bandwidth().ok()),
        ..Speeds::from(&disk.unwrap_or_default())
    }
}
