//! Readings of the host's memory bandwidth and matrix peaks.

use std::time::Instant;

use memmap2::MmapMut;
use rayon::prelude::*;
use tokenroof_kernels::Cpu;
use tokenroof_kernels::limits::{self, Unmeasured, Walk};
use tokenroof_stats::median;
use tokenroof_units::size;

use crate::host;
use crate::memory::Memory;

/// A buffer is this many times the caches' size, so that next to none of it stays in them.
const CACHES_PER_BUFFER: usize = 8;
/// With fewer, a loop would measure the caches.
const FEWEST_CACHES_PER_BUFFER: usize = 2;
const TRIALS: usize = 7;
const QUICK_TRIALS: usize = 3;

/// What a loop measures.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Loop {
    Copy,
    Read,
    FloatMatrix,
    Bfloat16Matrix,
    Int8Matrix,
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("measuring memory bandwidth needs {}; free some memory, or raise the limit on it", size(*.0 as u64))]
    TooLittleMemory(usize),
    #[error(transparent)]
    Threads(#[from] tokenroof_kernels::Error),
}

/// The size of each buffer that bandwidth is measured on.
pub fn buffer_bytes() -> usize {
    let cache = host::cache_bytes();
    let free = Memory::now().free(1).map_or(usize::MAX, |it| it as usize);
    (free / 12)
        .clamp(FEWEST_CACHES_PER_BUFFER * cache, CACHES_PER_BUFFER * cache)
        .next_multiple_of(limits::PAGE)
}

pub struct HostLimits {
    /// Three, so that the read loop never finds what the copy loop has just used.
    read_from: MmapMut,
    copy_from: MmapMut,
    copy_to: MmapMut,
    copy_walk: Option<Walk>,
    read_walk: Walk,
}

impl HostLimits {
    /// Tries each way to copy and to read, and keeps the fastest.
    pub fn new(cpu: &Cpu) -> Result<Self, Error> {
        let bytes = buffer_bytes();
        require_free(3 * bytes)?;
        let buffer = || touched_buffer(bytes).ok_or(Error::TooLittleMemory(3 * bytes));
        let mut limits = Self {
            read_from: buffer()?,
            copy_from: buffer()?,
            copy_to: buffer()?,
            copy_walk: None,
            read_walk: Walk::ALL[0],
        };
        let copy_walks: Vec<_> = Walk::ALL.map(Some).into_iter().chain([None]).collect();
        limits.keep_fastest(cpu, Loop::Copy, &copy_walks, |limits, walk| {
            limits.copy_walk = walk
        });
        limits.keep_fastest(cpu, Loop::Read, &Walk::ALL, |limits, walk| {
            limits.read_walk = walk
        });
        Ok(limits)
    }

    fn keep_fastest<T: Copy>(
        &mut self,
        cpu: &Cpu,
        limit: Loop,
        ways: &[T],
        choose: fn(&mut Self, T),
    ) {
        let mut rates = vec![Vec::new(); ways.len()];
        for way in (0..ways.len()).cycle().take(TRIALS * ways.len()) {
            choose(self, ways[way]);
            rates[way].push(self.probe(cpu, limit));
        }
        let rate = |way: usize| median(rates[way].iter().copied()).unwrap_or(0.0);
        let fastest = (0..ways.len()).max_by(|&a, &b| rate(a).total_cmp(&rate(b)));
        choose(self, ways[fastest.unwrap_or(0)]);
    }

    /// Bytes or operations a second.
    pub fn probe(&mut self, cpu: &Cpu, limit: Loop) -> f64 {
        let start = Instant::now();
        let amount = match limit {
            Loop::Copy => {
                limits::copy(cpu, self.copy_walk, &self.copy_from, &mut self.copy_to);
                2.0 * self.copy_from.len() as f64
            }
            Loop::Read => {
                limits::read(cpu, self.read_walk, &self.read_from);
                self.read_from.len() as f64
            }
            Loop::Int8Matrix => limits::int8_multiply_adds(cpu),
            Loop::Bfloat16Matrix => limits::bfloat16_multiply_adds(cpu),
            Loop::FloatMatrix => limits::float_multiply_adds(cpu),
        };
        amount / start.elapsed().as_secs_f64()
    }
}

/// The bytes a second at which all cores read memory, taken quickly with a single buffer.
pub fn read_bandwidth() -> Result<f64, Error> {
    read_bandwidth_of(&Cpu::new()?)
}

/// For this many threads: the bytes a second that they read, and their int8 and float peaks.
/// `of_all` spares a reading if they are all that there are.
pub fn of_threads(threads: usize, of_all: Option<f64>) -> [Option<f64>; 3] {
    let Ok(cpu) = Cpu::with_threads(threads) else {
        return [None; 3];
    };
    let unmeasured = Unmeasured::here();
    let peak = |multiply: fn(&Cpu) -> f64, is_unmeasured: bool| {
        let rate = |()| {
            let start = Instant::now();
            multiply(&cpu) / start.elapsed().as_secs_f64()
        };
        (!is_unmeasured).then(|| median([(); QUICK_TRIALS].map(rate)))?
    };
    let of_all = of_all.filter(|_| Some(threads) >= host::logical_cpus());
    [
        of_all.or_else(|| read_bandwidth_of(&cpu).ok()),
        peak(limits::int8_multiply_adds, unmeasured.int8),
        peak(limits::float_multiply_adds, unmeasured.float32),
    ]
}

fn read_bandwidth_of(cpu: &Cpu) -> Result<f64, Error> {
    let buffer = uncached_buffer()?;
    let rate = |walk| {
        let start = Instant::now();
        limits::read(cpu, walk, &buffer);
        buffer.len() as f64 / start.elapsed().as_secs_f64()
    };
    let median_rate = |walk| median([walk; QUICK_TRIALS].map(rate)).unwrap_or(0.0);
    Ok(Walk::ALL.map(median_rate).into_iter().fold(0.0, f64::max))
}

/// Large enough to be read again and again, and never be served by the caches.
pub(crate) fn uncached_buffer() -> Result<MmapMut, Error> {
    let bytes = (CACHES_PER_BUFFER * host::cache_bytes()).next_multiple_of(limits::PAGE);
    require_free(bytes)?;
    touched_buffer(bytes).ok_or(Error::TooLittleMemory(bytes))
}

fn require_free(bytes: usize) -> Result<(), Error> {
    match Memory::now().free(1) {
        Some(free) if free < bytes as u64 => Err(Error::TooLittleMemory(bytes)),
        _ => Ok(()),
    }
}

/// `None` if there is no room for it. Untouched pages all map to one page of zeros, which would be
/// read from the cache. All cores touch them, so that on several sockets they spread as a case's do.
fn touched_buffer(bytes: usize) -> Option<MmapMut> {
    // Under a tight limit even a thread's stack may fail, on which the global pool would panic.
    let pool = rayon::ThreadPoolBuilder::new().build().ok()?;
    let mut buffer = MmapMut::map_anon(bytes).ok()?;
    // A case's tensors have large pages too, where there are any.
    #[cfg(target_os = "linux")]
    let _ = buffer.advise(memmap2::Advice::HugePage);
    pool.install(|| {
        buffer
            .par_chunks_mut(4 << 20)
            .for_each(|piece| piece.fill(1))
    });
    Some(buffer)
}
