//! The machine that a trace is made on.

use std::collections::BTreeSet;
use std::fs;
use std::num::NonZero;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use crate::Machine;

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

fn text(path: impl AsRef<Path>) -> String {
    fs::read_to_string(path).unwrap_or_default()
}

fn number(path: impl AsRef<Path>) -> Option<u64> {
    text(path).trim().parse().ok()
}

/// The value in the first line such as `name : value`.
fn field<'a>(text: &'a str, names: &[&str]) -> Option<&'a str> {
    let mut pairs = text.lines().filter_map(|line| line.split_once(':'));
    pairs
        .find(|(name, _)| names.contains(&name.trim()))
        .map(|(_, value)| value.trim())
}

/// Without its limit on memory.
pub(super) fn describe() -> Machine {
    let (cpus, memory) = (text("/proc/cpuinfo"), text("/proc/meminfo"));
    let flags: BTreeSet<_> = field(&cpus, &["flags", "Features"])
        .unwrap_or("")
        .split(' ')
        .collect();
    let features = FEATURES.iter().filter(|(flag, _)| flags.contains(flag));
    let kibibytes = field(&memory, &["MemTotal"])
        .and_then(|total| total.strip_suffix(" kB")?.parse::<u64>().ok());
    let memory_bytes = kibibytes.map(|size| size << 10);
    Machine {
        cpu: field(&cpus, &["model name"])
            .unwrap_or(std::env::consts::ARCH)
            .to_owned(),
        cpu_features: features.map(|(_, name)| (*name).to_owned()).collect(),
        logical_cpus: std::thread::available_parallelism()
            .ok()
            .map(|count| count.get() as u32),
        physical_cores: physical_cores(),
        memory_bytes,
        memory_limit_bytes: None,
        kernel: format!("Linux {}", text("/proc/sys/kernel/osrelease").trim()),
    }
}

fn physical_cores() -> Option<u32> {
    let cpus = fs::read_dir("/sys/devices/system/cpu").ok()?.flatten();
    let siblings = cpus.map(|cpu| text(cpu.path().join("topology/thread_siblings_list")));
    let cores: BTreeSet<_> = siblings.filter(|list| !list.is_empty()).collect();
    NonZero::new(cores.len() as u32).map(NonZero::get)
}

pub(super) fn readahead_bytes(file: &fs::Metadata) -> Option<u64> {
    let device = format!("{}:{}", libc::major(file.dev()), libc::minor(file.dev()));
    // A partition has its disk's setting.
    let places = [
        format!("/sys/class/bdi/{device}/read_ahead_kb"),
        format!("/sys/dev/block/{device}/../queue/read_ahead_kb"),
    ];
    places.iter().find_map(number).map(|size| size << 10)
}
