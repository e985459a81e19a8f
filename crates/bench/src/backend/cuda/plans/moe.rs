//! The MoE operators that quantise. Which rows are whose is read on the device, never compiled in.

use tokenroof_ops::case::Case;
use tokenroof_ops::operators::moe::{COUNT, START};

use super::grids::Teams;
use super::{Hardware, LaunchPlan};
use crate::backend::cuda::program::Program;

/// The size of routes.cuh's `Route`.
const ROUTE_BYTES: usize = 16;
const ROUTER_THREADS: usize = 1024;

pub(super) fn swiglu(case: &Case, _: &Hardware) -> LaunchPlan {
    let (args, share) = (case.args(), case.share());
    let (dtype, width) = (args.dtype("dtype"), args.count("hidden_size"));
    let buffers = [
        "scatter_tokens",
        "smooth_scale",
        COUNT,
        START,
        "quant_tokens",
        "per_token_scale",
    ];
    // A step reads a gate and an up vector, so half as many are as deep.
    LaunchPlan::new([1, 2, 4].map(|depth| {
        let teams = Teams::new(dtype, share.rows(), width, depth);
        let program = teams
            .program("moe_swiglu.cu")
            .sizes([("EXPERTS", share.experts())]);
        teams.variant(program, "moe_swiglu", &buffers)
    }))
}

pub(super) fn scatter(case: &Case, hardware: &Hardware) -> LaunchPlan {
    let (args, share) = (case.args(), case.share());
    let (dtype, width) = (args.dtype("dtype"), args.count("hidden_size"));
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
    let variants = Teams::choices(dtype, share.rows(), width).map(|teams| {
        let program = teams.program("moe_scatter.cu").sizes(shared).sizes([
            ("EXPERTS", share.experts()),
            ("FIRST_SHARED_TOKEN", share.shared_tokens.start),
        ]);
        teams.variant(program, "moe_scatter", &buffers)
    });
    LaunchPlan::new(variants)
        .after(&route, hardware)
        .with_scratch("routes", share.rows() * ROUTE_BYTES)
}
