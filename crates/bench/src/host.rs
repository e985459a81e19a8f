//! What the machine that we run on is.

use std::collections::BTreeMap;

use sysinfo::{CpuRefreshKind, System};
use tokenroof_kernels::Isa;

use crate::record::Machine;

/// Assumed where the system does not tell. Too much only costs memory.
const DEFAULT_CACHE_BYTES: usize = 64 << 20;

pub fn cpu_name() -> String {
    let mut system = System::new();
    system.refresh_cpu_list(CpuRefreshKind::nothing());
    let brand = system
        .cpus()
        .first()
        .map(|cpu| cpu.brand().trim())
        .filter(|brand| !brand.is_empty());
    brand.map_or_else(|| format!("{} CPU", std::env::consts::ARCH), str::to_owned)
}

/// A description to which a back end adds its own instruction set and versions.
pub fn machine(threads: usize) -> Machine {
    Machine {
        os: std::env::consts::OS.to_owned(),
        arch: std::env::consts::ARCH.to_owned(),
        cpu: cpu_name(),
        threads,
        isa: None,
        versions: BTreeMap::from([("tokenroof".to_owned(), env!("CARGO_PKG_VERSION").to_owned())]),
    }
}

/// The second- and third-level caches that this process can reach at once, added up, since they
/// need not hold the same lines.
pub fn cache_bytes() -> usize {
    let folders = |path: &std::path::Path| {
        std::fs::read_dir(path)
            .into_iter()
            .flatten()
            .flatten()
            .map(|entry| entry.path())
    };
    let caches: BTreeMap<(u32, String), usize> = folders("/sys/devices/system/cpu".as_ref())
        .flat_map(|cpu| folders(&cpu.join("cache")))
        .filter_map(|cache| {
            let read = |file| std::fs::read_to_string(cache.join(file)).ok();
            let level = read("level")?
                .trim()
                .parse()
                .ok()
                .filter(|&level| level >= 2)?;
            let kibibytes: usize = read("size")?.trim().strip_suffix('K')?.parse().ok()?;
            Some(((level, read("shared_cpu_list")?), kibibytes << 10))
        })
        .collect();
    let cores = std::thread::available_parallelism().map_or(usize::MAX, usize::from);
    let reachable = |level: u32| -> usize {
        let mut sizes: Vec<usize> = caches
            .iter()
            .filter(|(cache, _)| cache.0 == level)
            .map(|(_, &bytes)| bytes)
            .collect();
        sizes.sort_unstable();
        sizes.iter().rev().take(cores).sum()
    };
    Some((2..=4).map(reachable).sum())
        .filter(|&bytes| bytes > 0)
        .unwrap_or(DEFAULT_CACHE_BYTES)
}

/// An int8 instruction that this processor has and our peak loop does not use, where Linux tells.
pub fn unmeasured_int8_instruction() -> Option<&'static str> {
    let info = std::fs::read_to_string("/proc/cpuinfo").ok()?;
    let uses_vnni = Isa::supported().contains(&Isa::Avx512);
    let mut unmeasured = ["amx_int8", "i8mm"]
        .into_iter()
        .chain((!uses_vnni).then_some("avx512_vnni"));
    unmeasured.find(|&name| info.split_whitespace().any(|word| word == name))
}
