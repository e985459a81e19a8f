//! The state of recurrent layers, from GGUF's keys, from a config and from the tensors.

use tokenroof_llama::kv_cache::{CacheDoubt, CacheSettings};
use tokenroof_model::Model;

use crate::{gguf, safetensors, sized, usual, values_a_token};

fn state_values(model: &Model) -> Vec<u64> {
    let layers = sized(model, usual(256)).layers.into_iter();
    layers.map(|layer| layer.state_bytes / 4).collect()
}

const KIMI_LINEAR: u64 = 3 * 3 * 4096 + 32 * 128 * 128;
const QWEN3_NEXT: u64 = 3 * 8192 + 4096 * 128;

#[test]
fn minimax_attends_in_one_layer_of_eight() {
    let settings = "block_count=8 attention.head_count=64 attention.head_count_kv=8 \
                    attention.key_length=128 attention.value_length=128";
    let config = r#""model_type": "minimax_m1", "num_hidden_layers": 8, "num_attention_heads": 64,
        "num_key_value_heads": 8, "head_dim": 128, "attn_type_list": [0, 0, 0, 0, 0, 0, 0, 1]"#;
    for model in [gguf("minimax-01", settings, ""), safetensors(config, "")] {
        assert_eq!(values_a_token(&model), [0, 0, 0, 0, 0, 0, 0, 2048]);
        assert_eq!(state_values(&model)[6..], [64 * 128 * 128, 0]);
    }
}

#[test]
fn kimis_delta_layers_have_a_state_in_both_formats() {
    let settings = "block_count=2 attention.head_count=32 attention.head_count_kv=0,1 kda.head_dim=128 \
        ssm.conv_kernel=4 attention.key_length=576 attention.value_length=512 attention.key_length_mla=192";
    let in_gguf = "blk.0.{attn_k.weight,ssm_a} 1; blk.1.attn_kv_a_mqa.weight 1";
    let config = r#""num_hidden_layers": 2, "hidden_size": 2304, "num_attention_heads": 32, "kv_lora_rank": 512"#;
    let tensors = "layers.0.self_attn.{q,k,v}_proj.weight 4096x2304; layers.0.self_attn.o_proj.weight 2304x4096;
        layers.0.self_attn.{q,k,v}_conv1d.weight 4096x1x4; layers.0.self_attn.o_norm.weight 128;
        layers.1.self_attn.kv_a_proj_with_mqa.weight 576x2304";
    for model in [
        gguf("kimi-linear", settings, in_gguf),
        safetensors(config, tensors),
    ] {
        assert_eq!(values_a_token(&model), [0, 576]);
        assert_eq!(state_values(&model), [KIMI_LINEAR, 0]);
    }
}

#[test]
fn a_checkpoints_tensors_give_the_state() {
    for (config, tensors, expected) in [
        (
            r#""n_layer": 1, "d_model": 768"#,
            "layers.0.mixer.conv1d.weight 1536x1x4; layers.0.mixer.A_log 1536x16; layers.0.mixer.out_proj.weight 768x1536",
            3 * 1536 + 1536 * 16,
        ),
        (
            r#""layers_block_type": ["mamba"], "hidden_size": 2688, "ssm_state_size": 128, "expand": 2"#,
            "layers.0.mixer.conv1d.weight 6144x1x4; layers.0.mixer.norm.weight 4096; layers.0.mixer.out_proj.weight 2688x4096",
            3 * 6144 + 4096 * 128,
        ),
        // MLX turns the kernel, and packs the projection.
        (
            r#""num_hidden_layers": 1, "hidden_size": 2048"#,
            "layers.0.linear_attn.conv1d.weight 8192x4x1; layers.0.linear_attn.norm.weight 128;
             layers.0.linear_attn.out_proj.weight U32 2048x512; layers.0.linear_attn.out_proj.{scales,biases} 2048x64",
            QWEN3_NEXT,
        ),
        (
            r#""num_hidden_layers": 1, "hidden_size": 2048"#,
            "layers.0.conv.conv.weight 2048x1x3; layers.0.conv.in_proj.weight 6144x2048",
            2 * 2048,
        ),
    ] {
        assert_eq!(state_values(&safetensors(config, tensors)), [expected], "{tensors}");
    }
}

#[test]
fn a_config_alone_gives_the_state() {
    for (config, expected) in [
        (
            r#""layer_types": ["linear_attention"], "linear_conv_kernel_dim": 4, "linear_key_head_dim": 128,
               "linear_value_head_dim": 128, "linear_num_key_heads": 16, "linear_num_value_heads": 32"#,
            QWEN3_NEXT,
        ),
        (
            r#""layer_types": ["mamba"], "mamba_d_conv": 4, "mamba_d_state": 128, "mamba_n_groups": 1,
               "mamba_n_heads": 48, "mamba_d_head": 64"#,
            3 * (3072 + 256) + 3072 * 128,
        ),
        (
            r#""model_type": "rwkv7", "num_hidden_layers": 1, "hidden_size": 768, "head_dim": 64"#,
            768 * 66,
        ),
    ] {
        assert_eq!(
            state_values(&safetensors(config, "")),
            [expected],
            "{config}"
        );
    }
}

#[test]
fn a_layer_of_experts_alone_keeps_nothing() {
    let config = r#""layers_block_type": ["moe", "attention"], "hidden_size": 64"#;
    let tensors = "layers.0.mixer.{gate,fc1_latent_proj,experts.0.up_proj}.weight 8x64; layers.1.mixer.{k,v}_proj.weight 32x64";
    let model = safetensors(config, tensors);
    assert_eq!(
        (values_a_token(&model), state_values(&model)),
        (vec![0, 64], vec![0, 0])
    );
}

#[test]
fn a_state_beside_attention_is_kept_for_each_slot_and_read_by_each_token() {
    let settings = "block_count=1 embedding_length=64 attention.head_count=2 ssm.conv_kernel=4 \
                    ssm.inner_size=128 ssm.state_size=16";
    let cache = sized(
        &gguf("falcon-h1", settings, ""),
        CacheSettings {
            slots: 4,
            ..usual(1024)
        },
    );
    let (state, cell) = (4 * (3 * 128 + 128 * 16), 2 * 64 * 2);
    assert_eq!(cache.recurrent_bytes, Some(4 * state));
    assert_eq!(
        cache.layers[0].size_bytes + cache.layers[0].state_bytes,
        1024 * cell + 4 * state
    );
    assert_eq!(cache.bytes_per_token, 256 * cell + state);
    assert_eq!(cache.state_bytes_per_token(), state);
}

#[test]
fn a_state_that_nothing_sizes_is_unknown() {
    let model = safetensors(r#""num_hidden_layers": 1"#, "layers.0.mamba.A_log 8");
    let cache = sized(&model, usual(256));
    assert_eq!(
        (cache.recurrent_bytes, cache.doubts),
        (None, vec![CacheDoubt::UnknownState])
    );
}

#[test]
fn the_scale_of_a_cache_does_not_make_a_layer_attend() {
    let settings = "block_count=2 embedding_length=64 attention.head_count=1";
    let tensors = "blk.0.attn_k.weight 64x64; blk.1.{ffn_up.weight,attn_k.k_scale} 1";
    assert_eq!(
        values_a_token(&gguf("nemotron_h", settings, tensors)),
        [128, 0]
    );
}
