//! The grouped int8 product. Which rows are whose is read on the device, never compiled in.

use tokenroof_ops::case::Case;
use tokenroof_ops::dtype::Dtype;
use tokenroof_ops::operators::moe::{COUNT, START, Share};

use super::grids::lanes;
use super::{Hardware, LaunchPlan, SLICE, SWIZZLE_BYTES, Variant};
use crate::backend::cuda::program::{Boxes, Launch, Program};

const THREADS: usize = 256;
/// As in tile.cuh.
const TILE_ROWS: usize = 128;
const CHUNK: usize = 16;
const WIDEST_TILE: usize = 256;

struct Product {
    share: Share,
    dtype: Dtype,
    depth: usize,
    width: usize,
}

pub(super) fn group_gemm(case: &Case, hardware: &Hardware) -> LaunchPlan {
    let args = case.args();
    let product = Product {
        share: case.share(),
        dtype: args.dtype("dst_dtype"),
        depth: args.count("hidden_size"),
        width: args.count("new_hidden_size"),
    };
    // The copy engine wants each row to start at a multiple of 16 bytes.
    let variants = if hardware.has_wgmma && product.depth.is_multiple_of(CHUNK) {
        [2, 1].map(|cluster| product.by_warpgroups(cluster, hardware))
    } else {
        [WIDEST_TILE, WIDEST_TILE / 2].map(|columns| product.by_warps(columns))
    };
    let fits = |variant: &Variant| variant.launches[0].shared_bytes <= hardware.shared_bytes;
    let packed_bytes = product.share.experts() * product.slices() * product.padded_width() * SLICE;
    let mut plan =
        LaunchPlan::new(variants.into_iter().filter(fits)).with_scratch("packed", packed_bytes);
    let packing = product.program("pack_weights.cu", THREADS);
    let (blocks, buffers) = (packed_bytes / CHUNK / THREADS, ["experts_weight", "packed"]);
    plan.setup = vec![packing.launch("pack_weights", blocks, &buffers)];
    plan
}

impl Product {
    fn slices(&self) -> usize {
        self.depth.div_ceil(SLICE)
    }

    fn padded_width(&self) -> usize {
        self.width.next_multiple_of(WIDEST_TILE)
    }

    /// However the rows are shared out, each expert that has any adds at most one partial tile.
    fn most_tiles(&self, rows: usize, columns: usize) -> usize {
        let busy = self.share.experts().min(self.share.rows());
        (busy + (self.share.rows() - busy) / rows) * self.width.div_ceil(columns)
    }

    fn program(&self, file: &'static str, threads: usize) -> Program {
        Program::new(file, threads).sizes([
            ("DEPTH", self.depth),
            ("WIDTH", self.width),
            ("SLICES", self.slices()),
            ("PADDED_WIDTH", self.padded_width()),
        ])
    }

    fn launch(&self, program: Program, blocks: usize, columns: usize, stages: usize) -> Launch {
        let program = program.float(self.dtype).sizes([
            ("EXPERTS", self.share.experts()),
            ("TILE_COLUMNS", columns),
            ("STAGES", stages),
            ("LANES", lanes(self.dtype, &[self.width])),
        ]);
        let buffers = [
            "scatter_tokens",
            "per_token_scale",
            "packed",
            "experts_scale",
            COUNT,
            START,
            "y",
        ];
        Launch {
            shared_bytes: stages * (TILE_ROWS + columns) * SLICE + SWIZZLE_BYTES,
            ..program.launch("moe_gemm", blocks, &buffers)
        }
    }

    fn by_warps(&self, columns: usize) -> Variant {
        /// With fewer, a slice's fetch would not have a whole product's time to arrive.
        const STAGES: usize = 3;
        let program = self.program("moe_gemm.cu", THREADS);
        let blocks = self.most_tiles(TILE_ROWS, columns);
        Variant {
            name: format!("mma {TILE_ROWS}x{columns}"),
            launches: vec![self.launch(program, blocks, columns, STAGES)],
        }
    }

    fn by_warpgroups(&self, cluster: usize, hardware: &Hardware) -> Variant {
        /// All that fit.
        const STAGES: usize = 4;
        const BARRIER_BYTES: usize = STAGES * 2 * size_of::<u64>();
        const FETCHING_THREADS: usize = 32;
        let rows = cluster * TILE_ROWS;
        let clusters =
            (hardware.multiprocessors / cluster).clamp(1, self.most_tiles(rows, WIDEST_TILE));
        let program = self
            .program("moe_gemm_hopper.cu", THREADS + FETCHING_THREADS)
            .sizes([("CLUSTER", cluster), ("CLUSTERS", clusters)]);
        let mut launch = self.launch(program, clusters * cluster, WIDEST_TILE, STAGES);
        launch.shared_bytes += BARRIER_BYTES;
        launch.boxes = Some(Boxes {
            row_bytes: self.depth,
            size: [SLICE as u32, TILE_ROWS as u32],
        });
        Variant {
            name: format!("wgmma {rows}x{WIDEST_TILE}"),
            launches: vec![launch],
        }
    }
}
