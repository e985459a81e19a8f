//! The operators beyond the standard 14, on seeded random shapes, against the references.

use proptest::prelude::*;
use tokenroof_bench::backend::cpu::run_once;

use crate::cases;
use crate::random_shapes::{DTYPES, assert_right, for_all, for_all_with, routing, width};

/// For references that rely on the inputs being as they were generated.
fn for_all_untouched(lines: impl Strategy<Value = String>) {
    for_all_with(lines, Just(None));
}

#[test]
fn rows_of_tokens() {
    for operator in ["add_rms_norm", "swiglu", "scale_dynamic_quant"] {
        for_all((1..6, width()).prop_map(|(rows, width)| {
            format!("{operator} dtype={DTYPES} num_tokens={rows} hidden_size={width}")
        }));
    }
}

#[test]
fn products() {
    let shape = || (prop_oneof![1..18, 1..70], width(), 1..70);
    for_all_untouched(shape().prop_map(|(rows, depth, width)| {
        format!("gemm dtype={DTYPES} transpose_b=false,true M={rows} K={depth} N={width}")
    }));
    for_all_untouched(shape().prop_map(|(rows, depth, width)| {
        format!("quant_matmul num_tokens={rows} hidden_size={depth} new_hidden_size={width}")
    }));
}

#[test]
fn attention() {
    let lengths = (
        1..3,
        prop_oneof![1..3, 1..30],
        prop_oneof![0..2, 0..40],
        prop_oneof![0..1, 1..20],
    );
    let heads = (
        1..3,
        1..5,
        1..70,
        proptest::sample::select(&["f32", "f16", "bf16"][..]),
    );
    for_all_untouched((lengths, heads).prop_map(|((sequences, new, cached, block), (heads, group, dim, dtype))| {
        let q_heads = heads * group;
        format!("flash_attention dtype={dtype} cache_dtype=same,int8 mode=decode batch_size={sequences} q_seq_len={new} cache_len={cached} block_size={block} q_head_num={q_heads} kv_head_num={heads} head_dim={dim}")
    }));
}

#[test]
fn routing_and_gathering() {
    for_all_untouched(
        (1..70, width(), 1_usize..10).prop_map(|(rows, experts, k)| {
            format!(
                "moe_softmax_topk num_tokens={rows} num_experts={experts} topk={}",
                k.min(experts)
            )
        }),
    );
    for_all((routing(), width()).prop_map(|(routing, width)| {
        format!("moe_gather dtype={DTYPES} {routing} hidden_size={width}")
    }));
}

#[test]
fn gathering_returns_rows_to_the_tokens_that_scattering_took_them_from() {
    let cpu = tokenroof_kernels::Cpu::new().unwrap();
    let share = "hidden_size=1 num_tokens=3,23,24 num_experts=15 topk=1,2,7 ep_size=3 rank=0,2 sp_size=2 num_shared_experts=0,2 routing=block,spread";
    let [scatters, gathers] =
        ["moe_scatter_dynamic_quant", "moe_gather"].map(|name| cases(&format!("{name} {share}")));
    for (scatter, gather) in scatters.iter().zip(gathers) {
        let scattered = run_once(&cpu, scatter, &scatter.generate().unwrap()).unwrap();
        let mut tokens = scattered["scatter_tokens_offset"]
            .elements::<i32>()
            .to_vec();
        assert_eq!(
            gather.generate().unwrap().inputs["scatter_token_id"].elements::<i32>(),
            tokens
        );
        tokens.sort_unstable();
        tokens.dedup();
        assert_eq!(gather.work().write_bytes, 2.0 * tokens.len() as f64);
    }
}

/// Several tasks, tiles and partial sums, and streaming stores.
#[test]
fn shapes_that_threads_share() {
    for line in [
        "gelu batch_size=611 dim_size=1001",
        "div batch_size=611 dim_size=1001",
        "cast batch_size=611 dim_size=1001",
        "reduce_sum batch_size=131 dim_size=5001",
        "reduce_min batch_size=131 dim_size=5001",
        "layer_norm batch_size=131 dim_size=4096,5001",
        "add_rms_norm num_tokens=131 hidden_size=4096,5001",
        "swiglu num_tokens=131 hidden_size=4100",
        "scale_dynamic_quant num_tokens=601 hidden_size=1000",
        "moe_gather num_tokens=603 hidden_size=1000",
    ] {
        assert_right(&format!("{line} dtype=float32,bfloat16"), Some(10_007));
    }
    for line in [
        "gemm M=3,130 K=600 N=530 transpose_b=false,true",
        "moe_gating_gemm dtype=f32,bf16 num_tokens=530 hidden_size=300 num_experts=20",
        "flash_attention q_seq_len=1,210 cache_len=330 q_head_num=4 kv_head_num=2 head_dim=40 block_size=0,100",
        "moe_softmax_topk num_tokens=5001",
    ] {
        assert_right(line, None);
    }
}
