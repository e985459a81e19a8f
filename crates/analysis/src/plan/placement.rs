//! Which sites go to the GPU, and the memory that this takes on each side.

use serde::Serialize;

use super::buffers::Peaks;
use super::command::{CommandLine, Knob, Setting};
use super::subject::{Site, Subject, Usage};

/// What a GPU's driver and its kernels take beside llama.cpp's buffers, at most.
const MAX_RESERVE: u64 = 512 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Placement {
    /// As in the trace, so without one, all on the CPU.
    Traced,
    Split(Split),
}

/// What `-ngl` and `--n-cpu-moe` can say.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct Split {
    pub layers: u32,
    /// Layers from this one on are on the GPU.
    pub first_gpu_layer: u32,
    /// Experts are on the GPU from this layer on.
    pub first_gpu_expert_layer: u32,
    pub output_on_gpu: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Footprint {
    pub weight_bytes: u64,
    pub kv_bytes: u64,
    /// An estimate.
    pub compute_bytes: u64,
    pub total_bytes: u64,
}

impl Placement {
    pub(super) fn on_gpu(self, site: Site, usage: &Usage) -> bool {
        match (self, site) {
            (Self::Traced, _) => usage.traced_on_gpu,
            (Self::Split(_), Site::Input) => false,
            (Self::Split(split), Site::Layer(layer)) => layer >= split.first_gpu_layer,
            (Self::Split(split), Site::Experts(layer)) => layer >= split.first_gpu_expert_layer,
            (Self::Split(split), Site::Output) => split.output_on_gpu,
        }
    }

    /// The host's, then the GPU's.
    pub(super) fn footprints(self, subject: &Subject, peaks: Peaks) -> [Footprint; 2] {
        let mut sides = [Footprint::default(); 2];
        sides[0].compute_bytes = peaks.inputs;
        let in_layers = peaks.attention.max(peaks.feed_forward);
        let mut uploaded = 0;
        for (&site, usage) in &subject.sites {
            let on_gpu = self.on_gpu(site, usage);
            let side = &mut sides[usize::from(on_gpu)];
            side.weight_bytes += usage.weight_bytes;
            let peak = match site {
                Site::Output => peaks.logits,
                Site::Layer(layer) => {
                    let bytes = subject.session.kv_bytes.get(&layer);
                    side.kv_bytes = side.kv_bytes.saturating_add(bytes.copied().unwrap_or(0));
                    in_layers
                }
                Site::Input | Site::Experts(_) => 0,
            };
            side.compute_bytes = side.compute_bytes.max(peak);
            if !on_gpu && matches!(site, Site::Layer(_) | Site::Experts(_)) {
                uploaded = uploaded.max(usage.largest_tensor_bytes);
            }
        }
        // For a prompt, the GPU also computes what the host holds, one tensor at a time.
        if sides[1].weight_bytes > 0 {
            let peak = peaks.feed_forward.saturating_add(uploaded);
            sides[1].compute_bytes = sides[1].compute_bytes.max(peak);
        }
        for side in &mut sides {
            let buffers = side.kv_bytes.saturating_add(side.compute_bytes);
            side.total_bytes = side.weight_bytes.saturating_add(buffers);
        }
        sides
    }
}

/// The part of `vram` that llama.cpp's buffers may fill.
pub(super) fn usable(vram: u64) -> u64 {
    vram - MAX_RESERVE.min(vram / 10)
}

/// The least `vram` of which `bytes` are usable.
pub(super) fn with_reserve(bytes: u64) -> u64 {
    bytes.saturating_add(MAX_RESERVE.min(bytes.div_ceil(9)))
}

/// Every split worth having, from the one that puts most on the GPU to the one that puts nothing
/// there. Experts leave first: a token reads only a few of them, but all of any other weight.
pub(super) fn splits(subject: &Subject, command: &CommandLine) -> Vec<Split> {
    let layers = subject.layers();
    let has_experts = (subject.sites.keys()).any(|site| matches!(site, Site::Experts(_)));
    let moves_experts =
        has_experts && (command.accepts(Knob::CpuMoe) || command.accepts(Knob::OverrideTensor));
    let split = |first_gpu_layer, first_gpu_expert_layer, output_on_gpu| Split {
        layers,
        first_gpu_layer,
        first_gpu_expert_layer,
        output_on_gpu,
    };
    let mut splits = vec![split(0, 0, true)];
    if moves_experts {
        splits.extend((1..=layers).map(|first| split(0, first, true)));
    }
    let output_first = command.offloads_output_first();
    for first in u32::from(output_first)..=layers {
        let experts = if moves_experts { layers } else { first };
        splits.push(split(first, experts, output_first));
    }
    splits.push(split(layers, layers, false));
    splits.dedup();
    splits
}

impl Split {
    pub(super) fn settings(self, subject: &Subject, command: &CommandLine) -> Vec<Setting> {
        let gpu_layers = self.layers - self.first_gpu_layer + u32::from(self.output_on_gpu);
        let mut settings = Vec::from_iter(command.setting(Knob::GpuLayers, gpu_layers));
        let kept = self.first_gpu_layer..self.first_gpu_expert_layer;
        if !kept.is_empty() {
            let by_pattern = || {
                let layers: Vec<_> = kept.clone().map(|layer| layer.to_string()).collect();
                let pattern = format!(r"blk\.({})\.ffn_.*exps=CPU", layers.join("|"));
                command.setting(Knob::OverrideTensor, pattern)
            };
            settings.extend(command.setting(Knob::CpuMoe, kept.end).or_else(by_pattern));
        }
        // Without it llama.cpp would take the trained context, which may be far longer.
        if subject.session.context > 0 {
            settings.extend(command.setting(Knob::Context, subject.session.context));
        }
        settings
    }
}
