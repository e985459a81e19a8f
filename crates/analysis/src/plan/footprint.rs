//! The memory that a placement takes on each side.

use std::iter::Sum;

use serde::Serialize;
use tokenroof_llama::allocation::Allocations;
use tokenroof_llama::session::Session;

use super::Subject;
use super::layer_cache::Cache;
use super::peaks::Peaks;
use super::placement::{Placement, Split};
use super::subject::Site;

const F16_BITS: f64 = 16.0;
const MIB: u64 = 1 << 20;
/// With every layer on GPUs, and more than one of those, llama.cpp overlaps this many micro-batches.
const PIPELINED_BATCHES: u64 = 4;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Footprint {
    pub weight_bytes: u64,
    /// With the recurrent state.
    pub kv_bytes: u64,
    pub compute_bytes: u64,
    /// A draft with its buffers, a projector, and tables that are loaded whole.
    pub companion_bytes: u64,
    pub total_bytes: u64,
}

impl Footprint {
    pub fn buffer_bytes(self) -> u64 {
        self.total_bytes - self.weight_bytes
    }

    fn parts(self) -> [u64; 4] {
        [
            self.weight_bytes,
            self.kv_bytes,
            self.compute_bytes,
            self.companion_bytes,
        ]
    }

    fn of_parts(part: impl FnMut(usize) -> u64) -> Self {
        let parts: [u64; 4] = std::array::from_fn(part);
        let [weight_bytes, kv_bytes, compute_bytes, companion_bytes] = parts;
        Self {
            weight_bytes,
            kv_bytes,
            compute_bytes,
            companion_bytes,
            total_bytes: parts.into_iter().fold(0, u64::saturating_add),
        }
    }

    fn totalled(self) -> Self {
        Self::of_parts(|part| self.parts()[part])
    }
}

impl Sum for Footprint {
    fn sum<I: Iterator<Item = Self>>(sides: I) -> Self {
        sides.fold(Self::default(), |sum, side| {
            Self::of_parts(|part| sum.parts()[part].saturating_add(side.parts()[part]))
        })
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct Sides {
    pub(super) host: Footprint,
    pub(super) gpus: Vec<Footprint>,
}

/// What llama.cpp said of one placement, beside our estimate of it. Others are taken to be as far off.
#[derive(Clone, Debug, Default)]
pub(super) struct Correction {
    pub(super) estimated: Sides,
    pub(super) answered: Sides,
}

impl Correction {
    /// For other settings, whose estimate need not be too high by as much.
    pub(super) fn upward(&self) -> Self {
        let lower = |(estimated, answered): (Footprint, Footprint)| {
            Footprint::of_parts(|part| estimated.parts()[part].min(answered.parts()[part]))
        };
        let mut sides = self.estimated.each().zip(self.answered.each()).map(lower);
        Self {
            estimated: Sides {
                host: sides.next().unwrap_or_default(),
                gpus: sides.collect(),
            },
            answered: self.answered.clone(),
        }
    }
}

/// What [`Footprint::companion_bytes`] counts, by where they go.
#[derive(Default)]
pub(super) struct Companions<'a> {
    pub(super) on_host: u64,
    pub(super) on_first_gpu: u64,
    /// On the one with the output.
    pub(super) on_last_gpu: u64,
    /// Over the GPUs, as the model's layers are.
    pub(super) spread: u64,
    pub(super) draft: Option<Box<Draft<'a>>>,
}

pub(super) struct Draft<'a> {
    pub(super) sizes: Sizes<'a>,
    pub(super) stays_on_host: bool,
    pub(super) compute_buffers: u64,
}

impl Companions<'_> {
    /// For the host and then each GPU, where those have these `shares` of the model's layers.
    fn by_side(&self, shares: &[u32]) -> Vec<u64> {
        let mut sides = vec![0_u64; 1 + shares.len()];
        let mut add = |side: usize, bytes| sides[side] = sides[side].saturating_add(bytes);
        let last = shares
            .iter()
            .rposition(|&share| share > 0)
            .map_or(0, |gpu| gpu + 1);
        add(0, self.on_host);
        add(last.min(1), self.on_first_gpu);
        add(last, self.on_last_gpu);
        match u64::from(shares.iter().sum::<u32>()) {
            0 => add(0, self.spread),
            layers => (1..)
                .zip(shares)
                .for_each(|(side, &share)| add(side, self.spread / layers * u64::from(share))),
        }
        if let Some(draft) = &self.draft {
            let placement = match last == 0 || draft.stays_on_host {
                true => Placement::Traced,
                false => Placement::Split(Split::whole(draft.sizes.subject.layers(), shares)),
            };
            let own = draft.sizes.estimate(&placement);
            for (side, footprint) in own.each().enumerate().filter(|it| it.1.total_bytes > 0) {
                add(side, footprint.total_bytes);
                add(
                    side,
                    footprint
                        .compute_bytes
                        .saturating_mul(draft.compute_buffers - 1),
                );
            }
        }
        sides
    }
}

/// What the footprints depend on, apart from the placement.
pub(super) struct Sizes<'a> {
    pub(super) subject: &'a Subject,
    pub(super) session: Session,
    pub(super) cache: Cache,
    pub(super) companions: Companions<'a>,
}

impl Sizes<'_> {
    pub(super) fn sides(&self, placement: &Placement, correction: &Correction) -> Sides {
        let mut sides = self.estimate(placement);
        let pairs = correction.estimated.each().zip(correction.answered.each());
        let own = [&mut sides.host].into_iter().chain(&mut sides.gpus);
        for (side, (estimated, answered)) in own.zip(pairs).filter(|it| it.0.total_bytes > 0) {
            *side = Footprint::of_parts(|part| {
                let raised = side.parts()[part].saturating_add(answered.parts()[part]);
                raised.saturating_sub(estimated.parts()[part])
            });
        }
        sides
    }

    /// CUDA's attention for a prompt works on a copy of a quantised layer's cache as f16.
    fn widened_bytes(&self, layer: u32) -> u64 {
        let bits = self.session.cache.types.bits();
        let cache = self.cache.layers.get(&layer).filter(|_| bits < F16_BITS);
        cache.map_or(0, |cache| (cache.bytes as f64 * F16_BITS / bits) as u64)
    }

    pub(super) fn estimate(&self, placement: &Placement) -> Sides {
        let peaks = Peaks::of(&self.subject.widths, &self.session);
        let shares = placement
            .split()
            .map_or(&[1][..], |split| &split.layers_by_gpu);
        // The host is first.
        let mut sides = vec![Footprint::default(); 1 + shares.len()];
        sides[0].compute_bytes = peaks.inputs;
        let mut uploaded = 0;
        for (&site, usage) in &self.subject.sites {
            let side = placement.gpu(site, usage).map_or(0, |gpu| gpu + 1);
            sides[side].weight_bytes += usage.weight_bytes;
            let peak = match site {
                Site::Output => peaks.logits,
                Site::Layer(layer) if side > 0 => peaks
                    .in_layers()
                    .max(peaks.attention.saturating_add(self.widened_bytes(layer))),
                Site::Layer(_) => peaks.in_layers(),
                Site::Input | Site::Experts(_) => 0,
            };
            sides[side].compute_bytes = sides[side].compute_bytes.max(peak);
            if let Site::Layer(layer) = site {
                let bytes = self.cache.layers.get(&layer).map_or(0, |cache| cache.bytes);
                let holder = &mut sides[if self.session.offloads_cache { side } else { 0 }];
                holder.kv_bytes = holder.kv_bytes.saturating_add(bytes);
            }
            if side == 0 && site != Site::Input {
                let results = if site == Site::Output {
                    peaks.logits
                } else {
                    peaks.feed_forward
                };
                uploaded = uploaded.max(results.saturating_add(usage.largest_tensor_bytes));
            }
        }
        let uses_gpus = sides[1..].iter().any(|gpu| gpu.weight_bytes > 0);
        let companions = self
            .companions
            .by_side(if uses_gpus { shares } else { &[] });
        for (side, bytes) in sides.iter_mut().zip(companions) {
            side.companion_bytes = bytes;
        }
        let (host, gpus) = sides.split_first_mut().expect("the host is there");
        if shares.len() > 1 && uploaded == 0 {
            let copies = PIPELINED_BATCHES.saturating_mul(peaks.inputs);
            for gpu in gpus.iter_mut().filter(|gpu| gpu.weight_bytes > 0) {
                gpu.compute_bytes = gpu.compute_bytes.saturating_add(copies);
            }
        }
        // For a prompt, the first GPU also computes what the host holds, one tensor at a time.
        if uses_gpus && self.session.uploads_weights {
            gpus[0].compute_bytes = gpus[0].compute_bytes.max(uploaded);
        }
        Sides {
            host: host.totalled(),
            gpus: gpus.iter().map(|gpu| gpu.totalled()).collect(),
        }
    }
}

impl Sides {
    fn each(&self) -> impl Iterator<Item = Footprint> {
        [self.host].into_iter().chain(self.gpus.iter().copied())
    }

    pub(super) fn on_gpus(&self) -> Footprint {
        self.gpus.iter().copied().sum()
    }

    /// Whether llama.cpp had the GPUs that this is planned for.
    pub(super) fn has_devices_of(&self, answer: &Allocations) -> bool {
        self.on_gpus().total_bytes == 0 || answer.gpus.len() == self.gpus.len()
    }

    /// With llama.cpp's figures. Ours stay where they lie within its rounding.
    pub(super) fn answered(&self, answer: &Allocations) -> Self {
        let ours = self.each().sum::<Footprint>().kv_bytes;
        let agrees = ours.abs_diff(answer.cache_bytes) <= answer.cache_rounding_bytes
            || answer.omits_state && ours > answer.cache_bytes;
        let cache = if agrees { ours } else { answer.cache_bytes };
        let mut sides = self.clone();
        if self.has_devices_of(answer) {
            let within = |ours: u64, floor: u64| ours.clamp(floor, floor + MIB);
            for (gpu, asked) in sides.gpus.iter_mut().zip(&answer.gpus) {
                gpu.weight_bytes = within(gpu.weight_bytes, asked.weight_bytes);
                gpu.kv_bytes = within(gpu.kv_bytes, asked.cache_bytes);
                gpu.compute_bytes = asked.compute_bytes;
            }
            sides.host.compute_bytes = answer.host_compute_bytes;
        } else {
            // The same graph needs about as much on any device.
            let peaks = answer.gpus.iter().map(|gpu| gpu.compute_bytes);
            let peak = peaks.fold(answer.host_compute_bytes, u64::max);
            for gpu in sides.gpus.iter_mut().filter(|gpu| gpu.weight_bytes > 0) {
                let share = u128::from(gpu.kv_bytes) * u128::from(cache) / u128::from(ours.max(1));
                (gpu.kv_bytes, gpu.compute_bytes) = (share as u64, gpu.compute_bytes.max(peak));
            }
        }
        sides.host.kv_bytes = cache.saturating_sub(sides.on_gpus().kv_bytes);
        Self {
            host: sides.host.totalled(),
            gpus: sides.gpus.into_iter().map(Footprint::totalled).collect(),
        }
    }
}
