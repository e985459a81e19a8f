//! How long a process's threads waited for a CPU, and who else had the CPUs.

use std::collections::HashMap;
use std::fs;

use rustix::process::Pid;
use rustix::thread::{CpuSet, sched_getaffinity};

use super::system;
use crate::Cores;

/// `/proc/stat` counts in hundredths of a second on every processor that the probe runs on.
const NS_PER_TICK: u64 = 10_000_000;

/// A short run needs every reading. In a long one they would cost a thousandth of a CPU.
const EAGER_CALLS: u64 = 4;
const CALLS_A_READING: u64 = 4;

/// Running totals.
struct Reading {
    time_ns: u64,
    cpus: u32,
    /// By thread: its time on a CPU, and in the queue for one.
    threads: HashMap<Pid, [u64; 2]>,
    busy_ns: u64,
    stolen_ns: u64,
}

#[derive(Default)]
pub(super) struct Meter {
    readings: HashMap<u32, Reading>,
    /// Since the processes last changed.
    calls: u64,
}

impl Meter {
    /// The time since the last reading, for each process that was busy in it.
    pub(super) fn read(&mut self, pids: impl Iterator<Item = u32>) -> Vec<(u32, Cores)> {
        let pids = Vec::from_iter(pids);
        self.calls = if pids.len() == self.readings.len() {
            self.calls + 1
        } else {
            0
        };
        if self.calls > EAGER_CALLS && !self.calls.is_multiple_of(CALLS_A_READING) {
            return Vec::new();
        }
        let machine = fs::read_to_string("/proc/stat").unwrap_or_default();
        let readings = pids
            .into_iter()
            .filter_map(|pid| Some((pid, Reading::of(pid, &machine)?)));
        let former = std::mem::replace(&mut self.readings, readings.collect());
        let since = |(pid, now): (&u32, &Reading)| Some((*pid, now.since(former.get(pid)?)?));
        self.readings.iter().filter_map(since).collect()
    }
}

fn numbers(line: &str) -> Vec<u64> {
    line.split_whitespace().flat_map(str::parse).collect()
}

impl Reading {
    fn of(pid: u32, machine: &str) -> Option<Self> {
        let (mut threads, mut masks) = (HashMap::new(), Vec::new());
        for thread in fs::read_dir(format!("/proc/{pid}/task")).ok()?.flatten() {
            let id = thread
                .file_name()
                .to_str()
                .and_then(|name| Pid::from_raw(name.parse().ok()?));
            let line = fs::read_to_string(thread.path().join("schedstat")).unwrap_or_default();
            if let Some((id, &times)) = id.zip(numbers(&line).first_chunk()) {
                threads.insert(id, times);
                masks.extend(
                    sched_getaffinity(Some(id))
                        .ok()
                        .filter(|it| !masks.contains(it)),
                );
            }
        }
        // Each thread may be pinned to a CPU of its own.
        let is_allowed =
            |cpu: usize| cpu < CpuSet::MAX_CPU && masks.iter().any(|it| it.is_set(cpu));
        let (mut busy, mut stolen) = (0, 0);
        for line in machine.lines() {
            let cpu = line
                .strip_prefix("cpu")
                .and_then(|rest| rest.split_once(' '));
            if let Some((cpu, ticks)) = cpu
                && cpu.parse().is_ok_and(is_allowed)
                && let [user, nice, system, _, _, _, _, steal, ..] = numbers(ticks)[..]
            {
                (busy, stolen) = (busy + user + nice + system, stolen + steal);
            }
        }
        Some(Self {
            time_ns: system::now_ns(),
            cpus: (0..CpuSet::MAX_CPU).filter(|&cpu| is_allowed(cpu)).count() as u32,
            threads,
            busy_ns: busy * NS_PER_TICK,
            stolen_ns: stolen * NS_PER_TICK,
        })
    }

    fn since(&self, former: &Self) -> Option<Cores> {
        let [running_ns, waiting_ns] = [0, 1].map(|kind| {
            let grown = |(thread, now): (&Pid, &[u64; 2])| {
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
