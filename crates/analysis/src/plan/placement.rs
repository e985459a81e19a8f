//! Which sites go to which GPU, and how a command says so.

use serde::Serialize;
use tokenroof_llama::command::{CommandLine, Setting};
use tokenroof_llama::flags::Knob;

use super::subject::{Site, Subject, Usage};

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Placement {
    /// As in the trace, so without one, all on the CPU.
    Traced,
    Split(Split),
}

/// What `-ngl`, `--n-cpu-moe` and `-ts` can say.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Split {
    pub layers: u32,
    /// Layers from this one on are on a GPU.
    pub first_gpu_layer: u32,
    /// Experts are on a GPU from this layer on.
    pub first_gpu_expert_layer: u32,
    pub output_on_gpu: bool,
    /// How many of those layers each GPU has, in turn. The output counts as the last layer.
    pub layers_by_gpu: Vec<u32>,
}

impl Placement {
    pub(super) fn split(&self) -> Option<&Split> {
        match self {
            Self::Traced => None,
            Self::Split(split) => Some(split),
        }
    }

    /// The GPU that holds the site, or `None` for the host.
    pub(super) fn gpu(&self, site: Site, usage: &Usage) -> Option<usize> {
        let Some(split) = self.split() else {
            return usage.traced_on_gpu.then_some(0);
        };
        match site {
            Site::Layer(layer) => split.gpu_of(layer),
            Site::Experts(layer) if layer >= split.first_gpu_expert_layer => split.gpu_of(layer),
            Site::Output => split.gpu_of(split.layers),
            Site::Input | Site::Experts(_) => None,
        }
    }

    pub(super) fn on_host<'a>(
        &self,
        subject: &'a Subject,
    ) -> impl Iterator<Item = (&'a Site, &'a Usage)> {
        let sites = subject.sites.iter();
        sites.filter(|(site, usage)| self.gpu(**site, usage).is_none())
    }
}

/// Every split worth having, from the one that puts most on GPUs to the one that puts nothing
/// there. Experts leave first: a token reads only a few of them, but all of any other weight.
/// No GPU has its layers yet.
pub(super) fn splits(subject: &Subject, command: &CommandLine, gpus: usize) -> Vec<Split> {
    let layers = subject.layers();
    let moves_experts = subject.has_experts()
        && (command.accepts(Knob::CpuMoe) || command.accepts(Knob::OverrideTensor));
    let split = |first_gpu_layer, first_gpu_expert_layer, output_on_gpu| Split {
        layers,
        first_gpu_layer,
        first_gpu_expert_layer,
        output_on_gpu,
        layers_by_gpu: vec![0; gpus],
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
    /// All `layers` and the output, over the GPUs as llama.cpp divides them for `-ts SHARES`.
    pub(super) fn whole(layers: u32, shares: &[u32]) -> Self {
        let total: u64 = shares.iter().copied().map(u64::from).sum();
        let (mut sum, mut start) = (0, 0);
        let counts = shares.iter().map(|&share| {
            sum += u64::from(share);
            let end = (sum * u64::from(layers + 1)).div_ceil(total) as u32;
            end - std::mem::replace(&mut start, end)
        });
        Self {
            layers,
            first_gpu_layer: 0,
            first_gpu_expert_layer: 0,
            output_on_gpu: true,
            layers_by_gpu: counts.collect(),
        }
    }

    /// As `-ngl` counts them.
    pub fn gpu_layers(&self) -> u32 {
        self.layers - self.first_gpu_layer + u32::from(self.output_on_gpu)
    }

    pub fn is_whole(&self) -> bool {
        self.first_gpu_expert_layer == 0 && self.output_on_gpu
    }

    fn gpu_of(&self, layer: u32) -> Option<usize> {
        let (place, mut end) = (layer.checked_sub(self.first_gpu_layer)?, 0);
        self.layers_by_gpu.iter().position(|layers| {
            end += layers;
            place < end
        })
    }

    pub(super) fn settings(&self, command: &CommandLine) -> Vec<Setting> {
        let mut settings = Vec::from_iter(command.setting(Knob::GpuLayers, self.gpu_layers()));
        let kept = self.first_gpu_layer..self.first_gpu_expert_layer;
        if !kept.is_empty() {
            let by_pattern = || {
                let layers: Vec<_> = kept.clone().map(|layer| layer.to_string()).collect();
                let pattern = format!(r"blk\.({})\.ffn_.*exps=CPU", layers.join("|"));
                command.setting(Knob::OverrideTensor, pattern)
            };
            settings.extend(command.setting(Knob::CpuMoe, kept.end).or_else(by_pattern));
        }
        if self.gpu_layers() == 0 {
            // A GPU without layers would still get a compute buffer, for prompts.
            settings.extend(command.setting(Knob::Devices, "none"));
        } else if self.layers_by_gpu.len() > 1 {
            settings.extend(command.list_setting(Knob::TensorSplit, &self.layers_by_gpu));
        }
        settings
    }
}
