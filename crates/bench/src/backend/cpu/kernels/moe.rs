//! The MoE operators that route and quantise.

use tokenroof_kernels::{Dispatch, ExpertRows, Float, QuantizedRows, Routing};
use tokenroof_ops::case::Case;
use tokenroof_ops::operators::moe::{COUNT, START};

use crate::backend::cpu::operands::Kernel;

pub(super) fn softmax_topk(case: &Case) -> Kernel {
    let [experts, k] = case.args().counts(["num_experts", "topk"]);
    Box::new(move |cpu, io| {
        let (selected, weights) = (io.output("selected_experts"), io.output("moe_weights"));
        cpu.softmax_topk(io.input("gating_output"), selected, weights, experts, k)
    })
}

pub(super) fn scatter<T: Float>(case: &Case) -> Kernel {
    let (share, width) = (case.share(), case.args().count("hidden_size"));
    Box::new(move |cpu, io| {
        let local = share.routed.start as i32..share.routed.end as i32;
        let (selected, weights) = (io.input("selected_experts"), io.input("moe_weights"));
        let routing = Routing::new(selected, weights, share.topk, local)
            .with_shared(share.shared_experts, share.shared_tokens.clone());
        let scales = io.output("scatter_per_token_scale");
        let mut dst = QuantizedRows::new(io.output("scatter_tokens"), scales);
        let sources = io.output("scatter_tokens_offset");
        let mut dispatch = Dispatch::new(sources, io.output(COUNT), io.output(START));
        let (hidden, smooth) = (io.input("hidden_states"), io.input("smooth_scale"));
        cpu.moe_scatter_dynamic_quant::<T>(hidden, smooth, &routing, &mut dst, &mut dispatch, width)
            .map(drop)
    })
}

pub(super) fn swiglu<T: Float>(case: &Case) -> Kernel {
    let width = case.args().count("hidden_size");
    Box::new(move |cpu, io| {
        let (src, smooth) = (io.input("scatter_tokens"), io.input("smooth_scale"));
        let groups = ExpertRows::new(io.input(COUNT), io.input(START));
        let mut dst = QuantizedRows::new(io.output("quant_tokens"), io.output("per_token_scale"));
        cpu.moe_swiglu_dynamic_quant::<T>(src, smooth, &groups, &mut dst, width)
    })
}

pub(super) fn gather<T: Float>(case: &Case) -> Kernel {
    let width = case.args().count("hidden_size");
    Box::new(move |cpu, io| {
        let (src, dst) = (io.input("scatter_tokens"), io.output("convergent_tokens"));
        let weights = io.input("scatter_token_weight");
        cpu.moe_gather::<T>(src, io.input("scatter_token_id"), weights, dst, width)
    })
}
