//! Readings of the GPU's memory bandwidth and int8 peak.

use tokenroof_results::record::Bound;

use super::driver::TimedGraph;
use super::gpu::{Buffers, Gpu};
use super::plans::limits::{self, FIRST, SECOND, SINK};
use crate::backend::Failure;

/// A buffer is this many times the L2 cache's size, so that next to none of it stays there.
const CACHES_PER_BUFFER: usize = 16;
/// With a buffer of fewer, a reading would be partly of the cache.
const FEWEST_CACHES_PER_BUFFER: usize = 4;
const TRIALS: usize = 5;

pub(super) struct Probe {
    pub(super) graph: TimedGraph,
    /// Bytes or operations between the graph's events.
    amount: f64,
}

impl Probe {
    pub(super) fn rate(&self) -> Result<f64, Failure> {
        Ok(self.amount / self.graph.time()?.as_secs_f64())
    }
}

pub(super) struct DeviceLimits {
    buffers: Buffers,
    buffer_bytes: usize,
    probes: Vec<(Bound, Probe)>,
}

impl DeviceLimits {
    pub(super) fn new(gpu: &Gpu) -> Result<Self, Failure> {
        let cache = gpu.device.l2_bytes;
        let buffer_bytes = (gpu.context.free_bytes()? / 8)
            .clamp(FEWEST_CACHES_PER_BUFFER * cache, CACHES_PER_BUFFER * cache)
            .next_multiple_of(limits::LARGEST_BLOCK_BYTES);
        let buffers = Buffers::from([
            (FIRST, gpu.allocate(buffer_bytes, 0x5a)?),
            (SECOND, gpu.allocate(buffer_bytes, 0x5a)?),
            (SINK, gpu.allocate(size_of::<u32>(), 0x5a)?),
        ]);
        Ok(Self {
            buffers,
            buffer_bytes,
            probes: Vec::new(),
        })
    }

    /// The fastest of the loops for a limit, which are tried when it is first asked for.
    pub(super) fn probe(&mut self, gpu: &mut Gpu, limit: Bound) -> Result<&Probe, Failure> {
        if let Some(known) = self.probes.iter().position(|probe| probe.0 == limit) {
            return Ok(&self.probes[known].1);
        }
        let mut candidates = Vec::new();
        for each in limits::loops(limit, &gpu.hardware(), self.buffer_bytes) {
            let calls = gpu.calls(&[each.lead_in, each.timed], &self.buffers)?;
            let graph = TimedGraph::record(&gpu.context, &calls[..1], &calls[1..])?;
            candidates.push(Probe {
                graph,
                amount: each.amount,
            });
        }
        // In turn, so that a clock that is still rising favours none.
        let mut fastest = (0.0, 0);
        for candidate in (0..TRIALS).flat_map(|_| 0..candidates.len()) {
            let rate = candidates[candidate].rate()?;
            if rate > fastest.0 {
                fastest = (rate, candidate);
            }
        }
        self.probes.push((limit, candidates.swap_remove(fastest.1)));
        self.probe(gpu, limit)
    }
}
