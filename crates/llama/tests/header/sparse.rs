//! Indexers, and DeepSeek V4's compressed attention.

use tokenroof_llama::kv_cache::{CacheDoubt, CacheSettings};

use crate::{gguf, safetensors, sized, usual, values_a_token};

const LATENT: &str = "block_count=7 attention.head_count=64 attention.head_count_kv=1 attention.key_length=576 \
    attention.value_length=512 attention.key_length_mla=192 attention.indexer.key_length=128 attention.indexer.top_k=2048";

#[test]
fn an_indexer_adds_its_keys_where_a_layer_has_one() {
    let (with, without) = (576 + 128, 576);
    let every_fourth = [with, with, with, without, without, without, with];
    for (name, more, expected) in [
        ("deepseek32", "", [with; 7]),
        ("glm-dsa", "context_length=202752", [with; 7]),
        ("glm-dsa", "context_length=1048576", every_fourth),
        (
            "hy_v4",
            "attention.indexer.types=1,1,1,0,0,0,1",
            every_fourth,
        ),
    ] {
        let model = gguf(name, &format!("{LATENT} {more}"), "");
        assert_eq!(values_a_token(&model), expected, "{name} {more}");
    }
    let config = r#""num_hidden_layers": 2, "hidden_size": 64, "kv_lora_rank": 512"#;
    let tensors = "layers.{0,1}.self_attn.kv_a_proj_with_mqa.weight 576x64; layers.0.self_attn.indexer.k_norm.weight 128";
    assert_eq!(
        values_a_token(&safetensors(config, tensors)),
        [with, without]
    );
}

#[test]
fn a_token_reads_the_whole_index_and_the_cells_that_it_picks() {
    let cache = sized(&gguf("deepseek32", LATENT, ""), usual(32_768));
    assert_eq!(
        cache.layers[0].bytes_per_token,
        2 * (2048 * 576 + 32_768 * 128)
    );
}

#[test]
fn an_indexer_of_unknown_size_is_a_doubt() {
    let settings = "block_count=1 embedding_length=64 attention.head_count=1";
    let model = gguf("new", settings, "blk.0.indexer.proj.weight 8");
    assert_eq!(
        sized(&model, usual(256)).doubts,
        [CacheDoubt::SparseAttention]
    );
}

const COMPRESSED: &str = "block_count=3 attention.head_count=64 attention.head_count_kv=1 attention.key_length=512 \
    attention.value_length=512 attention.sliding_window=128 attention.indexer.key_length=128";

#[test]
fn compressed_layers_keep_a_window_and_a_cell_for_every_few_tokens() {
    let config = r#""num_hidden_layers": 3, "head_dim": 512, "qk_rope_head_dim": 64, "sliding_window": 128,
        "index_head_dim": 128"#;
    let listed = format!(r#"{config}, "compress_ratios": [0, 4, 128, 0]"#);
    let biases = "layers.1.attn.compressor.ape 4x1024; layers.2.attn.compressor.ape 128x512";
    let settings = format!("{COMPRESSED} attention.compress_ratios=0,4,128");
    for model in [
        gguf("deepseek4", &settings, ""),
        safetensors(&listed, ""),
        safetensors(config, biases),
    ] {
        let cache = sized(&model, usual(131_072));
        let layers = Vec::from_iter(
            cache
                .layers
                .iter()
                .map(|it| (it.size_bytes / 2, it.state_bytes / 4)),
        );
        let window = 768 * 512;
        let expected = [
            (window, 0),
            (window + 32_768 * (512 + 128), 2 * 8 * 2 * (512 + 128)),
            (window + 1024 * 512, 2 * 128 * 512),
        ];
        assert_eq!((layers, &cache.doubts), (expected.to_vec(), &vec![]));
        let unified = CacheSettings {
            slots: 4,
            unified: true,
            ..usual(131_072)
        };
        assert_eq!(sized(&model, unified).size_bytes, 4 * cache.size_bytes);
    }
}

#[test]
fn only_source_layers_keep_a_summary_where_the_file_lists_them() {
    let settings =
        format!("{COMPRESSED} attention.compress_ratios=2,2,1 attention.kv_source_layers=0,2");
    let model = gguf("deepseek41", &settings, "");
    assert_eq!(values_a_token(&model), [512 + 640 / 2, 512, 512 + 640]);
}
