//! This machine, in the terms of a trace.

use std::time::Duration;

use tokenroof_trace::{ModelTable, Speeds};

/// For a reading of the disk that nobody has asked to wait for.
pub(crate) const BRIEFLY: Duration = Duration::from_millis(200);

#[cfg(target_os = "linux")]
pub(crate) fn machine(memory: &tokenroof_machine::memory::Memory) -> tokenroof_trace::Machine {
    use tokenroof_machine::host;

    tokenroof_trace::Machine {
        cpu: host::cpu_name(),
        cpu_features: host::cpu_features(),
        logical_cpus: host::logical_cpus().map(|count| count as u32),
        physical_cores: host::physical_cores().map(|count| count as u32),
        memory_bytes: memory.installed,
        memory_limit_bytes: memory.limit(),
        kernel: host::kernel(),
    }
}

/// Brief readings of memory, and of the disk that holds `model`.
#[cfg(target_os = "linux")]
pub(crate) fn speeds(
    model: Option<&ModelTable>,
    thread_counts: impl Iterator<Item = u32>,
) -> Speeds {
    use tokenroof_machine::limits;

    let of_all = limits::read_bandwidth().ok();
    let of_threads = |threads: u32| {
        let [reading, int8, float] = limits::of_threads(threads as usize, of_all);
        tokenroof_trace::ThreadSpeeds {
            threads,
            memory_bytes_per_second: reading,
            int8_operations_per_second: int8,
            float_operations_per_second: float,
        }
    };
    let disk = model.and_then(|model| disk_speeds(model, BRIEFLY, || {}));
    Speeds {
        memory_bytes_per_second: of_all,
        by_threads: thread_counts.map(of_threads).collect(),
        ..disk.unwrap_or_default()
    }
}

/// By back end, for the GPUs that are known by name.
#[cfg(target_os = "linux")]
pub(crate) fn device_speeds(
    info: &tokenroof_trace::Info,
) -> std::collections::BTreeMap<String, f64> {
    let devices = info.processes.iter().flat_map(|process| &process.devices);
    let speed = |(backend, it): (&String, &tokenroof_trace::Device)| {
        Some((
            backend.clone(),
            tokenroof_machine::gpu::bandwidth(&it.name, it.memory_bytes)?,
        ))
    };
    devices.filter_map(speed).collect()
}

/// The speeds of the disk that holds `model`, if it can be timed. Then `announce` is called, and
/// scattered reads, which predictions rest on, are timed for `time`.
#[cfg(target_os = "linux")]
pub(crate) fn disk_speeds(
    model: &ModelTable,
    time: Duration,
    announce: impl FnOnce(),
) -> Option<Speeds> {
    let largest = model.files.iter().max_by_key(|file| file.len)?;
    let disk = tokenroof_machine::disk::Disk::holding(largest.path.as_ref())?;
    let latency_ns = disk.latency_ns()?;
    announce();
    Some(Speeds {
        memory_bytes_per_second: None,
        disk_bytes_per_second: disk.sequential_bytes_per_second(),
        disk_scattered_bytes_per_second: disk.scattered_bytes_per_second(slice_bytes(model), time),
        disk_latency_ns: Some(latency_ns),
        ..Speeds::default()
    })
}

#[cfg(not(target_os = "linux"))]
pub(crate) fn disk_speeds(_: &ModelTable, _: Duration, _: impl FnOnce()) -> Option<Speeds> {
    None
}

/// The mean size of an expert's slice. Larger reads are faster, so the largest would flatter the disk.
#[cfg(target_os = "linux")]
fn slice_bytes(model: &ModelTable) -> u64 {
    const WITHOUT_EXPERTS: u64 = 1 << 20;
    let (mut bytes, mut slices) = (0_u64, 0);
    for tensor in &model.tensors {
        if let Some(experts) = tensor.experts {
            bytes = bytes.saturating_add(tensor.size);
            slices += u64::from(experts);
        }
    }
    bytes.checked_div(slices).unwrap_or(WITHOUT_EXPERTS)
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use tokenroof_trace::TensorRow;

    use super::*;

    #[test]
    fn scattered_reads_are_of_the_mean_slice() {
        let tensor = |pages: u64, experts| TensorRow {
            size: pages * 4096,
            experts,
            ..TensorRow::default()
        };
        let mut model = ModelTable {
            tensors: vec![tensor(9000, None)],
            ..ModelTable::default()
        };
        assert_eq!(slice_bytes(&model), 1 << 20);
        let experts = [80, 80, 200].map(|pages| tensor(pages, Some(8)));
        model.tensors.extend(experts);
        assert_eq!(slice_bytes(&model), 15 * 4096);
    }
}
