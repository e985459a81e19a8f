//! What to keep where, and the speed to expect.

mod caveat;
mod compute_time;
mod disk_time;
mod estimate;
mod from_model;
mod from_traces;
mod misses;
mod peaks;
mod placement;
mod session;
mod subject;
mod timing;
pub mod trial;

use std::path::Path;

pub use caveat::{Caveat, Error};
use compute_time::MAPPED_OVER_REPACKED;
pub use estimate::Estimate;
pub use from_traces::{Collected, Collector};
use misses::Host;
pub use misses::{Curve, Point};
use peaks::Peaks;
pub use placement::{Footprint, Split};
use placement::{GPU_RESERVE, HOST_RESERVE, Placement, Side};
use serde::Serialize;
pub use subject::Subject;
use tokenroof_llama::command::{CommandLine, Setting};
use tokenroof_llama::flags::Knob;
use tokenroof_llama::program;
use tokenroof_llama::redact::file_name;

use crate::findings::NEAR_LIMIT;

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct Speeds {
    pub memory_bytes_per_second: Option<f64>,
    /// For scattered reads of an expert's size.
    pub disk_bytes_per_second: Option<f64>,
    pub disk_latency_seconds: Option<f64>,
    pub gpu_bytes_per_second: Option<f64>,
}

impl From<&tokenroof_trace::Speeds> for Speeds {
    fn from(speeds: &tokenroof_trace::Speeds) -> Self {
        let real = |speed: Option<f64>| speed.filter(|speed| (1.0..1e18).contains(speed));
        let disk = real(speeds.disk_scattered_bytes_per_second);
        Self {
            memory_bytes_per_second: real(speeds.memory_bytes_per_second),
            disk_bytes_per_second: disk.or(real(speeds.disk_bytes_per_second)),
            disk_latency_seconds: real(speeds.disk_latency_ns).map(|time| time / 1e9),
            gpu_bytes_per_second: None,
        }
    }
}

impl Speeds {
    fn from_each(figure: impl Fn(fn(&Self) -> Option<f64>) -> Option<f64>) -> Self {
        Self {
            memory_bytes_per_second: figure(|speeds| speeds.memory_bytes_per_second),
            disk_bytes_per_second: figure(|speeds| speeds.disk_bytes_per_second),
            disk_latency_seconds: figure(|speeds| speeds.disk_latency_seconds),
            gpu_bytes_per_second: figure(|speeds| speeds.gpu_bytes_per_second),
        }
    }

    /// A trace's reading is brief, so several of one machine are better than any one.
    fn mean(readings: &[Self]) -> Self {
        Self::from_each(|field| tokenroof_stats::mean(readings.iter().filter_map(field)))
    }

    /// Each of these, or else that of `other`.
    #[must_use]
    pub fn or(self, other: Self) -> Self {
        Self::from_each(|field| field(&self).or(field(&other)))
    }
}

#[derive(Clone, Debug, Default)]
pub struct Options {
    /// For weights. Without it, what the machine's memory leaves them.
    pub ram: Option<u64>,
    /// The memory that may be used here, unless the trace is from another machine.
    pub memory: Option<u64>,
    pub vram: Option<u64>,
    /// In place of the traced ones.
    pub speeds: Speeds,
    /// Brief readings of this machine, where there is no trace.
    pub speeds_here: Speeds,
    /// Where the traced model is now.
    pub model_path: Option<String>,
    /// In place of the traced one.
    pub command: Option<CommandLine>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Plan {
    pub model_name: Option<String>,
    pub model_path: Option<String>,
    pub model_bytes: u64,
    /// The different runs that were replayed; 0 for a model alone.
    pub traces: usize,
    pub generated_tokens: u64,
    pub traced_tokens_per_second: Option<f64>,
    pub context: Option<u64>,
    pub ram_bytes: u64,
    /// False if `ram_bytes` follows from the machine's memory.
    pub ram_given: bool,
    pub vram_bytes: Option<u64>,
    pub speeds: Speeds,
    pub split: Option<Split>,
    /// Its weights are all that the CPU reads, whether they fit or not.
    pub host: Footprint,
    pub gpu: Option<Footprint>,
    pub prediction: Prediction,
    pub advice: Advice,
    /// Each strategy at `ram_bytes`, as a curve of one point.
    pub at_budget: Vec<Curve>,
    pub curves: Vec<Curve>,
    pub caveats: Vec<Caveat>,
}

/// For one generated token, with the advice taken. A time is `None` if a speed is lacking.
#[derive(Clone, Debug, Serialize)]
pub struct Prediction {
    pub tokens_per_second: Option<Estimate>,
    pub cpu_seconds: Option<Estimate>,
    pub gpu_seconds: Option<Estimate>,
    pub disk_seconds: Option<Estimate>,
    pub disk_bytes: Estimate,
}

#[derive(Clone, Debug, Serialize)]
pub struct Advice {
    #[serde(flatten)]
    pub verdict: Verdict,
    /// Where the machine's memory is too small: the longest context, of the powers of two, with
    /// which everything would fit it.
    pub context_to_fit: Option<u64>,
    pub settings: Vec<Setting>,
    /// llama.cpp's command with the settings in it.
    pub command: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Verdict {
    /// Every weight has a place in memory.
    Fits {
        /// The share of the memory's speed at which the CPU is expected to read, if it was timed.
        share_of_limit: Option<f64>,
        near_the_limit: bool,
    },
    /// Experts must come from disk, which `tokenroof run` does best.
    Run { ram_to_fit_bytes: u64 },
    /// Even weights that every token reads would come from disk.
    TooSmall {
        /// With this much, `tokenroof run` can work; `None` for a model without experts.
        ram_to_run_bytes: Option<u64>,
        ram_to_fit_bytes: u64,
        /// The machine's memory that would leave each of these two to the weights.
        memory_to_run_bytes: Option<u64>,
        memory_to_fit_bytes: u64,
        /// With this much, the rest fits the RAM given.
        vram_to_fit_bytes: Option<u64>,
    },
}

impl Subject {
    fn command(&self, options: &Options) -> CommandLine {
        let traced = self.traced.as_ref().map(|traced| traced.command.clone());
        let mut command = options.command.clone().or(traced).unwrap_or_default();
        if command.words.is_empty() {
            command.words.push(program::USUAL.to_owned());
        }
        let own = self.model.files.first().map_or("MODEL", |file| &file.path);
        let path = options.model_path.as_deref().unwrap_or(own);
        // A traced path may be relative to a wrapper's folder, or the file may have moved.
        let replaces = options.command.is_none() && Path::new(path).is_absolute();
        // llama.cpp's `-m` takes no URL.
        let is_url = path.contains("://");
        command.name_model(if is_url { file_name(path) } else { path }, replaces);
        command
    }

    pub fn placement_settings(&self, command: &CommandLine, vram: u64) -> Vec<Setting> {
        let split = self.split(command, vram);
        split.map_or_else(Vec::new, |split| split.settings(self, command))
    }

    /// The split that puts most within `vram`.
    fn split(&self, command: &CommandLine, vram: u64) -> Option<Split> {
        let peaks = Peaks::of(self);
        placement::splits(self, command).into_iter().find(|&split| {
            let [_, gpu] = Placement::Split(split).footprints(self, peaks);
            gpu.total_bytes <= GPU_RESERVE.usable(vram)
        })
    }

    /// The split, if a GPU's memory is given, and the host's and the GPU's footprints.
    fn place(&self, command: &CommandLine, options: &Options) -> (Option<Split>, [Footprint; 2]) {
        let split = options.vram.and_then(|vram| self.split(command, vram));
        let placement = split.map_or(Placement::Traced, Placement::Split);
        (split, placement.footprints(self, Peaks::of(self)))
    }

    /// For weights: what was given, or else what the buffers and the system leave.
    fn ram(&self, options: &Options, host: Footprint) -> u64 {
        if let Some(ram) = options.ram {
            return ram;
        }
        let traced = self.traced_machine().into_iter();
        let traced = traced.flat_map(|machine| [machine.memory_bytes, machine.memory_limit_bytes]);
        let memory = traced.chain([options.memory]).flatten().min();
        memory.map_or(host.weight_bytes, |memory| {
            usable_memory(memory).saturating_sub(host.buffer_bytes())
        })
    }

    fn context_to_fit(&mut self, command: &CommandLine, options: &Options) -> Option<u64> {
        let fits = |subject: &Self| {
            let (_, [host, _]) = subject.place(command, options);
            subject.ram(options, host) >= host.weight_bytes
        };
        if options.ram.is_some() || fits(self) {
            return None;
        }
        let session = self.session.clone();
        let found = session.shorter_caches.iter().find(|&cache| {
            (self.session.context, self.session.kv_bytes) = cache.clone();
            fits(self)
        });
        let context = found.map(|cache| cache.0);
        self.session = session;
        context
    }

    fn vram_to_fit(&self, command: &CommandLine, options: &Options) -> Option<u64> {
        let peaks = Peaks::of(self);
        let splits = placement::splits(self, command).into_iter().rev();
        let mut footprints = splits.map(|split| Placement::Split(split).footprints(self, peaks));
        let [_, gpu] =
            footprints.find(|[host, _]| host.weight_bytes <= self.ram(options, *host))?;
        Some(GPU_RESERVE.memory_for(gpu.total_bytes))
    }

    /// The bytes of a token, if the trace timed all of them and they stay on the CPU.
    fn timed_bytes(&self, placement: Placement) -> Option<f64> {
        self.traced.as_ref()?;
        let sites = self.sites.iter().map(|(&site, usage)| {
            let on_host = placement.side(site, usage) == Side::Host;
            usage.cpu_seconds.and(on_host.then_some(usage.read_bytes))
        });
        sites.sum()
    }
}

/// What the system leaves of a machine's memory.
pub fn usable_memory(memory: u64) -> u64 {
    HOST_RESERVE.usable(memory)
}

/// `time_disk` is asked for a steady reading only if weights must come from disk.
pub fn plan(
    mut subject: Subject,
    options: &Options,
    time_disk: impl FnOnce() -> Option<Speeds>,
) -> Plan {
    let mut command = subject.command(options);
    if options.command.is_some() {
        subject.session.follow(&command);
    }
    subject.session.flash_attention |= subject.session.kv_types.need_flash_attention();
    let context_to_fit = subject.context_to_fit(&command, options);
    let subject = &subject;
    let (split, [host, gpu]) = subject.place(&command, options);
    let placement = split.map_or(Placement::Traced, Placement::Split);
    let ram = subject.ram(options, host);
    let needs_disk = ram < host.weight_bytes && options.speeds.disk_bytes_per_second.is_none();
    let timed = needs_disk.then(time_disk).flatten();
    let steady = options.speeds.or(timed.unwrap_or_default());
    let disk_speed_is_steady = steady.disk_bytes_per_second.is_some();
    let speeds = steady.or(subject.speeds()).or(options.speeds_here);

    let cpu_seconds = compute_time::host_seconds(subject, placement, &speeds);
    let gpu_seconds = compute_time::gpu_seconds(subject, placement, &speeds);
    let with_gpu = |cpu: Option<Estimate>| Some(cpu? + gpu_seconds?);
    // `tokenroof run` repacks nothing.
    let under_run = match subject.copies_weights() {
        true => cpu_seconds.map(|seconds| seconds * MAPPED_OVER_REPACKED),
        false => cpu_seconds,
    };
    let (weight_bytes, fits) = (host.weight_bytes, ram >= host.weight_bytes);
    let simulated = Host::new(subject, placement, speeds, with_gpu(under_run));
    let cpu_seconds = if fits { cpu_seconds } else { under_run };
    let (disk_bytes, disk_seconds) = simulated.disk(ram);

    let mut settings = split.map_or_else(Vec::new, |split| split.settings(subject, &command));
    let least = simulated.least_budget();
    let verdict = if fits {
        let speed = || Some(subject.timed_bytes(placement)? / cpu_seconds?.expected);
        let share = || Some(speed()? / speeds.memory_bytes_per_second?);
        let share_of_limit = share().filter(|share| share.is_finite());
        Verdict::Fits {
            share_of_limit,
            near_the_limit: share_of_limit >= Some(NEAR_LIMIT),
        }
    } else if ram >= least {
        settings.extend(command.mapping_settings());
        command = command.mapped().without(&[Knob::Mlock, Knob::Repack]);
        Verdict::Run {
            ram_to_fit_bytes: weight_bytes,
        }
    } else {
        let ram_to_run_bytes = (least < weight_bytes).then_some(least);
        let memory = |ram: u64| HOST_RESERVE.memory_for(ram.saturating_add(host.buffer_bytes()));
        Verdict::TooSmall {
            ram_to_run_bytes,
            ram_to_fit_bytes: weight_bytes,
            memory_to_run_bytes: ram_to_run_bytes.map(memory),
            memory_to_fit_bytes: memory(weight_bytes),
            vram_to_fit_bytes: subject.vram_to_fit(&command, options),
        }
    };
    subject.session.add_settings(&command, &mut settings);

    let traced = subject.traced.as_ref();
    let runs = matches!(verdict, Verdict::Run { .. });
    let disk_speed = speeds.disk_bytes_per_second.filter(|_| runs);
    let other_memory = speeds.memory_bytes_per_second != subject.speeds().memory_bytes_per_second;
    let bound_by_pages = disk_speed.is_some_and(disk_time::outruns_page_handling);
    let caveats = [
        (runs && subject.copies_weights()).then_some(Caveat::TracedOnCopies),
        (disk_speed.is_some() && !disk_speed_is_steady).then_some(Caveat::BriefDiskReading),
        bound_by_pages.then_some(Caveat::BoundByPages),
        (gpu.weight_bytes > 0).then_some(Caveat::GpuNotValidated),
        (traced.is_some() && other_memory).then_some(Caveat::OtherMachine),
        (!settings.is_empty() && command.flags.is_none()).then_some(Caveat::FlagsAssumed),
        (split.is_some() && command.accepts(Knob::Fit)).then_some(Caveat::ReplacesFit),
    ];
    let caveats = caveats.into_iter().flatten();
    Plan {
        model_name: subject.model.name.clone(),
        model_path: subject.model.files.first().map(|file| file.path.clone()),
        model_bytes: subject.model.weight_bytes(),
        traces: traced.map_or(0, |_| subject.runs.len()),
        generated_tokens: subject.runs.iter().map(|run| run.generated_tokens()).sum(),
        traced_tokens_per_second: traced.map(|traced| traced.tokens_per_second),
        context: Some(subject.session.context).filter(|&context| context > 0),
        ram_bytes: ram,
        ram_given: options.ram.is_some(),
        vram_bytes: options.vram,
        speeds,
        split,
        host,
        gpu: (split.is_some() || gpu.weight_bytes > 0).then_some(gpu),
        prediction: Prediction {
            tokens_per_second: misses::tokens_per_second(with_gpu(cpu_seconds), disk_seconds),
            cpu_seconds,
            gpu_seconds,
            disk_seconds,
            disk_bytes,
        },
        advice: Advice {
            verdict,
            context_to_fit,
            command: command.with(&settings),
            settings,
        },
        at_budget: simulated.curves(&[ram]),
        curves: simulated.curves(&simulated.all_budgets()),
        caveats: subject.caveats.iter().cloned().chain(caveats).collect(),
    }
}
