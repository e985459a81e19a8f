//! The speeds to predict with, where they are not the trace's.

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, bail};
use tokenroof_analysis::plan::Speeds;
use tokenroof_llama::command::CommandLine;
use tokenroof_llama::flags::Knob;
use tokenroof_machine::{limits, products};
use tokenroof_results::read;
use tokenroof_trace::ModelTable;

use super::{Observer, Progress};
use crate::here;

/// A shared disk's speed swings for seconds at a time.
pub(super) const STEADY_TIME: Duration = Duration::from_secs(10);

/// For a reading that the user asked for. `model` is the one on this machine.
pub(super) fn measured(
    model: Option<&ModelTable>,
    time: Duration,
    observe: Observer,
) -> anyhow::Result<Speeds> {
    if !cfg!(target_os = "linux") {
        bail!("--measure-disk needs Linux; give --disk-speed instead");
    }
    let model = model.context(
        "--measure-disk reads the traced model's file, which was not found; give it with --model",
    )?;
    steady_disk(model, time, observe).context(format!(
        "{}: cannot time the disk. That takes a readable local file of 33.6 MB or more, on a file \
         system that can read past its cache; give --disk-speed instead",
        model.files[0].path
    ))
}

/// `None` if the disk that holds `model` cannot be timed.
pub(super) fn steady_disk(model: &ModelTable, time: Duration, observe: Observer) -> Option<Speeds> {
    let speeds = here::disk_speeds(model, time, || observe(Progress::TimingDisk(time)))?;
    speeds.disk_scattered_bytes_per_second?;
    Some(Speeds::from(&speeds))
}

/// The median of the read bandwidths that were measured beside the cases.
pub(super) fn benchmarked(path: &Path, observe: Observer) -> anyhow::Result<Speeds> {
    let run = read::read(path)?;
    super::warn(&run.warnings, observe);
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
pub(super) fn lacking_here(
    given: Speeds,
    command: Option<&CommandLine>,
    model: &ModelTable,
) -> Speeds {
    let lacks_disk = given.disk_bytes_per_second.is_none();
    let disk = lacks_disk.then(|| here::disk_speeds(model, here::BRIEFLY, || {}));
    let mut speeds = Speeds::from(&disk.flatten().unwrap_or_default());
    // Another machine's memory goes with other cores than these.
    if given.memory_bytes_per_second.is_none() {
        let threads = command.and_then(|it| it.number(Knob::Threads));
        speeds.memory_bytes_per_second = limits::read_bandwidth().ok();
        let rates = products::rates(threads.map(|it| it as usize));
        speeds.cpu_products_per_second = rates.map(|rates| rates.weights_per_second);
        speeds.cpu_bytes_per_second = rates.map(|rates| rates.bytes_per_second);
    }
    speeds
}
