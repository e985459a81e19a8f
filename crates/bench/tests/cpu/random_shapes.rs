//! Every instruction set of this processor, on seeded random shapes, against the references.

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed, TestRunner};
use tokenroof_bench::backend::cpu::run_once;
use tokenroof_ops::dtype::Dtype;

use crate::{cases, cpus, sprinkle};

pub(crate) const DTYPES: &str = "float32,float16,bfloat16";

pub(crate) fn assert_right(line: &str, gap: Option<usize>) {
    let cpus = cpus();
    for case in cases(line) {
        let mut data = case.generate().unwrap();
        if let Some(gap) = gap {
            sprinkle(&mut data, gap);
        }
        for cpu in &cpus {
            let results = run_once(cpu, &case, &data).unwrap();
            let failure = case.verify(&data, &results, Dtype::Float32).failure();
            assert_eq!(
                failure,
                None,
                "{} {:?} on {}",
                case.operator.name,
                case.arguments,
                cpu.isa()
            );
        }
    }
}

pub(crate) fn for_all(lines: impl Strategy<Value = String>) {
    for_all_with(lines, proptest::option::of(1_usize..400));
}

pub(crate) fn for_all_with(
    lines: impl Strategy<Value = String>,
    gaps: impl Strategy<Value = Option<usize>>,
) {
    let config = Config {
        cases: 48,
        rng_seed: RngSeed::Fixed(14),
        failure_persistence: None,
        ..Config::default()
    };
    let outcome = TestRunner::new(config).run(&(lines, gaps), |(line, gap)| {
        assert_right(&line, gap);
        Ok(())
    });
    outcome.unwrap();
}

pub(crate) fn width() -> impl Strategy<Value = usize> {
    prop_oneof![
        1_usize..40,
        1_usize..300,
        (1_usize..6).prop_map(|blocks| 32 * blocks)
    ]
}

fn batch() -> impl Strategy<Value = String> {
    (1..4, 1..24, 0..9, 1..4, 1..4).prop_map(|(sequences, new, cached, q_heads, kv_heads)| {
        format!("mode=decode batch_size={sequences} q_seq_len={new} cache_len={cached} q_head_num={q_heads} kv_head_num={kv_heads}")
    })
}

/// Few tokens among many experts leave some experts empty.
pub(crate) fn routing() -> impl Strategy<Value = String> {
    (1..4, 1..12, 0..30, 1..5, 0..3, 1..4, 0..4).prop_map(|(ranks, experts, tokens, topk, shared, sp_size, rank): (i32, i32, i32, i32, i32, i32, i32)| {
        let (experts, tokens, rank) = (experts * ranks, tokens + ranks, rank % ranks);
        let topk = topk.min(experts);
        format!("ep_size={ranks} rank={rank} num_experts={experts} num_tokens={tokens} topk={topk} num_shared_experts={shared} sp_size={sp_size} routing=block,spread")
    })
}

#[test]
fn functions_of_elements_and_of_rows() {
    for operator in [
        "cos",
        "sin",
        "exp",
        "softmax",
        "log",
        "sqrt",
        "silu",
        "gelu",
        "cast",
        "add",
        "sub",
        "mul",
        "div",
        "reduce_sum",
        "reduce_max",
        "reduce_min",
        "rms_norm",
        "rms_norm add_residual=true",
        "layer_norm",
    ] {
        for_all((1..6, width()).prop_map(|(rows, width)| {
            format!("{operator} dtype={DTYPES} batch_size={rows} dim_size={width}")
        }));
    }
}

#[test]
fn indexed_rows() {
    for operator in ["gather", "scatter", "index_add"] {
        for_all((1..30, prop_oneof![1..30, 1..2000], width()).prop_map(|(src, dst, width)| {
            format!("{operator} dtype={DTYPES} src_batch_size={src} dst_batch_size={dst} dim_size={width}")
        }));
    }
}

#[test]
fn topk() {
    for_all(
        (
            1..4,
            prop_oneof![width(), 1_usize..6000],
            prop_oneof![1_usize..20, 1_usize..400],
        )
            .prop_map(|(rows, width, k)| {
                format!(
                    "topk dtype={DTYPES} batch_size={rows} dim_size={width} k={}",
                    k.min(width)
                )
            }),
    );
}

#[test]
fn head_rms_norm() {
    for_all((1..9, 0..3, 1..4, 0..3, width()).prop_map(|(tokens, before, chosen, after, dim)| {
        let total = before + chosen + after;
        format!("head_rms_norm dtype={DTYPES} num_tokens={tokens} total_head_num={total} norm_head_start={before} norm_head_num={chosen} head_dim={dim}")
    }));
}

#[test]
fn rotary_embedding() {
    for_all((batch(), 0_usize..9, 1_usize..70, 0_usize..9).prop_map(|(batch, before, half, after)| {
        format!("rotary_embedding dtype={DTYPES} {batch} rope_offset={before} rope_dim={} head_dim={}", 2 * half, before + 2 * half + after)
    }));
}

#[test]
fn store_kv_cache() {
    let dtypes = proptest::sample::select(&["float32", "float16", "bfloat16"][..]);
    for_all((batch(), width(), dtypes).prop_map(|(batch, dim, dtype)| {
        format!("store_kv_cache dtype={dtype} dst_dtype=int8,{dtype} {batch} head_dim={dim}")
    }));
}

#[test]
fn a_paged_cache() {
    for lengths in [
        "q_seq_len=3,8,24 cache_len=0,16",
        "q_seq_len=1,3 cache_len=5,21",
    ] {
        assert_right(
            &format!(
                "store_kv_cache mode=decode batch_size=1,3 kv_head_num=2 block_size=8 {lengths}"
            ),
            None,
        );
    }
}

#[test]
fn moe_quantisers() {
    for operator in ["moe_scatter_dynamic_quant", "moe_swiglu_dynamic_quant"] {
        for_all((routing(), width()).prop_map(|(routing, width)| {
            format!("{operator} dtype={DTYPES} {routing} hidden_size={width}")
        }));
    }
}

#[test]
fn moe_product() {
    for_all((routing(), width(), width()).prop_map(|(routing, depth, width)| {
        format!("moe_quant_group_gemm dst_dtype={DTYPES} {routing} hidden_size={depth} new_hidden_size={width}")
    }));
}

/// Threads and streaming stores begin at about a megabyte.
#[test]
fn shapes_that_threads_share() {
    for line in [
        "cos batch_size=611 dim_size=1001",
        "exp batch_size=611 dim_size=1001",
        "gather src_batch_size=400,700 dst_batch_size=600 dim_size=1000,1001",
        "scatter src_batch_size=700 dst_batch_size=600,900 dim_size=1000,1001",
        "index_add src_batch_size=700 dst_batch_size=300,900 dim_size=1000",
        "softmax batch_size=131 dim_size=4096,5000,5001",
        "topk batch_size=131 dim_size=9001",
        "rotary_embedding q_seq_len=601 rope_dim=48,128",
        "head_rms_norm num_tokens=601 norm_head_start=1 norm_head_num=7 head_dim=72,128",
        "store_kv_cache mode=decode batch_size=3 q_seq_len=701 cache_len=5 kv_head_num=2 head_dim=80,128",
        "moe_scatter_dynamic_quant num_tokens=1203 hidden_size=1000,1024",
        "moe_swiglu_dynamic_quant num_tokens=1203 hidden_size=1000,1024",
    ] {
        assert_right(&format!("{line} dtype=float32,bfloat16"), Some(10_007));
    }
    assert_right(
        "moe_quant_group_gemm num_tokens=601 num_experts=16 hidden_size=200 new_hidden_size=601",
        None,
    );
}
