//! The limits on this process's memory: its control groups, its Slurm job and `ulimit`. They are
//! here because the pager must follow them from inside llama.cpp.

use std::path::Path;
use std::sync::LazyLock;

/// What is left to the system and to llama.cpp's code is a tenth of the memory, up to this.
pub const MOST_RESERVED: u64 = 2 << 30;
/// The first version of control groups spells "none" as a huge number.
const NO_LIMIT: u64 = 1 << 62;
const ADDRESS_SPACE: &str = "Max address space";

#[derive(Clone, Copy, Debug)]
pub struct Limit {
    pub bytes: u64,
    /// Without the page cache, which makes way.
    pub used: u64,
    /// Whether a job's ranks on this machine have it together.
    pub is_shared: bool,
    counts_mappings: bool,
}

/// Gives a variable's value.
pub type Environment<'a> = &'a dyn Fn(&str) -> Option<String>;

/// A file in which the kernel says something, or nothing where it does not.
pub fn text(path: impl AsRef<Path>) -> String {
    std::fs::read_to_string(path).unwrap_or_default()
}

/// The number after `name`, in the first line that begins with it.
pub fn field(text: &str, name: &str) -> Option<u64> {
    let rest = text.lines().find_map(|line| line.strip_prefix(name))?;
    rest.split_whitespace().next()?.parse().ok()
}

/// What `ulimit -v` allows, which mapped files count towards too.
pub fn address_space() -> Option<u64> {
    field(&text("/proc/self/limits"), ADDRESS_SPACE)
}

/// What more can be mapped.
pub fn address_space_left() -> u64 {
    let used = field(&text("/proc/self/status"), "VmSize:").unwrap_or(0) << 10;
    address_space().map_or(u64::MAX, |limit| limit.saturating_sub(used))
}

/// What weights may take beside all that is in use now, the page cache aside. It is negative when
/// the reserve has been broken into.
pub fn spare() -> i64 {
    // The host may change its environment while another thread asks.
    static OF_JOB: LazyLock<Option<u64>> =
        LazyLock::new(|| of_slurm(&|name| std::env::var(name).ok()));
    spare_under(Path::new("/"), *OF_JOB)
}

pub fn spare_under(root: &Path, of_job: Option<u64>) -> i64 {
    let reserve = |memory: u64| MOST_RESERVED.min(memory / 10) as i64;
    let counts = text(root.join("proc/meminfo"));
    let [total, available] =
        ["MemTotal:", "MemAvailable:"].map(|name| field(&counts, name).map(|kib| kib << 10));
    // The system's own part of the reserve is in use already.
    let machine = (total.zip(available)).map(|(all, free)| free as i64 - reserve(all) / 2);
    let within = limits_with(root, of_job).into_iter().map(|limit| {
        let used = if limit.counts_mappings { 0 } else { limit.used };
        limit.bytes as i64 - used as i64 - reserve(limit.bytes)
    });
    // What has gone to swap would otherwise look like room for more.
    let swapped = field(&text(root.join("proc/self/status")), "VmSwap:").unwrap_or(0) << 10;
    within.chain(machine).min().unwrap_or(NO_LIMIT as i64) - swapped as i64
}

pub fn limits(root: &Path, get: Environment) -> Vec<Limit> {
    limits_with(root, of_slurm(get))
}

fn limits_with(root: &Path, of_job: Option<u64>) -> Vec<Limit> {
    let [status, ulimits] =
        ["status", "limits"].map(|file| text(root.join("proc/self").join(file)));
    let limit = |bytes: Option<u64>, used: &str, is_shared| {
        let used = field(&status, used).unwrap_or(0) << 10;
        bytes.map(|bytes| Limit {
            bytes,
            used,
            is_shared,
            counts_mappings: false,
        })
    };
    let own = [
        limit(field(&ulimits, "Max data size"), "VmData:", false),
        limit(field(&ulimits, ADDRESS_SPACE), "VmSize:", false).map(|limit| Limit {
            counts_mappings: true,
            ..limit
        }),
        limit(of_job, "RssAnon:", true),
    ];
    let all = own.into_iter().flatten().chain(of_groups(root));
    all.filter(|limit| limit.bytes < NO_LIMIT).collect()
}

/// A cluster may enforce it by polling, with no control group. 0 asks for the whole node.
fn of_slurm(get: Environment) -> Option<u64> {
    let number = |name| get(name)?.trim().parse::<u64>().ok();
    let product = |each, count| number(each)?.checked_mul(number(count).unwrap_or(1));
    let mebibytes = number("SLURM_MEM_PER_NODE")
        .or_else(|| product("SLURM_MEM_PER_CPU", "SLURM_CPUS_ON_NODE"))
        .or_else(|| product("SLURM_MEM_PER_GPU", "SLURM_GPUS_ON_NODE"))?;
    mebibytes.checked_mul(1 << 20).filter(|&bytes| bytes > 0)
}

/// The process's own groups and all those above them.
fn of_groups(root: &Path) -> Vec<Limit> {
    let mut limits = Vec::new();
    for line in text(root.join("proc/self/cgroup")).lines() {
        let Some((controllers, group)) = line.split_once(':').and_then(|it| it.1.split_once(":/"))
        else {
            continue;
        };
        let (mount, files, counters): (_, &[_], &[_]) = match controllers {
            "" => (
                "",
                &["memory.max", "memory.high"],
                &["anon ", "shmem ", "pagetables "],
            ),
            "memory" => (
                "memory",
                &["memory.limit_in_bytes"],
                &["total_rss ", "total_shmem "],
            ),
            _ => continue,
        };
        for group in Path::new(group).ancestors() {
            let folder = root.join("sys/fs/cgroup").join(mount).join(group);
            let counts = text(folder.join("memory.stat"));
            let used = counters
                .iter()
                .filter_map(|name| field(&counts, name))
                .sum();
            let texts = files.iter().map(|file| text(folder.join(file)));
            let sizes = texts.filter_map(|text| field(&text, ""));
            limits.extend(sizes.map(|bytes| Limit {
                bytes,
                used,
                is_shared: true,
                counts_mappings: false,
            }));
        }
    }
    limits
}
