//! The loops that measure the GPU's limits. They share no code with the operators' loops.

use tokenroof_results::record::Bound;

use super::{Hardware, SLICE, SWIZZLE_BYTES};
use crate::backend::cuda::program::{Launch, Program};

/// Two large buffers of equal size, and a word that keeps loops from being optimised away.
pub(crate) const FIRST: &str = "first";
pub(crate) const SECOND: &str = "second";
pub(crate) const SINK: &str = "sink";

const THREADS: usize = 256;
const ACCESS_BYTES: usize = 16;
const DEPTHS: [usize; 4] = [1, 2, 4, 8];
/// The buffers' size must be a multiple of this.
pub(crate) const LARGEST_BLOCK_BYTES: usize = THREADS * ACCESS_BYTES * DEPTHS[3];

pub(crate) struct Loop {
    /// Keeps the GPU busy, and leaves nothing in the cache that `timed` starts with.
    pub(crate) lead_in: Launch,
    pub(crate) timed: Launch,
    /// The bytes or operations of `timed`.
    pub(crate) amount: f64,
}

/// Several ways to reach a limit, of which the fastest counts.
pub(crate) fn loops(limit: Bound, hardware: &Hardware, buffer_bytes: usize) -> Vec<Loop> {
    let over_buffer = |depth, kernel, buffers: &[&'static str]| {
        let blocks = buffer_bytes / (THREADS * ACCESS_BYTES * depth);
        let program = Program::new("memory_limits.cu", THREADS).sizes([("DEPTH", depth)]);
        program.launch(kernel, blocks, buffers)
    };
    let copy = |depth| {
        let launch = over_buffer(depth, "copy_loop", &[FIRST, SECOND]);
        repeated(launch, 2 * buffer_bytes)
    };
    let read = |depth| Loop {
        lead_in: over_buffer(depth, "read_loop", &[SECOND, SINK]),
        timed: over_buffer(depth, "read_loop", &[FIRST, SINK]),
        amount: buffer_bytes as f64,
    };
    match limit {
        Bound::Copy => DEPTHS.map(copy).into(),
        Bound::Read => DEPTHS.map(read).into(),
        Bound::Compute if hardware.has_wgmma => vec![warp_loop(hardware), warpgroup_loop(hardware)],
        Bound::Compute => vec![warp_loop(hardware)],
        Bound::Arithmetic => Vec::new(),
    }
}

fn repeated(launch: Launch, amount: usize) -> Loop {
    Loop {
        lead_in: launch.clone(),
        timed: launch,
        amount: amount as f64,
    }
}

/// The rounds that take half a millisecond at 4096 multiply-adds a clock, as on Hopper.
fn rounds(hardware: &Hardware, multiply_adds_per_round: usize) -> usize {
    (hardware.clock_khz / 2 * 4096).div_ceil(multiply_adds_per_round)
}

fn warp_loop(hardware: &Hardware) -> Loop {
    const BLOCKS_EACH: usize = 4;
    const CHAINS: usize = 6;
    const PER_ROUND: usize = BLOCKS_EACH * (THREADS / 32) * CHAINS * (16 * 8 * 32);
    let rounds = rounds(hardware, PER_ROUND);
    let launch = Program::new("matrix_limits.cu", THREADS)
        .sizes([("CHAINS", CHAINS), ("ROUNDS", rounds)])
        .launch("warp_loop", BLOCKS_EACH * hardware.multiprocessors, &[SINK]);
    repeated(launch, 2 * PER_ROUND * rounds * hardware.multiprocessors)
}

fn warpgroup_loop(hardware: &Hardware) -> Loop {
    const PER_ROUND: usize = (THREADS / 128) * (64 * 256 * SLICE);
    let rounds = rounds(hardware, PER_ROUND);
    let program = Program::new("matrix_limits.cu", THREADS).sizes([("ROUNDS", rounds)]);
    let launch = Launch {
        shared_bytes: 256 * SLICE + SWIZZLE_BYTES,
        ..program.launch("warpgroup_loop", hardware.multiprocessors, &[SINK])
    };
    repeated(launch, 2 * PER_ROUND * rounds * hardware.multiprocessors)
}
