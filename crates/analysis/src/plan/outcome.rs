//! What a fit comes to: its memory, its speed, and the advice that brings it about.

use serde::Serialize;
use tokenroof_llama::command::Setting;
use tokenroof_llama::dialect::Dialect;
use tokenroof_llama::flags::Knob;
use tokenroof_llama::kv_type::KvTypes;

use super::compute_time::{Clock, Depth, MAPPED_OVER_REPACKED};
use super::fit::{Fit, Planner};
use super::misses::{self, Host};
use super::room::HOST_RESERVE;
use super::{Estimate, Footprint, Gpu, Speeds, Split};
use crate::findings::NEAR_LIMIT;

/// Where weights must come from disk, saved prompts get one part in this many of what could cache
/// experts. Without any, a server computes whole prompts again.
const PARTS_FOR_SAVED_PROMPTS: u64 = 16;

#[derive(Clone, Debug, Serialize)]
pub struct Outcome {
    pub context: Option<u64>,
    pub slots: u64,
    /// What one slot can hold of the context.
    pub slot_context: Option<u64>,
    #[serde(flatten)]
    pub kv_types: KvTypes,
    pub ram_bytes: u64,
    pub split: Option<Split>,
    /// Its weights are all that the CPU reads, whether they fit or not.
    pub host: Footprint,
    /// Of all GPUs together.
    pub gpu: Option<Footprint>,
    pub gpus: Vec<OnGpu>,
    /// What a server's prompt cache and checkpoints may grow to, on top of the host's total.
    pub saved_prompt_bytes: u64,
    /// The machine's memory that this takes, with the system's part and without saved prompts.
    pub memory_needed_bytes: u64,
    pub prediction: Prediction,
    pub advice: Advice,
}

#[derive(Clone, Debug, Serialize)]
pub struct OnGpu {
    #[serde(flatten)]
    pub gpu: Gpu,
    #[serde(flatten)]
    pub footprint: Footprint,
}

/// For one generated token, with the advice taken. A figure is `None` if a speed is lacking.
#[derive(Clone, Debug, Serialize)]
pub struct Prediction {
    /// With the context full, or as deep as it was in the trace.
    pub tokens_per_second: Option<Estimate>,
    /// For a model alone, like the prompt's speed.
    pub tokens_per_second_when_empty: Option<Estimate>,
    pub prompt_tokens_per_second: Option<Estimate>,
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
    pub dialect: Dialect,
    /// What the advice calls the model.
    #[serde(skip)]
    pub model: String,
    pub settings: Vec<Setting>,
    /// The user's command, with the settings in it if it takes flags.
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

impl Verdict {
    /// Higher is better.
    pub(super) fn grade(self) -> u8 {
        match self {
            Self::Fits { .. } => 2,
            Self::Run { .. } => 1,
            Self::TooSmall { .. } => 0,
        }
    }
}

impl Planner<'_> {
    fn clock<'a>(&'a self, fit: &'a Fit, speeds: Speeds) -> Clock<'a> {
        let (subject, gpus) = (self.subject, self.room.gpus);
        Clock {
            subject,
            fit,
            gpus,
            speeds,
        }
    }

    /// `tokenroof run` repacks nothing.
    fn under_run(&self, seconds: Option<Estimate>) -> Option<Estimate> {
        let is_repacked = self.subject.copies_weights() || self.subject.traced.is_none();
        seconds.map(|seconds| {
            if is_repacked {
                seconds * MAPPED_OVER_REPACKED
            } else {
                seconds
            }
        })
    }

    /// The weights on the host, ready to be replayed.
    pub(super) fn host(&self, fit: &Fit, speeds: Speeds) -> Host<'_> {
        let clock = self.clock(fit, speeds);
        let parts = [
            self.under_run(clock.host_seconds(Depth::Full)),
            clock.gpu_seconds(Depth::Full),
        ];
        Host::new(
            self.subject,
            &fit.placement,
            speeds,
            parts.into_iter().sum(),
        )
    }

    pub(super) fn outcome(&self, fit: &Fit, speeds: Speeds) -> Outcome {
        let (room, sides, session) = (&self.room, &fit.sides, &fit.session);
        let (weights, mut ram) = (sides.host.weight_bytes, room.ram(sides));
        let host = (!room.holds_on_host(sides)).then(|| self.host(fit, speeds));
        let verdict = self.verdict(fit, speeds, host.as_ref());
        let (mut command, mut settings) = (self.command.clone(), self.settings(fit));

        let left = room.left(sides).unwrap_or(0);
        let mut spare = left.saturating_sub(weights.min(ram));
        if let (Verdict::Run { .. }, Some(host)) = (verdict, &host) {
            settings.extend(command.mapping_settings(room.is_unified()));
            command = command.mapped().without(&[Knob::Mlock, Knob::Repack]);
            spare = spare.max((ram - host.least_budget()) / PARTS_FOR_SAVED_PROMPTS);
        }
        let checkpoint_bytes = fit.cache.checkpoint_bytes;
        let saved = match room.memory {
            Some(_) => session.saved_prompts.within(spare, checkpoint_bytes),
            None => session.saved_prompts,
        };
        settings.extend(saved.settings(session.saved_prompts, &command));
        let saved_prompt_bytes = saved.bytes(checkpoint_bytes);
        if room.memory.is_some() && host.is_some() {
            ram = ram.min(left - saved_prompt_bytes);
        }

        let on_gpus = sides.on_gpus();
        let gpus = room.gpus.iter().cloned().zip(sides.gpus.iter().copied());
        let known = |tokens: u64| Some(tokens).filter(|&tokens| tokens > 0);
        let needed = weights.min(ram).saturating_add(room.beside_weights(sides));
        Outcome {
            context: known(session.cache.context),
            slots: session.cache.slots,
            slot_context: known(session.slot_context()),
            kv_types: session.cache.types,
            ram_bytes: ram,
            split: fit
                .placement
                .split()
                .filter(|_| !room.gpus.is_empty())
                .cloned(),
            host: sides.host,
            gpu: (!room.gpus.is_empty() || on_gpus.weight_bytes > 0).then_some(on_gpus),
            gpus: gpus
                .map(|(gpu, footprint)| OnGpu { gpu, footprint })
                .collect(),
            saved_prompt_bytes,
            memory_needed_bytes: HOST_RESERVE.memory_for(needed),
            prediction: self.prediction(fit, speeds, host.as_ref(), ram),
            advice: Advice {
                verdict,
                context_to_fit: self.context_to_fit(fit),
                dialect: command.dialect,
                model: self.model.to_owned(),
                command: command.changed(&settings).words,
                settings,
            },
        }
    }

    /// `host` is there if not everything fits.
    fn verdict(&self, fit: &Fit, speeds: Speeds, host: Option<&Host>) -> Verdict {
        let Some(least) = host.map(Host::least_budget) else {
            let seconds = self.clock(fit, speeds).host_seconds(Depth::Full);
            let share = || {
                Some(self.timed_bytes(fit)? / seconds?.expected / speeds.memory_bytes_per_second?)
            };
            let share_of_limit = share().filter(|share| share.is_finite());
            return Verdict::Fits {
                share_of_limit,
                near_the_limit: share_of_limit >= Some(NEAR_LIMIT),
            };
        };
        let ram_to_fit_bytes = fit.sides.host.weight_bytes;
        if self.room.left(&fit.sides).is_some() && self.room.ram(&fit.sides) >= least {
            return Verdict::Run { ram_to_fit_bytes };
        }
        let ram_to_run_bytes = (least < ram_to_fit_bytes).then_some(least);
        let beside = self.room.beside_weights(&fit.sides);
        let memory = |ram: u64| HOST_RESERVE.memory_for(ram.saturating_add(beside));
        Verdict::TooSmall {
            ram_to_run_bytes,
            ram_to_fit_bytes,
            memory_to_run_bytes: ram_to_run_bytes.map(memory),
            memory_to_fit_bytes: memory(ram_to_fit_bytes),
            vram_to_fit_bytes: self.vram_to_fit(fit),
        }
    }

    /// The bytes of a token, if the trace timed all of them and they stay on the CPU.
    fn timed_bytes(&self, fit: &Fit) -> Option<f64> {
        self.subject.traced.as_ref()?;
        let sites = self.subject.sites.iter().map(|(&site, usage)| {
            let on_host = fit.placement.gpu(site, usage).is_none();
            usage.cpu_seconds.and(on_host.then_some(usage.read_bytes))
        });
        sites.sum()
    }

    fn prediction(&self, fit: &Fit, speeds: Speeds, host: Option<&Host>, ram: u64) -> Prediction {
        let (clock, nothing) = (self.clock(fit, speeds), Estimate::default());
        let (disk_bytes, disk_seconds) = host.map_or((nothing, Some(nothing)), |it| it.disk(ram));
        let as_run = |seconds| {
            if host.is_some() {
                self.under_run(seconds)
            } else {
                seconds
            }
        };
        let generating = |depth| {
            let parts = [as_run(clock.host_seconds(depth)), clock.gpu_seconds(depth)];
            misses::tokens_per_second(parts.into_iter().sum(), disk_seconds)
                .filter(|_| !self.subject.denoises())
        };
        let prompting = || {
            let uploads = fit.session.uploads_weights;
            // Each micro-batch needs nearly every expert.
            let missing =
                fit.sides.host.weight_bytes.saturating_sub(ram) as f64 / clock.prompt_batch();
            let computing = as_run(clock.prompt_seconds(uploads, self.room.is_unified()));
            let disk = host.map_or(Some(nothing), |it| it.streaming_seconds(missing, computing));
            misses::tokens_per_second(computing, disk)
        };
        let is_alone = self.subject.traced.is_none();
        Prediction {
            tokens_per_second: generating(Depth::Full),
            tokens_per_second_when_empty: is_alone.then(|| generating(Depth::Empty)).flatten(),
            prompt_tokens_per_second: is_alone.then(prompting).flatten(),
            cpu_seconds: as_run(clock.host_seconds(Depth::Full)),
            gpu_seconds: clock.gpu_seconds(Depth::Full),
            disk_seconds,
            disk_bytes,
        }
    }
}

impl Outcome {
    /// Tokens a second with an empty context, or as deep as it was in the trace.
    pub(super) fn best_speed(&self) -> Option<f64> {
        let empty = self.prediction.tokens_per_second_when_empty;
        Some(empty.or(self.prediction.tokens_per_second)?.expected)
    }

    /// Tokens a second with the context full, over those of `other`.
    pub(super) fn speed_up(&self, other: &Self) -> Option<f64> {
        let speeds = self
            .prediction
            .tokens_per_second
            .zip(other.prediction.tokens_per_second);
        speeds.map(|(own, other)| own.expected / other.expected)
    }
}
