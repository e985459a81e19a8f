//! The machine that a trace is made on.

use std::collections::BTreeSet;
use std::fs;
use std::num::NonZero;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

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
        // The first version of control groups spells "none" as a huge number.
        memory_limit_bytes: memory_limit(Path::new("/sys/fs/cgroup"), &text("/proc/self/cgroup"))
            .filter(|&limit| limit < 1 << 62),
        kernel: format!("Linux {}", text("/proc/sys/kernel/osrelease").trim()),
    }
}

fn physical_cores() -> Option<u32> {
    let cpus = fs::read_dir("/sys/devices/system/cpu").ok()?.flatten();
    let siblings = cpus.map(|cpu| text(cpu.path().join("topology/thread_siblings_list")));
    let cores: BTreeSet<_> = siblings.filter(|list| !list.is_empty()).collect();
    NonZero::new(cores.len() as u32).map(NonZero::get)
}

/// The lowest limit of the process's group and those above it.
fn memory_limit(root: &Path, groups: &str) -> Option<u64> {
    let limits = groups.lines().filter_map(|line| {
        let (controllers, group) = line.split_once(':')?.1.split_once(":/")?;
        let (mount, files): (PathBuf, &[&str]) = match controllers {
            "" => (root.into(), &["memory.max", "memory.high"]),
            "memory" => (root.join("memory"), &["memory.limit_in_bytes"]),
            _ => return None,
        };
        let folders = Path::new(group).ancestors().map(|group| mount.join(group));
        folders
            .flat_map(|folder| {
                files
                    .iter()
                    .filter_map(move |file| number(folder.join(file)))
            })
            .min()
    });
    limits.min()
}

pub fn readahead_bytes(file: &fs::Metadata) -> Option<u64> {
    let device = format!("{}:{}", libc::major(file.dev()), libc::minor(file.dev()));
    // A partition has its disk's setting.
    let places = [
        format!("/sys/class/bdi/{device}/read_ahead_kb"),
        format!("/sys/dev/block/{device}/../queue/read_ahead_kb"),
    ];
    places.iter().find_map(number).map(|size| size << 10)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_lowest_limit_on_the_way_to_the_root_holds() {
        let root = tempfile::tempdir().unwrap();
        let inner = root.path().join("outer/inner");
        fs::create_dir_all(&inner).unwrap();
        fs::write(inner.join("memory.max"), "max\n").unwrap();
        assert_eq!(memory_limit(root.path(), "0::/outer/inner\n"), None);
        fs::write(inner.join("memory.high"), "3000\n").unwrap();
        fs::write(root.path().join("outer/memory.max"), "2000\n").unwrap();
        assert_eq!(memory_limit(root.path(), "0::/outer/inner\n"), Some(2000));
    }
}
