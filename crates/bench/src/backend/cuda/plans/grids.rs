//! The two ways in which memory-bound kernels share out work: items.cuh's and rows.cuh's.

use tokenroof_ops::dtype::Dtype;

use super::Variant;
use crate::backend::cuda::program::Program;

const WIDEST_ACCESS: usize = 16;
const THREADS: usize = 256;
const MOST_THREADS: usize = 1024;

/// The elements in one access: as many as 128 bits hold, or fewer if `sizes` are not multiples.
pub(super) fn lanes(dtype: Dtype, sizes: &[usize]) -> usize {
    let all = sizes
        .iter()
        .fold(WIDEST_ACCESS / dtype.size(), |all, size| all | size);
    1 << all.trailing_zeros()
}

/// Independent pieces of work, `depth` to a thread.
#[derive(Clone, Copy)]
pub(super) struct Items {
    pub(super) count: usize,
    pub(super) depth: usize,
}

impl Items {
    pub(super) fn choices(count: usize) -> [Self; 3] {
        let useful = count.div_ceil(THREADS);
        [1, 2, 4].map(|depth| Self {
            count,
            depth: useful.min(depth),
        })
    }

    pub(super) fn program(self, file: &'static str) -> Program {
        Program::new(file, THREADS).sizes([("ITEMS", self.count), ("DEPTH", self.depth)])
    }

    pub(super) fn blocks(self) -> usize {
        self.count.div_ceil(THREADS * self.depth)
    }

    pub(super) fn variant(
        self,
        program: Program,
        kernel: &'static str,
        buffers: &[&'static str],
    ) -> Variant {
        Variant {
            name: format!("depth {}", self.depth),
            launches: vec![program.launch(kernel, self.blocks(), buffers)],
        }
    }
}

/// Rows, each taken by a team of threads within one block.
#[derive(Clone, Copy)]
pub(super) struct Teams {
    dtype: Dtype,
    rows: usize,
    width: usize,
    team: usize,
    threads: usize,
}

impl Teams {
    /// Eight accesses side by side fill a cache line.
    const SMALLEST_TEAM: usize = 8;
    /// Past either of these, keeping a row in registers would spill them.
    const MOST_KEPT_STEPS: usize = 16;
    const MOST_KEPT_BYTES: usize = 64 << 10;

    /// Each thread takes about `depth` accesses.
    pub(super) fn new(dtype: Dtype, rows: usize, width: usize, depth: usize) -> Self {
        let vectors = width / lanes(dtype, &[width]);
        let wanted = vectors
            .div_ceil(depth)
            .max(vectors.min(Self::SMALLEST_TEAM));
        let team = wanted.next_power_of_two().min(MOST_THREADS);
        Self {
            dtype,
            rows,
            width,
            team,
            threads: team.max(THREADS),
        }
    }

    pub(super) fn choices(dtype: Dtype, rows: usize, width: usize) -> [Self; 3] {
        [2, 4, 8].map(|depth| Self::new(dtype, rows, width, depth))
    }

    /// One team to a block, of at least `fewest` threads.
    pub(super) fn whole_blocks(self, fewest: usize) -> Self {
        let team = self.team.max(fewest);
        Self {
            team,
            threads: team,
            ..self
        }
    }

    pub(super) fn program(self, file: &'static str) -> Program {
        let lanes = lanes(self.dtype, &[self.width]);
        let steps = (self.width / lanes).div_ceil(self.team);
        // Even a lone 16-bit element takes a register, and its address another.
        let step_bytes = (lanes * self.dtype.size()).max(8);
        let kept = steps <= Self::MOST_KEPT_STEPS
            && steps * step_bytes * self.threads <= Self::MOST_KEPT_BYTES;
        Program::new(file, self.threads)
            .float(self.dtype)
            .define("KEPT", kept)
            .sizes([
                ("ROWS", self.rows),
                ("WIDTH", self.width),
                ("LANES", lanes),
                ("TEAM", self.team),
            ])
    }

    pub(super) fn variant(
        self,
        program: Program,
        kernel: &'static str,
        buffers: &[&'static str],
    ) -> Variant {
        let blocks = self.rows.div_ceil(self.threads / self.team);
        Variant {
            name: format!("teams of {}", self.team),
            launches: vec![program.launch(kernel, blocks, buffers)],
        }
    }
}
