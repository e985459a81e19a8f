//! What a token reads of tables, experts and layers that it passes more than once.

use tokenroof_llama::usage::tensor_uses;
use tokenroof_model::{Block, Model};

use crate::{gguf, safetensors, values_a_token};

/// The active parameters and the bytes a token of all tensors but the table of tokens.
fn reads(model: &Model) -> Vec<(u64, u64)> {
    let uses = tensor_uses(model).into_iter().skip(1);
    uses.map(|it| (it.active_parameters, it.bytes_per_token))
        .collect()
}

#[test]
fn a_token_takes_a_few_rows_of_a_table() {
    let ngrams = "ple.ngram_size=3 ple.heads_per_ngram=2";
    for (settings, tensor, rows) in [
        ("", "per_layer_token_embd.weight", 1),
        (ngrams, "per_layer_token_embd.weight", 4),
        (
            &format!("{ngrams} ple.layers=1,3"),
            "per_layer_token_embd.weight",
            8,
        ),
        (ngrams, "blk.0.engram_embd.weight", 4),
        ("", "blk.0.ffn_gate_tid2eid.weight", 1),
    ] {
        let model = gguf("new", settings, &format!("{tensor} 16x1000"));
        assert_eq!(
            reads(&model),
            [(16 * rows, 64 * rows)],
            "{settings} {tensor}"
        );
    }
    let config = r#""engram_max_ngram_size": 4, "engram_n_heads": 8"#;
    let model = safetensors(config, "layers.1.engram.embed.weight 1000x16");
    assert_eq!(reads(&model), [(16 * 24, 32 * 24)]);
}

#[test]
fn a_layer_that_is_passed_again_is_read_and_cached_again() {
    let hrm = "block_count=6 hrm.layers_per_stack=1 hrm.h_cycles=2 hrm.l_cycles=2";
    for (name, settings, passes) in [
        ("nanbeige", "block_count=2 num_loops=3", [3, 3]),
        (
            "new",
            "block_count=2 loop.count=3 loop.start=1 loop.end=2",
            [1, 3],
        ),
        ("metis16", "block_count=4 metis.pass_count=2", [2, 2]),
        ("hrm_text", hrm, [4, 2]),
    ] {
        let settings = format!("{settings} embedding_length=8 attention.head_count=1");
        let model = gguf(name, &settings, "blk.{0,1}.attn_k.weight 8x8");
        assert_eq!(
            reads(&model),
            passes.map(|count| (64, 256 * count)),
            "{name}"
        );
        assert_eq!(
            values_a_token(&model),
            passes.map(|count| 16 * count),
            "{name}"
        );
    }
}

#[test]
fn kimis_config_names_the_experts_in_use() {
    let config = r#""text_config": {"num_experts": 8, "num_experts_per_token": 2}"#;
    let model = safetensors(config, "layers.0.block_sparse_moe.experts.0.w1.weight 4x4");
    assert_eq!(reads(&model), [(4, 8)]);
}

#[test]
fn the_names_of_deepseek_v4_and_of_kimi_k3_are_known() {
    let names = "{head.weight,hc_head_fn,output_attn_res_proj.weight} 1;
        layers.0.{attn_norm.weight,hc_ffn_base,ffn.gate.tid2eid,mlp_res_norm.weight} 1;
        layers.0.attn.{attn_sink,wq_a.scale,wq_b.weight,wkv.weight,kv_norm.weight,wo_a.weight} 1;
        layers.0.attn.{compressor.ape,indexer.compressor.wgate.weight} 1;
        layers.0.self_attn.{A_log,dt_bias,b_proj.weight,f_a_proj.weight,g_b_proj.weight} 1;
        layers.0.block_sparse_moe.routed_expert_{down_proj,up_proj,norm}.weight 1";
    for tensor in safetensors("", names).tensors() {
        assert_ne!(tensor.component.block(), Block::Unknown, "{}", tensor.name);
    }
}

#[test]
fn what_llama_cpp_loads_but_never_runs_is_not_read() {
    let both = "blk.0.{ffn_up,ffn_gate_inp}.weight 1";
    for (name, settings, tensors, expected) in [
        (
            "gemma4",
            "block_count=2 attention.shared_kv_layers=1",
            "blk.{0,1}.attn_k.weight 1",
            [4, 0],
        ),
        ("mimo2", "", both, [0, 4]),
        ("arctic", "", both, [4, 4]),
        ("qwen3next", "", "blk.0.{ssm_in,attn_qkv}.weight 1", [0, 4]),
        ("qwen3next", "", "blk.0.{ssm_in,ssm_out}.weight 1", [4, 4]),
    ] {
        let bytes = Vec::from_iter(reads(&gguf(name, settings, tensors)).iter().map(|it| it.1));
        assert_eq!(bytes, expected, "{name} {tensors}");
    }
}

/// The counts are those of a trace.
#[test]
fn metis_reads_its_depth_memory_between_the_layers() {
    let settings = "block_count=4 metis.pass_count=2 attention.head_count_kv=2,0,2,0";
    let tensors = "depth_mem_{query,key,route_state,route_retr,route_diff}.weight 1";
    let reads = reads(&gguf("metis16", settings, tensors));
    assert_eq!(
        Vec::from_iter(reads.iter().map(|it| it.1 / 4)),
        [5, 3, 5, 4, 1]
    );
}
