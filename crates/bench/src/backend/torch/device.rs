//! PyTorch's devices, and what a worker says of the one that it has opened.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::{Value, json};
use tokenroof_results::record::Description;

use crate::backend::{DeviceKind, GPU_VISIBILITY, Numbering, Options, Target};

pub(super) const KINDS: &[DeviceKind] = &[
    DeviceKind {
        is_host: true,
        ..accelerator("torch:cpu", &[])
    },
    accelerator("torch:cuda", GPU_VISIBILITY),
    accelerator("torch:hpu", &["HABANA_VISIBLE_MODULES"]),
    accelerator("torch:xpu", &["ZE_AFFINITY_MASK"]),
    accelerator("torch:mps", &[]),
];

const fn accelerator(name: &'static str, visibility: &'static [&'static str]) -> DeviceKind {
    DeviceKind {
        name,
        is_host: false,
        numbering: Numbering::IfGiven,
        visibility,
    }
}

/// As PyTorch spells it.
pub(super) fn type_of(kind: &DeviceKind) -> &'static str {
    kind.name.trim_start_matches("torch:")
}

/// Completes a worker's first request with the device to open. Without a number of threads,
/// PyTorch chooses: one for each physical core, and on Apple silicon only the fast ones.
pub(super) fn opening(target: Target, options: &Options, mut request: Value) -> Value {
    request["kind"] = json!(type_of(target.kind));
    request["index"] = json!(target.number);
    request["threads"] = json!(options.threads);
    // PyTorch does not see a container's quota.
    request["most_threads"] = json!(tokenroof_machine::host::logical_cpus());
    request["by_host_clock"] = json!(options.torch.by_host_clock);
    request
}

#[derive(Deserialize)]
pub(super) struct Identity {
    name: String,
    isa: Option<String>,
    threads: usize,
    pub(super) uuid: Option<String>,
    versions: BTreeMap<String, String>,
}

impl Identity {
    pub(super) fn describe(&self, target: Target) -> Description {
        target.describe(
            &self.name,
            self.threads,
            self.isa.clone(),
            self.versions.clone(),
        )
    }
}
