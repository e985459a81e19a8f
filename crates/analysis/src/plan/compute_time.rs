//! What a token costs in time once its weights are in memory.

use tokenroof_llama::cpu_cost::{self, Work};

use super::fit::Fit;
use super::layer_cache::LayerCache;
use super::placement::Placement;
use super::subject::{Site, Subject, Usage};
use super::{Estimate, Gpu, Speeds};

/// A measured time, as it may come out in another run.
const RUN_TO_RUN: Estimate = Estimate::new(0.85, 1.0, 1.2);
/// A time from the table of ggml's costs, as it may come out on another processor or build.
const BUILD_TO_BUILD: Estimate = Estimate::new(0.7, 1.0, 1.5);
/// Time over that of merely reading the bytes, where nothing tells the cores' speed.
const CPU_OVER_READING: Estimate = Estimate::new(1.05, 1.5, 2.5);
const GPU_OVER_READING: Estimate = Estimate::new(1.1, 1.6, 3.0);
/// A prompt's time over that of its products at the GPU's peak.
const GPU_OVER_PEAK: Estimate = Estimate::new(1.0, 2.0, 5.0);
/// Launching one layer's kernels, which does not shrink with the weights.
const GPU_LAYER_SECONDS: Estimate = Estimate::new(30e-6, 80e-6, 200e-6);
/// Handing a token from one device to another and back.
const HAND_OVER_SECONDS: Estimate = Estimate::new(20e-6, 60e-6, 200e-6);
/// From sixteen lanes of PCIe 4 down to eight of PCIe 3.
const UPLOAD_SECONDS_PER_BYTE: Estimate = Estimate::new(1.0 / 25e9, 1.0 / 12e9, 1.0 / 6e9);
/// The prompt that speeds are for, as in `llama-bench`.
const PROMPT_TOKENS: u64 = 512;

/// Time on mapped weights over that on repacked ones, as measured with AVX2 on Q4_K_M.
pub(super) const MAPPED_OVER_REPACKED: Estimate = Estimate::new(1.0, 1.09, 1.3);

/// How much of its context a sequence has filled. A trace's times are at its own depth.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Depth {
    Empty,
    Full,
}

pub(super) struct Clock<'a> {
    pub(super) subject: &'a Subject,
    pub(super) fit: &'a Fit,
    pub(super) gpus: &'a [Gpu],
    pub(super) speeds: Speeds,
}

impl Clock<'_> {
    /// What a generated token reads of a site's cache, beyond what a trace counted.
    fn cache(&self, site: Site, depth: Depth) -> LayerCache {
        let own = match site {
            Site::Layer(layer) if self.subject.traced.is_none() => {
                self.fit.cache.layers.get(&layer)
            }
            _ => None,
        };
        let mut cache = own.copied().unwrap_or_default();
        if depth == Depth::Empty {
            cache.attended_bytes = 0.0;
        }
        cache
    }

    fn work(&self, site: Site, usage: &Usage) -> Work {
        let mut work = usage.work;
        if let Site::Layer(_) = site {
            work += cpu_cost::rest_of_layer(self.subject.widths.activations());
            work += cpu_cost::state(self.cache(site, Depth::Empty).state_bytes);
        }
        work
    }

    /// The CPU's share of a generated token. `None` if that needs the speed of memory, and it is
    /// not known.
    pub(super) fn host_seconds(&self, depth: Depth) -> Option<Estimate> {
        let traced_speed = self.subject.speeds().memory_bytes_per_second;
        let speed = self.speeds.memory_bytes_per_second;
        let mut sum = RUN_TO_RUN
            * self
                .subject
                .traced
                .as_ref()
                .map_or(0.0, |it| it.other_seconds);
        for (&site, usage) in &self.subject.sites {
            let is_here = self.fit.placement.gpu(site, usage).is_none();
            if is_here || !self.fit.session.offloads_cache {
                sum = sum + self.attention_seconds(self.cache(site, depth).attended_bytes)?;
            }
            let bytes = usage.read_bytes + self.cache(site, depth).state_bytes;
            sum = sum
                + match (usage.cpu_seconds, traced_speed, speed) {
                    _ if !is_here => continue,
                    (Some(seconds), Some(old), Some(new)) => {
                        at_other_speed(seconds, usage.read_bytes, old, new) * RUN_TO_RUN
                    }
                    (Some(seconds), ..) => RUN_TO_RUN * seconds,
                    _ => self.untimed_seconds(bytes, self.work(site, usage))?,
                };
        }
        Some(sum)
    }

    fn attention_seconds(&self, bytes: f64) -> Option<Estimate> {
        let shape = self.subject.shape.as_ref();
        let kv_heads = shape.and_then(|shape| shape.kv_heads).unwrap_or(1) as f64;
        let readers = (self.subject.widths.heads / kv_heads).max(1.0);
        let types = self.fit.session.cache.types;
        let generating = cpu_cost::attention(types, bytes, readers);
        self.untimed_seconds(
            bytes,
            Work {
                generating,
                ..Work::default()
            },
        )
    }

    fn untimed_seconds(&self, bytes: f64, work: Work) -> Option<Estimate> {
        if bytes == 0.0 {
            return Some(Estimate::default());
        }
        let speeds = self.speeds;
        Some(
            match speeds
                .cpu_bytes_per_second
                .zip(speeds.cpu_products_per_second)
            {
                Some((reading, computing)) => {
                    BUILD_TO_BUILD
                        * cpu_cost::seconds(
                            bytes / reading,
                            work.generating / computing,
                            work.matrices,
                        )
                }
                None => CPU_OVER_READING * (bytes / speeds.memory_bytes_per_second?),
            },
        )
    }

    fn gpu_speed(&self, gpu: usize) -> Option<f64> {
        let own = || self.gpus.get(gpu)?.bytes_per_second;
        self.speeds.gpu_bytes_per_second.or_else(own)
    }

    /// The GPUs' share of a generated token. `None` if they have one, and nothing tells their speed.
    pub(super) fn gpu_seconds(&self, depth: Depth) -> Option<Estimate> {
        let (placement, sites) = (&self.fit.placement, &self.subject.sites);
        let (mut bytes, mut reading) = (0.0, Some(0.0));
        let (mut layers, mut hand_overs, mut last_gpu) = (0.0, 0.0, None);
        for (&site, usage) in sites {
            let Some(gpu) = placement.gpu(site, usage) else {
                continue;
            };
            let cache = self.cache(site, depth);
            let attended = if self.fit.session.offloads_cache {
                cache.attended_bytes
            } else {
                0.0
            };
            let own = usage.read_bytes + cache.state_bytes + attended;
            bytes += own;
            reading = reading
                .zip(self.gpu_speed(gpu))
                .map(|(sum, speed)| sum + own / speed);
            if let Site::Layer(layer) = site {
                let experts = sites.get_key_value(&Site::Experts(layer));
                let leaves =
                    experts.is_some_and(|(&site, usage)| placement.gpu(site, usage).is_none());
                layers += 1.0;
                hand_overs +=
                    f64::from(u8::from(leaves) + u8::from(last_gpu.replace(gpu) != Some(gpu)));
            }
        }
        if bytes == 0.0 {
            return Some(Estimate::default());
        }
        let Some(reading) = reading else {
            let seconds = self.subject.traced.as_ref()?.gpu_seconds;
            let traced = sites
                .iter()
                .filter(|(site, usage)| Placement::Traced.gpu(**site, usage).is_some());
            let traced_bytes: f64 = traced.map(|(_, usage)| usage.read_bytes).sum();
            let scaled = || Estimate::among(seconds * bytes / traced_bytes, [seconds]) * RUN_TO_RUN;
            return (traced_bytes > 0.0).then(scaled);
        };
        Some(
            GPU_OVER_READING * reading
                + GPU_LAYER_SECONDS * layers
                + HAND_OVER_SECONDS * hand_overs,
        )
    }

    /// The tokens of a prompt that go through the weights together.
    pub(super) fn prompt_batch(&self) -> f64 {
        PROMPT_TOKENS.min(self.fit.session.cache.micro_batch) as f64
    }

    /// For one token of a prompt. `None` if the arithmetic speed of a device in use is not known.
    pub(super) fn prompt_seconds(
        &self,
        uploads_weights: bool,
        is_unified: bool,
    ) -> Option<Estimate> {
        let uploads = uploads_weights && self.fit.sides.on_gpus().weight_bytes > 0;
        let batch = self.prompt_batch();
        let on_gpu = |gpu: usize, usage: &Usage| {
            let products = 2.0 * usage.active_weights / self.gpus.get(gpu)?.operations_per_second?;
            let reading = usage.weight_bytes as f64 / batch / self.gpu_speed(gpu)?;
            Some(
                GPU_OVER_PEAK * products
                    + GPU_OVER_READING * reading
                    + GPU_LAYER_SECONDS * batch.recip(),
            )
        };
        // Only a prompt's last token passes the output.
        let sites = self
            .subject
            .sites
            .iter()
            .filter(|(site, _)| **site != Site::Output);
        let seconds = sites.map(|(&site, usage)| match self.fit.placement.gpu(site, usage) {
            Some(gpu) => on_gpu(gpu, usage),
            None if uploads => {
                let bytes = if is_unified {
                    0.0
                } else {
                    usage.weight_bytes as f64 / batch
                };
                Some(on_gpu(0, usage)? + UPLOAD_SECONDS_PER_BYTE * bytes)
            }
            None => {
                let mut products = self.work(site, usage).prompting;
                if self.cache(site, Depth::Full).attended_bytes > 0.0 {
                    products +=
                        cpu_cost::prompt_attention(self.subject.widths.embedding, PROMPT_TOKENS);
                }
                Some(BUILD_TO_BUILD * (products / self.speeds.cpu_products_per_second?))
            }
        });
        seconds.sum()
    }
}

/// Reading takes its time from the new memory, and the rest is as traced. The range runs from
/// work that follows memory entirely to work that the cores alone hold back.
fn at_other_speed(seconds: f64, bytes: f64, old: f64, new: f64) -> Estimate {
    let reading = (bytes / old).min(seconds);
    let new_reading = reading * old / new;
    let extremes = [seconds * old / new, seconds.max(new_reading)];
    Estimate::among(seconds - reading + new_reading, extremes)
}
