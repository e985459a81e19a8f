//! Each layer's keys and values are as wide as its tensors say, whatever a config calls them.

use tokenroof_llama::settings::Settings;

use crate::{safetensors, sized, usual, values_a_token};

const TWO_LAYERS: &str = r#""num_hidden_layers": 2, "hidden_size": 256, "num_attention_heads": 8"#;

#[test]
fn matrices_outweigh_the_config_however_they_are_packed() {
    for (tensors, expected) in [
        ("layers.0.self_attn.{k,v}_proj.weight 64x256; layers.1.mlp.up_proj.weight 8x256", [128, 0]),
        // The second layer uses its keys as values.
        ("layers.0.self_attn.{k,v}_proj.weight 128x256; layers.1.self_attn.k_proj.weight 32x256", [256, 64]),
        ("layers.{0,1}.self_attn.k_proj.weight 96x256; layers.{0,1}.self_attn.v_proj.weight 64x256", [160; 2]),
        ("layers.{0,1}.self_attn.{k,v}_proj.weight U32 64x32; layers.{0,1}.self_attn.{k,v}_proj.{scales,biases} 64x4", [128; 2]),
        (
            "layers.{0,1}.self_attn.{k,v}_proj.qweight I32 32x64; layers.{0,1}.self_attn.{k,v}_proj.scales 2x64;
             layers.{0,1}.self_attn.{k,v}_proj.qzeros I32 2x8",
            [128; 2],
        ),
        ("h.{0,1}.attn.c_attn.weight 256x320; h.{0,1}.attn.c_proj.weight 256x256", [64; 2]),
    ] {
        assert_eq!(values_a_token(&safetensors(TWO_LAYERS, tensors)), expected, "{tensors}");
    }
}

#[test]
fn a_gate_in_a_fused_matrix_is_not_taken_for_keys() {
    let config = format!(r#"{TWO_LAYERS}, "num_key_value_heads": 2"#);
    let tensors = "layers.{0,1}.self_attn.qkv_proj.weight 640x256; layers.{0,1}.self_attn.o_proj.weight 256x256";
    assert_eq!(values_a_token(&safetensors(&config, tensors)), [128; 2]);
}

#[test]
fn gemma_3_has_defaults_for_what_its_config_leaves_out() {
    let config = r#""model_type": "gemma3", "text_config": {"hidden_size": 3840, "num_hidden_layers": 48,
        "num_attention_heads": 16, "num_key_value_heads": 8, "sliding_window": 1024}"#;
    let model = safetensors(config, "");
    assert_eq!(Settings::of(&model).shape().trained_context, Some(131_072));
    let cache = sized(&model, usual(32_768));
    assert_eq!(cache.size_bytes, (8 * 32_768 + 40 * 1536) * 2 * 2048 * 2);
}

#[test]
fn a_config_may_give_other_heads_to_layers_with_a_window() {
    for (more, expected) in [
        (
            r#""layer_types": ["sliding_attention", "full_attention"], "global_head_dim": 512,
               "num_global_key_value_heads": 2"#,
            [2 * 8 * 256, 2 * 2 * 512],
        ),
        (
            r#""hybrid_layer_pattern": [1, 0], "swa_num_key_value_heads": 16, "v_head_dim": 128"#,
            [16 * 384, 8 * 384],
        ),
    ] {
        let config = format!(
            r#"{TWO_LAYERS}, "head_dim": 256, "num_key_value_heads": 8, "sliding_window": 128, {more}"#
        );
        assert_eq!(values_a_token(&safetensors(&config, "")), expected);
    }
}
