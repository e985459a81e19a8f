//! The MoE operators that quantise. Which rows are whose is read on the device, never compiled in.

use tokenroof_ops::operators::moe::Share;
use tokenroof_ops::params::{Args, ParamError};

use super::grids::Teams;
use super::{Hardware, Plan};
use crate::backend::cuda::program::Program;

pub(super) const COUNT: &str = "experts_token_count";
pub(super) const START: &str = "experts_token_start";
/// The size of routes.cuh's `Route`.
const ROUTE_BYTES: usize = 16;
const ROUTER_THREADS: usize = 1024;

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

pub(super) fn scatter(args: Args, hardware: &Hardware) -> Result<Plan, ParamError> {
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
        .after(&route, hardware)
        .with_scratch("routes", share.rows() * ROUTE_BYTES))
}
