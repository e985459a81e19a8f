//! Which sites go to the GPU, and the memory that this takes on each side.

use serde::Serialize;
use tokenroof_llama::command::{CommandLine, Setting};
use tokenroof_llama::flags::Knob;

use super::peaks::Peaks;
use super::subject::{Site, Subject, Usage};

/// For a GPU's driver and its kernels.
pub(super) const GPU_RESERVE: Reserve = Reserve(512 << 20);
/// For the system and llama.cpp's code.
pub(super) const HOST_RESERVE: Reserve = Reserve(2 << 30);

/// What llama.cpp's buffers cannot have of a memory: a tenth, up to this many bytes.
pub(super) struct Reserve(u64);

impl Reserve {
    pub(super) fn usable(self, memory: u64) -> u64 {
        memory - self.0.min(memory / 10)
    }

    /// The least memory of which `bytes` are usable.
    pub(super) fn memory_for(self, bytes: u64) -> u64 {
        bytes.saturating_add(self.0.min(bytes.div_ceil(9)))
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Side {
    Host,
    Gpu,
}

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

impl Footprint {
    pub fn buffer_bytes(self) -> u64 {
        self.total_bytes - self.weight_bytes
    }
}

impl Placement {
    pub(super) fn side(self, site: Site, usage: &Usage) -> Side {
        let on_gpu = match (self, site) {
            (Self::Traced, _) => usage.traced_on_gpu,
            (Self::Split(_), Site::Input) => false,
            (Self::Split(split), Site::Layer(layer)) => layer >= split.first_gpu_layer,
            (Self::Split(split), Site::Experts(layer)) => layer >= split.first_gpu_expert_layer,
            (Self::Split(split), Site::Output) => split.output_on_gpu,
        };
        if on_gpu { Side::Gpu } else { Side::Host }
    }

    pub(super) fn sites(
        self,
        subject: &Subject,
        side: Side,
    ) -> impl Iterator<Item = (&Site, &Usage)> {
        let sites = subject.sites.iter();
        sites.filter(move |(site, usage)| self.side(**site, usage) == side)
    }

    /// The host's, then the GPU's.
    pub(super) fn footprints(self, subject: &Subject, peaks: Peaks) -> [Footprint; 2] {
        let mut sides = [Footprint::default(); 2];
        sides[0].compute_bytes = peaks.inputs;
        let in_layers = peaks.attention.max(peaks.feed_forward);
        let mut uploaded = 0;
        for (&site, usage) in &subject.sites {
            let on_gpu = self.side(site, usage) == Side::Gpu;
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

/// Every split worth having, from the one that puts most on the GPU to the one that puts nothing
/// there. Experts leave first: a token reads only a few of them, but all of any other weight.
pub(super) fn splits(subject: &Subject, command: &CommandLine) -> Vec<Split> {
    let layers = subject.layers();
    let moves_experts = subject.has_experts()
        && (command.accepts(Knob::CpuMoe) || command.accepts(Knob::OverrideTensor));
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
