//! What to keep where, and the speed to expect.

mod buffers;
mod caveat;
mod command;
mod compute_time;
mod disk_time;
mod estimate;
mod from_model;
mod from_traces;
mod misses;
mod placement;
mod subject;
mod timing;
pub mod trial;

use std::path::Path;

use buffers::Peaks;
pub use caveat::{Caveat, Error};
pub use command::{CommandLine, Knob, Setting};
pub use estimate::Estimate;
pub use from_traces::{Recorder, Recording};
use misses::Host;
pub use misses::{Curve, Point};
use placement::Placement;
pub use placement::{Footprint, Split};
use serde::Serialize;
pub use subject::Subject;

use crate::by_model::file_name;
use crate::findings::NEAR_LIMIT;

/// What the system and llama.cpp's code take of a machine's memory, at most.
const MAX_SYSTEM_BYTES: u64 = 2 << 30;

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
    /// A trace's reading is brief, so several of one machine are better than any one.
    fn mean(readings: &[Self]) -> Self {
        let mean = |field: fn(&Self) -> Option<f64>| {
            let known: Vec<_> = readings.iter().filter_map(field).collect();
            (!known.is_empty()).then(|| known.iter().sum::<f64>() / known.len() as f64)
        };
        Self {
            memory_bytes_per_second: mean(|speeds| speeds.memory_bytes_per_second),
            disk_bytes_per_second: mean(|speeds| speeds.disk_bytes_per_second),
            disk_latency_seconds: mean(|speeds| speeds.disk_latency_seconds),
            gpu_bytes_per_second: mean(|speeds| speeds.gpu_bytes_per_second),
        }
    }

    /// Each of these, or else that of `other`.
    #[must_use]
    pub fn or(self, other: Self) -> Self {
        Self {
            memory_bytes_per_second: (self.memory_bytes_per_second)
                .or(other.memory_bytes_per_second),
            disk_bytes_per_second: self.disk_bytes_per_second.or(other.disk_bytes_per_second),
            disk_latency_seconds: self.disk_latency_seconds.or(other.disk_latency_seconds),
            gpu_bytes_per_second: self.gpu_bytes_per_second.or(other.gpu_bytes_per_second),
        }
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
        let traced = (self.traced.as_ref()).map(|traced| CommandLine::of(&traced.process));
        let mut command = options.command.clone().or(traced).unwrap_or_default();
        if command.words.is_empty() {
            command.words.push("llama-cli".to_owned());
        }
        let own = self.model.files.first().map(|file| &file.path);
        let path = options
            .model_path
            .as_ref()
            .or(own)
            .map_or("MODEL", |path| path);
        // A traced path may be relative to a wrapper's folder, or the file may have moved.
        let replaces = options.command.is_none() && Path::new(path).is_absolute();
        // llama.cpp's `-m` takes no URL.
        let path = if path.contains("://") {
            file_name(path)
        } else {
            path
        };
        command.name_model(path, replaces);
        command
    }

    pub fn placement_settings(&self, command: &CommandLine, vram: u64) -> Vec<Setting> {
        (self.split(command, vram)).map_or_else(Vec::new, |split| split.settings(self, command))
    }

    /// The split that puts most within `vram`.
    fn split(&self, command: &CommandLine, vram: u64) -> Option<Split> {
        let peaks = Peaks::of(self);
        placement::splits(self, command).into_iter().find(|&split| {
            let [_, gpu] = Placement::Split(split).footprints(self, peaks);
            gpu.total_bytes <= placement::usable(vram)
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
        let traced = (self.traced_machine().into_iter())
            .flat_map(|machine| [machine.memory_bytes, machine.memory_limit_bytes]);
        let memory = traced.chain([options.memory]).flatten().min();
        memory.map_or(host.weight_bytes, |memory| {
            usable_memory(memory).saturating_sub(host.total_bytes - host.weight_bytes)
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
        Some(placement::with_reserve(gpu.total_bytes))
    }

    fn share_of_limit(
        &self,
        placement: Placement,
        cpu: Option<Estimate>,
        speeds: &Speeds,
    ) -> Option<f64> {
        self.traced.as_ref()?;
        let mut bytes = 0.0;
        for (&site, usage) in &self.sites {
            if placement.on_gpu(site, usage) || usage.cpu_seconds.is_none() {
                return None;
            }
            bytes += usage.read_bytes;
        }
        Some(bytes / cpu?.expected / speeds.memory_bytes_per_second?).filter(|it| it.is_finite())
    }
}

/// The least memory that leaves `weight_bytes` beside the host's buffers and the system.
fn memory_for(weight_bytes: u64, host: Footprint) -> u64 {
    let bytes = weight_bytes.saturating_add(host.total_bytes - host.weight_bytes);
    bytes.saturating_add(MAX_SYSTEM_BYTES.min(bytes.div_ceil(9)))
}

/// What the system leaves of a machine's memory.
pub fn usable_memory(memory: u64) -> u64 {
    memory - MAX_SYSTEM_BYTES.min(memory / 10)
}

/// `time_disk` is asked for a steady reading only if weights must come from disk.
pub fn plan(
    mut subject: Subject,
    options: &Options,
    time_disk: impl FnOnce() -> Option<Speeds>,
) -> Plan {
    let mut command = subject.command(options);
    if options.command.is_some() {
        subject.session.read_batch_size(&command);
        subject.session.read_attention(&command);
    }
    subject.session.flash_attention |= subject.session.needs_flash_attention();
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
    let under_run = cpu_seconds.map(|seconds| compute_time::under_run(subject, seconds));
    let simulated = Host::new(
        subject,
        placement,
        host.weight_bytes,
        speeds,
        with_gpu(under_run),
    );
    let cpu_seconds = if ram < host.weight_bytes {
        under_run
    } else {
        cpu_seconds
    };
    let compute = with_gpu(cpu_seconds);
    let (disk_bytes, disk_seconds) = simulated.disk(ram);

    let mut settings = split.map_or_else(Vec::new, |split| split.settings(subject, &command));
    let least = simulated.least_budget();
    let verdict = if ram >= host.weight_bytes {
        let share_of_limit = subject.share_of_limit(placement, cpu_seconds, &speeds);
        Verdict::Fits {
            share_of_limit,
            near_the_limit: share_of_limit.is_some_and(|share| share >= NEAR_LIMIT),
        }
    } else if ram >= least {
        settings.extend(command.mapping_settings());
        command = command.mapped().without(&[Knob::Mlock, Knob::Repack]);
        Verdict::Run {
            ram_to_fit_bytes: host.weight_bytes,
        }
    } else {
        let ram_to_run_bytes = (least < host.weight_bytes).then_some(least);
        Verdict::TooSmall {
            ram_to_run_bytes,
            ram_to_fit_bytes: host.weight_bytes,
            memory_to_run_bytes: ram_to_run_bytes.map(|ram| memory_for(ram, host)),
            memory_to_fit_bytes: memory_for(host.weight_bytes, host),
            vram_to_fit_bytes: subject.vram_to_fit(&command, options),
        }
    };
    settings.extend(subject.session.changed_settings(&command, &settings));

    let traced = subject.traced.as_ref();
    let runs = matches!(verdict, Verdict::Run { .. });
    let disk_speed = speeds.disk_bytes_per_second.filter(|_| runs);
    let caveats = [
        (
            runs && traced.is_some_and(|traced| traced.copies_weights),
            Caveat::TracedOnCopies,
        ),
        (
            disk_speed.is_some() && !disk_speed_is_steady,
            Caveat::BriefDiskReading,
        ),
        (
            disk_speed.is_some_and(disk_time::outruns_page_handling),
            Caveat::BoundByPages,
        ),
        (gpu.weight_bytes > 0, Caveat::GpuNotValidated),
        (
            traced.is_some()
                && speeds.memory_bytes_per_second != subject.speeds().memory_bytes_per_second,
            Caveat::OtherMachine,
        ),
        (
            !settings.is_empty() && command.flags.is_none(),
            Caveat::FlagsAssumed,
        ),
        (
            split.is_some() && command.accepts(Knob::Fit),
            Caveat::ReplacesFit,
        ),
    ];
    let caveats = (caveats.into_iter()).filter_map(|(holds, caveat)| holds.then_some(caveat));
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
            tokens_per_second: misses::tokens_per_second(compute, disk_seconds),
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
