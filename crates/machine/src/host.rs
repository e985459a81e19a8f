//! What the machine that we run on is.

use std::collections::{BTreeMap, BTreeSet};

use sysinfo::{CpuRefreshKind, System};

use crate::{entries, field, text};

/// Assumed where the system does not tell. Too much only costs memory.
const DEFAULT_CACHE_BYTES: usize = 64 << 20;
const CPUS: &str = "/sys/devices/system/cpu";

/// The kernel's name for each instruction set that ggml can use, and ggml's.
const FEATURES: [(&str, &str); 20] = [
    ("pni", "SSE3"),
    ("ssse3", "SSSE3"),
    ("avx", "AVX"),
    ("avx_vnni", "AVX_VNNI"),
    ("avx2", "AVX2"),
    ("f16c", "F16C"),
    ("fma", "FMA"),
    ("bmi2", "BMI2"),
    ("avx512f", "AVX512"),
    ("avx512vbmi", "AVX512_VBMI"),
    ("avx512_vnni", "AVX512_VNNI"),
    ("avx512_bf16", "AVX512_BF16"),
    ("amx_int8", "AMX_INT8"),
    ("asimd", "NEON"),
    ("asimd", "ARM_FMA"),
    ("asimdhp", "FP16_VA"),
    ("i8mm", "MATMUL_INT8"),
    ("sve", "SVE"),
    ("asimddp", "DOTPROD"),
    ("sme", "SME"),
];

pub fn name() -> String {
    System::host_name().unwrap_or_default()
}

pub fn cpu_name() -> String {
    let mut system = System::new();
    system.refresh_cpu_list(CpuRefreshKind::nothing());
    let brand = system.cpus().first().map(|cpu| cpu.brand().trim());
    let brand = brand.filter(|brand| !brand.is_empty());
    brand.map_or_else(|| format!("{} CPU", std::env::consts::ARCH), str::to_owned)
}

/// What the processor offers, in ggml's spelling, where Linux tells.
pub fn cpu_features() -> Vec<String> {
    let flags = cpu_flags();
    let offered = FEATURES.iter().filter(|(flag, _)| flags.contains(*flag));
    offered.map(|(_, name)| (*name).to_owned()).collect()
}

fn cpu_flags() -> BTreeSet<String> {
    let info = text("/proc/cpuinfo");
    let is_flags = |line: &&str| line.starts_with("flags") || line.starts_with("Features");
    let line = info.lines().find(is_flags).unwrap_or_default();
    line.split_whitespace().map(str::to_owned).collect()
}

/// Those that this process may use.
pub fn logical_cpus() -> Option<usize> {
    std::thread::available_parallelism().ok().map(usize::from)
}

/// For each of the machine's logical processors, those that share its core.
fn siblings() -> impl Iterator<Item = String> {
    let lists = entries(CPUS).map(|cpu| text(cpu.join("topology/thread_siblings_list")));
    lists.filter(|list| !list.is_empty())
}

/// Also those that this process may not use.
pub fn installed_cpus() -> Option<usize> {
    Some(siblings().count()).filter(|&count| count > 0)
}

pub fn physical_cores() -> Option<usize> {
    let cores: BTreeSet<_> = siblings().collect();
    (!cores.is_empty()).then_some(cores.len())
}

/// Such as `Linux 6.8.0`.
pub fn kernel() -> String {
    System::kernel_long_version()
}

/// The second- and third-level caches that this process can reach at once, added up, since they
/// need not hold the same lines.
pub fn cache_bytes() -> usize {
    let caches: BTreeMap<(u64, String), usize> = entries(CPUS)
        .flat_map(|cpu| entries(cpu.join("cache")))
        .filter_map(|cache| {
            let read = |file| text(cache.join(file));
            let level = field(&read("level"), "")?;
            let kibibytes: usize = read("size").trim().strip_suffix('K')?.parse().ok()?;
            Some(((level, read("shared_cpu_list")), kibibytes << 10))
        })
        .collect();
    let cores = logical_cpus().unwrap_or(usize::MAX);
    let reachable = |level: u64| -> usize {
        let of_level = caches.iter().filter(|(cache, _)| cache.0 == level);
        let mut sizes: Vec<usize> = of_level.map(|(_, &bytes)| bytes).collect();
        sizes.sort_unstable();
        sizes.iter().rev().take(cores).sum()
    };
    Some((2..=4).map(reachable).sum())
        .filter(|&bytes| bytes > 0)
        .unwrap_or(DEFAULT_CACHE_BYTES)
}
