//! The memory that this process may use: the machine's, within the limits of its control groups,
//! its Slurm job and `ulimit`.

use std::path::Path;

use sysinfo::System;
use tokenroof_probe::memory::{self, Limit, limits};

#[derive(Clone, Debug, Default)]
pub struct Memory {
    /// The machine's.
    pub installed: Option<u64>,
    /// What `ulimit -v` allows, which mapped files count towards too.
    pub address_space: Option<u64>,
    available: Option<u64>,
    limits: Vec<Limit>,
}

impl Memory {
    pub fn now() -> Self {
        let mut system = System::new();
        system.refresh_memory();
        let known = |bytes| Some(bytes).filter(|&bytes| bytes > 0);
        // What macOS calls available includes the pages that other programs are using.
        let available = match cfg!(target_os = "macos") {
            true => system.total_memory().saturating_sub(system.used_memory()),
            false => system.available_memory(),
        };
        Self {
            installed: known(system.total_memory()),
            address_space: memory::address_space(),
            available: known(available),
            limits: limits(Path::new("/"), &|name| std::env::var(name).ok()),
        }
    }

    /// The lowest limit, if there is any.
    pub fn limit(&self) -> Option<u64> {
        self.limits.iter().map(|limit| limit.bytes).min()
    }

    /// The machine's memory, or a limit that is lower.
    pub fn total(&self) -> Option<u64> {
        self.installed.into_iter().chain(self.limit()).min()
    }

    /// What each of `ranks` can take at the same moment, without swapping or passing a limit.
    pub fn free(&self, ranks: u64) -> Option<u64> {
        let within = self.limits.iter().map(|limit| {
            limit.bytes.saturating_sub(limit.used) / if limit.is_shared { ranks } else { 1 }
        });
        within.chain(self.available.map(|free| free / ranks)).min()
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    /// The total, and what each of two ranks has free, on an idle machine of 8 GB.
    fn seen(files: &[(&str, &str)], variables: &[(&str, &str)]) -> [u64; 2] {
        let root = tempfile::tempdir().unwrap();
        for (name, content) in files {
            let path = root.path().join(name);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, content).unwrap();
        }
        let get = |name: &str| Some(variables.iter().find(|it| it.0 == name)?.1.to_owned());
        let memory = Memory {
            installed: Some(8_000_000_000),
            available: Some(8_000_000_000),
            limits: limits(root.path(), &get),
            ..Memory::default()
        };
        [memory.total(), memory.free(2)].map(Option::unwrap)
    }

    #[test]
    fn the_lowest_limit_on_the_way_to_the_root_group_holds() {
        let second_version = [
            ("proc/self/cgroup", "0::/job/step\n"),
            ("sys/fs/cgroup/job/step/memory.max", "max\n"),
            ("sys/fs/cgroup/job/step/memory.high", "3000\n"),
            ("sys/fs/cgroup/job/memory.max", "2000\n"),
            (
                "sys/fs/cgroup/job/memory.stat",
                "anon 500\nfile 900\nshmem 100\n",
            ),
        ];
        assert_eq!(seen(&second_version, &[]), [2000, 700]);
        assert_eq!(seen(&second_version[..2], &[])[0], 8_000_000_000);
        let first_version = [
            ("proc/self/cgroup", "3:cpu:/\n2:memory:/job\n"),
            (
                "sys/fs/cgroup/memory/memory.limit_in_bytes",
                "9223372036854771712\n",
            ),
            ("sys/fs/cgroup/memory/job/memory.limit_in_bytes", "4000\n"),
            (
                "sys/fs/cgroup/memory/job/memory.stat",
                "total_rss_huge 9\ntotal_rss 1000\n",
            ),
        ];
        assert_eq!(seen(&first_version, &[]), [4000, 1500]);
    }

    #[test]
    fn weights_get_what_is_left_beside_the_reserve_and_swap_is_no_room() {
        let root = tempfile::tempdir().unwrap();
        let write = |name: &str, text: &str| {
            fs::create_dir_all(root.path().join(name).parent().unwrap()).unwrap();
            fs::write(root.path().join(name), text).unwrap();
            memory::spare_under(root.path(), None)
        };
        assert_eq!(
            write("proc/meminfo", "MemTotal: 1000 kB\nMemAvailable: 800 kB"),
            750 << 10
        );
        assert_eq!(write("proc/self/status", "VmSwap: 50 kB"), 700 << 10);
        write("proc/self/status", "");
        write("proc/self/cgroup", "0::/job");
        assert_eq!(write("sys/fs/cgroup/job/memory.max", "2000"), 1800);
        assert_eq!(
            write(
                "sys/fs/cgroup/job/memory.stat",
                "anon 1850\nfile 99\npagetables 50"
            ),
            -100
        );
    }

    #[test]
    fn each_rank_has_its_own_ulimit_and_all_share_the_job_s_memory() {
        let ulimit = [
            (
                "proc/self/limits",
                "Max data size  unlimited unlimited bytes\nMax address space 9216 unlimited bytes",
            ),
            ("proc/self/status", "VmSize:\t 1 kB\n"),
        ];
        assert_eq!(seen(&ulimit, &[]), [9216, 8192]);
        let by_cpu = [("SLURM_MEM_PER_CPU", "100"), ("SLURM_CPUS_ON_NODE", "4")];
        assert_eq!(seen(&[], &by_cpu), [400 << 20, 200 << 20]);
        assert_eq!(seen(&[], &[("SLURM_MEM_PER_NODE", "0")])[0], 8_000_000_000);
    }
}
