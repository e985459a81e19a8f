//! Readings of the host's memory bandwidth and int8 peak.

use std::time::Instant;

use memmap2::MmapMut;
use tokenroof_kernels::Cpu;
use tokenroof_kernels::limits::{self, CopyLoop};

use super::Failure;
use crate::host;
use crate::record::Bound;
use crate::tensor::allocate;

/// A buffer is this many times the caches' size, so that next to none of it stays in them.
const CACHES_PER_BUFFER: usize = 8;
const MOST_BUFFER_BYTES: usize = 2 << 30;
const TRIALS: usize = 5;

/// The size of each buffer that bandwidth is measured on.
pub(super) fn buffer_bytes() -> usize {
    let affordable = host::free_bytes().map_or(usize::MAX, |free| (free / 6) as usize);
    (CACHES_PER_BUFFER * host::cache_bytes())
        .min(MOST_BUFFER_BYTES)
        .min(affordable)
        / 4096
        * 4096
}

pub struct HostLimits {
    /// Three, so that the read loop never finds what the copy loop has just used.
    read_from: MmapMut,
    copy_from: MmapMut,
    copy_to: MmapMut,
    copy_loop: CopyLoop,
    prefetch_reads: bool,
}

impl HostLimits {
    /// Tries each way to copy and to read, and keeps the fastest.
    pub fn new(cpu: &Cpu) -> Result<Self, Failure> {
        let bytes = buffer_bytes();
        let buffer = || {
            let mut buffer = allocate(bytes).map_err(|error| {
                Failure(format!(
                    "could not allocate {} to measure memory bandwidth ({error}); free some memory",
                    bytesize::ByteSize(3 * bytes as u64)
                ))
            })?;
            // Untouched pages all map to one page of zeros, which would be read from the cache.
            touch(&mut buffer);
            Ok::<_, Failure>(buffer)
        };
        let mut limits = Self {
            read_from: buffer()?,
            copy_from: buffer()?,
            copy_to: buffer()?,
            copy_loop: CopyLoop::Library,
            prefetch_reads: false,
        };
        limits.keep_fastest(cpu, Bound::Copy, &CopyLoop::ALL, |limits, how| {
            limits.copy_loop = how
        });
        limits.keep_fastest(cpu, Bound::Read, &[false, true], |limits, prefetch| {
            limits.prefetch_reads = prefetch
        });
        Ok(limits)
    }

    fn keep_fastest<T: Copy>(
        &mut self,
        cpu: &Cpu,
        limit: Bound,
        ways: &[T],
        choose: fn(&mut Self, T),
    ) {
        let mut fastest = (0.0, ways[0]);
        for &way in ways.iter().cycle().take(TRIALS * ways.len()) {
            choose(self, way);
            let rate = self.probe(cpu, limit);
            if rate > fastest.0 {
                fastest = (rate, way);
            }
        }
        choose(self, fastest.1);
    }

    /// Bytes or operations a second.
    pub fn probe(&mut self, cpu: &Cpu, limit: Bound) -> f64 {
        let start = Instant::now();
        let amount = match limit {
            Bound::Copy => {
                limits::copy(cpu, self.copy_loop, &self.copy_from, &mut self.copy_to);
                2.0 * self.copy_from.len() as f64
            }
            Bound::Read => {
                limits::read(cpu, self.prefetch_reads, &self.read_from);
                self.read_from.len() as f64
            }
            Bound::Compute => limits::int8_multiply_adds(cpu),
        };
        amount / start.elapsed().as_secs_f64()
    }
}

/// From all cores, so that on several sockets the pages spread as a case's do.
fn touch(buffer: &mut [u8]) {
    use rayon::prelude::*;
    buffer
        .par_chunks_mut(4 << 20)
        .for_each(|piece| piece.fill(1));
}
