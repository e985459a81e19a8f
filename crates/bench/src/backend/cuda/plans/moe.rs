//! The MoE operators. Which rows are whose is read on the device, never compiled in.

use super::grids::{THREADS, Teams, lanes};
use super::{Hardware, Plan, SLICE, SWIZZLE_BYTES, Variant};
use crate::backend::cuda::program::{Launch, Program};
use crate::ops::moe::Share;
use crate::params::{Args, ParamError};

const COUNT: &str = "experts_token_count";
const START: &str = "experts_token_start";
/// The size of routes.cuh's `Route`.
const ROUTE_BYTES: usize = 16;
const ROUTER_THREADS: usize = 1024;

/// As in tile.cuh.
const TILE_ROWS: usize = 128;
const CHUNK: usize = 16;
const WIDEST_TILE: usize = 256;
/// With fewer, a slice's fetch would not have a whole product's time to arrive.
const FEWEST_STAGES: usize = 3;

pub(super) fn swiglu(args: Args) -> Result<Plan, ParamError> {
    let share = Share::new(args)?;
    let buffers = [
        "scatter_tokens",
        "smooth_scale",
        COUNT,
        START,
        "quant_tokens",
        "per_token_scale",
    ];
    // A step reads a gate and an up vector, so half as many are as deep.
    Ok(Plan::new([1, 2, 4].map(|depth| {
        let teams = Teams::new(
            args.dtype("dtype"),
            share.rows(),
            args.count("hidden_size"),
            depth,
        );
        let program = teams
            .program("moe_swiglu.cu")
            .sizes([("EXPERTS", share.experts())]);
        teams.variant(program, "moe_swiglu", &buffers)
    })))
}

pub(super) fn scatter(args: Args) -> Result<Plan, ParamError> {
    let share = Share::new(args)?;
    let shared = [
        ("SHARED_EXPERTS", share.shared_experts),
        ("SHARED_TOKENS", share.shared_tokens.len()),
    ];
    let route = Program::new("moe_route.cu", ROUTER_THREADS)
        .sizes(shared)
        .sizes([
            ("CHOICES", share.tokens * share.topk),
            ("TOPK", share.topk),
            ("FIRST_ROUTED", share.routed.start),
            ("ROWS", share.rows()),
        ])
        .launch(
            "moe_route",
            share.experts(),
            &["selected_experts", "routes", COUNT, START],
        );
    let buffers = [
        "hidden_states",
        "moe_weights",
        "smooth_scale",
        "routes",
        COUNT,
        START,
        "scatter_tokens",
        "scatter_per_token_scale",
        "scatter_tokens_offset",
    ];
    let choices = Teams::choices(args.dtype("dtype"), share.rows(), args.count("hidden_size"));
    let variants = choices.map(|teams| {
        let program = teams.program("moe_scatter.cu").sizes(shared).sizes([
            ("EXPERTS", share.experts()),
            ("FIRST_SHARED_TOKEN", share.shared_tokens.start),
        ]);
        teams.variant(program, "moe_scatter", &buffers)
    });
    Ok(Plan::new(variants)
        .after(&route)
        .with_scratch("routes", share.rows() * ROUTE_BYTES))
}

pub(super) fn group_gemm(args: Args, hardware: &Hardware) -> Result<Plan, ParamError> {
    let (share, dtype) = (Share::new(args)?, args.dtype("dst_dtype"));
    let (depth, width) = (args.count("hidden_size"), args.count("new_hidden_size"));
    let (slices, padded_width) = (depth.div_ceil(SLICE), width.next_multiple_of(WIDEST_TILE));
    let layout = [
        ("DEPTH", depth),
        ("WIDTH", width),
        ("SLICES", slices),
        ("PADDED_WIDTH", padded_width),
    ];
    let packed_bytes = share.experts() * slices * padded_width * SLICE;
    // However the rows are shared out, each expert that has any adds at most one partial tile.
    let busy = share.experts().min(share.rows());
    let tiles_down = busy + (share.rows() - busy) / TILE_ROWS;

    let variant = |instruction: &str, product: &str, columns: usize, stages: usize| {
        let program = Program::new("moe_gemm.cu", THREADS)
            .float(dtype)
            .define("PRODUCT", product)
            .sizes(layout)
            .sizes([
                ("EXPERTS", share.experts()),
                ("TILE_COLUMNS", columns),
                ("STAGES", stages),
                ("LANES", lanes(dtype, &[width])),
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
        let launch = Launch {
            shared_bytes: stages * (TILE_ROWS + columns) * SLICE + SWIZZLE_BYTES,
            ..program.launch("moe_gemm", tiles_down * width.div_ceil(columns), &buffers)
        };
        (launch.shared_bytes <= hardware.shared_bytes).then(|| Variant {
            name: format!("{instruction} {TILE_ROWS}x{columns}"),
            launches: vec![launch],
        })
    };
    let variants = [
        variant("wgmma", "WarpgroupProduct", WIDEST_TILE, FEWEST_STAGES + 1)
            .filter(|_| hardware.has_wgmma),
        variant("mma", "WarpProduct", WIDEST_TILE, FEWEST_STAGES),
        variant("mma", "WarpProduct", WIDEST_TILE / 2, FEWEST_STAGES),
    ];
    let mut plan = Plan::new(variants.into_iter().flatten()).with_scratch("packed", packed_bytes);
    let pack = Program::new("pack_weights.cu", THREADS).sizes(layout);
    plan.setup.push(pack.launch(
        "pack_weights",
        packed_bytes / CHUNK / THREADS,
        &["experts_weight", "packed"],
    ));
    Ok(plan)
}
