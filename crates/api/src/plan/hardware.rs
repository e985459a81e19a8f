//! The GPUs that a plan is for.

use anyhow::bail;
use tokenroof_analysis::plan::{Gpu, GpuMemory};
use tokenroof_machine::gpu;

use crate::WrongCall;

/// What `--gpu` takes for a machine without one.
const NO_GPU: &str = "none";

/// The GPUs that `names` name, or else those of `here`. `None` if nothing says that there is one,
/// or that there is none.
pub(super) fn known(
    names: &[String],
    machine_memory: Option<u64>,
    here: impl FnOnce() -> Vec<gpu::Gpu>,
) -> anyhow::Result<Option<Vec<gpu::Gpu>>> {
    match names {
        [] => return Ok(Some(here()).filter(|gpus| !gpus.is_empty())),
        [name] if name.eq_ignore_ascii_case(NO_GPU) => return Ok(Some(Vec::new())),
        _ => {}
    }
    let named = names
        .iter()
        .map(|name| gpu::Gpu::named_in(name, machine_memory));
    let gpus: Vec<_> = named
        .collect::<Result<_, _>>()
        .map_err(|error| WrongCall(format!("{error}. Quote a name that has spaces, give --gpu once for each card, and --gpu {NO_GPU} for the CPU alone")))?;
    if let Some(unified) = gpus.iter().find(|gpu| gpu.is_unified && gpus.len() > 1) {
        let name = &unified.name;
        bail!(WrongCall(format!(
            "{name} shares the machine's memory, and cannot be planned for beside another GPU; give it alone"
        )));
    }
    Ok(Some(gpus))
}

/// Each of `vram` is the free memory of the GPU in its place, and past those adds one without a name.
pub(super) fn planned(
    known: Option<&[gpu::Gpu]>,
    vram: &[u64],
    machine_memory: Option<u64>,
) -> Option<Vec<Gpu>> {
    if known.is_none() && vram.is_empty() {
        return None;
    }
    let known = known.unwrap_or_default();
    let gpus = (0..known.len().max(vram.len())).filter_map(|index| {
        let (gpu, given) = (known.get(index), vram.get(index).copied());
        let (memory_bytes, memory_kind) = match gpu {
            Some(gpu) if gpu.is_unified => {
                let usual = || machine_memory.map(|memory| gpu.share_of(memory));
                (given.or_else(usual)?, GpuMemory::Unified)
            }
            _ => match given.or(gpu.and_then(|gpu| gpu.free_bytes)) {
                Some(free) => (free, GpuMemory::Free),
                None => (gpu?.memory_bytes?, GpuMemory::Whole),
            },
        };
        Some(Gpu {
            name: gpu.map(|gpu| gpu.name.clone()),
            memory_bytes,
            memory_kind,
            bytes_per_second: gpu.and_then(|gpu| gpu.bytes_per_second),
            operations_per_second: gpu.and_then(|gpu| gpu.operations_per_second),
        })
    });
    Some(gpus.collect())
}
