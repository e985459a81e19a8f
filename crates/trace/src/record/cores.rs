//! How long a process's threads waited for a CPU, and who else had the CPUs.

use std::collections::HashMap;
use std::fs;

use rustix::process::Pid;
use rustix::thread::{CpuSet, sched_getaffinity};

use super::system;
use crate::Cores;

/// `/proc/stat` counts in hundredths of a second on every processor that the probe runs on.
const NS_PER_TICK: u64 = 10_000_000;

/// Running totals.
struct Reading {
    time_ns: u64,
    cpus: u32,
    /// By thread: its time on a CPU, and in the queue for one.
    threads: HashMap<String, [u64; 2]>,
    busy_ns: u64,
    stolen_ns: u64,
}

#[derive(Default)]
pub(super) struct Meter(HashMap<u32, Reading>);

impl Meter {
    /// The time since the last call, for each process that was busy in it.
    pub(super) fn read(&mut self, pids: impl Iterator<Item = u32>) -> Vec<(u32, Cores)> {
        let machine = fs::read_to_string("/proc/stat").unwrap_or_default();
        let readings = pids.filter_map(|pid| Some((pid, Reading::of(pid, &machine)?)));
        let former = std::mem::replace(&mut self.0, readings.collect());
        let since = |(pid, now): (&u32, &Reading)| Some((*pid, now.since(former.get(pid)?)?));
        self.0.iter().filter_map(since).collect()
    }
}

fn numbers(line: &str) -> Vec<u64> {
    line.split_whitespace().flat_map(str::parse).collect()
}

impl Reading {
    fn of(pid: u32, machine: &str) -> Option<Self> {
        let allowed = sched_getaffinity(Some(Pid::from_raw(pid as i32)?)).ok()?;
        let (mut busy, mut stolen) = (0, 0);
        for line in machine.lines() {
            let cpu = line
                .strip_prefix("cpu")
                .and_then(|rest| rest.split_once(' '));
            if let Some((cpu, ticks)) = cpu
                && cpu
                    .parse()
                    .is_ok_and(|cpu| cpu < CpuSet::MAX_CPU && allowed.is_set(cpu))
                && let [user, nice, system, _, _, _, _, steal, ..] = numbers(ticks)[..]
            {
                (busy, stolen) = (busy + user + nice + system, stolen + steal);
            }
        }
        let threads = fs::read_dir(format!("/proc/{pid}/task")).ok()?.flatten();
        let threads = threads.filter_map(|thread| {
            let line = fs::read_to_string(thread.path().join("schedstat")).ok()?;
            let times = *numbers(&line).first_chunk()?;
            Some((thread.file_name().into_string().ok()?, times))
        });
        Some(Self {
            time_ns: system::now_ns(),
            cpus: allowed.count(),
            threads: threads.collect(),
            busy_ns: busy * NS_PER_TICK,
            stolen_ns: stolen * NS_PER_TICK,
        })
    }

    fn since(&self, former: &Self) -> Option<Cores> {
        let [running_ns, waiting_ns] = [0, 1].map(|kind| {
            let grown = |(thread, now): (&String, &[u64; 2])| {
                now[kind].saturating_sub(former.threads.get(thread).map_or(0, |then| then[kind]))
            };
            self.threads.iter().map(grown).sum::<u64>()
        });
        let span_ns = self.time_ns - former.time_ns;
        (2 * (running_ns + waiting_ns) > span_ns).then(|| Cores {
            span_ns,
            cpus: self.cpus,
            running_ns,
            waiting_ns,
            others_ns: self.busy_ns.saturating_sub(former.busy_ns + running_ns),
            stolen_ns: self.stolen_ns.saturating_sub(former.stolen_ns),
        })
    }
}
