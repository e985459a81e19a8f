//! The KV cache. The sizes in MiB are what llama.cpp f5e6915c2 logs for models of these shapes.

use tokenroof_llama::kv_cache::{Attention, CacheDoubt, CacheLayout, CacheSettings, KvCache};
use tokenroof_testkit::gguf::Gguf;
use tokenroof_testkit::models::{architecture, read};

fn cache(model: &Gguf, context: u64, types: &str) -> Option<KvCache> {
    let settings = CacheSettings::new(context, types.parse().unwrap());
    CacheLayout::of(&read(&model.bytes()))?.sized(&settings)
}

fn mebibytes(cache: &KvCache) -> String {
    format!("{:.2}", cache.size_bytes as f64 / f64::from(1 << 20))
}

const SMOL: &str =
    "block_count=30 embedding_length=576 attention.head_count=9 attention.head_count_kv=3";
const SMALL: &str =
    "block_count=12 embedding_length=128 attention.head_count=4 attention.head_count_kv=2";

#[test]
fn sizes_are_those_that_llama_cpp_logs() {
    let windowed = format!("{SMALL} attention.sliding_window=128");
    let latent = "block_count=12 embedding_length=128 attention.head_count=4 attention.head_count_kv=1 \
                  attention.key_length=96 attention.value_length=64 attention.key_length_mla=64";
    for (name, settings, context, types, logged) in [
        ("llama", SMOL, 4096, "f16", "90.00"),
        ("llama", SMOL, 1000, "f16", "22.50"),
        ("llama", SMOL, 4096, "q8_0,q4_0", "36.56"),
        ("gemma2", &windowed, 4096, "f16", "7.12"),
        ("gemma3", &windowed, 4096, "f16", "3.88"),
        ("gemma3", &windowed, 512, "f16", "1.50"),
        ("phi3", &windowed, 4096, "f16", "12.00"),
        ("deepseek2", latent, 4096, "f16", "9.00"),
    ] {
        let found = cache(&architecture(name, settings), context, types).unwrap();
        assert_eq!(mebibytes(&found), logged, "{name} {context} {types}");
    }
}

#[test]
fn layers_may_differ_in_heads_window_and_whose_cache_they_read() {
    let settings = "block_count=4 attention.head_count=4 attention.head_count_kv=2,1,0,1 \
                    attention.key_length=64 attention.value_length=32 attention.key_length_swa=16 \
                    attention.value_length_swa=16 attention.sliding_window=100 \
                    attention.sliding_window_pattern=1,0,0,0 attention.shared_kv_layers=1";
    let found = cache(&architecture("gemma4", settings), 2048, "f16").unwrap();
    let layers = found.layers.iter();
    let layers = layers.map(|layer| (layer.attention, layer.size_bytes, layer.bytes_per_token));
    let full = 2048 * 96 * 2;
    let expected = [
        (Attention::SlidingWindow, 768 * 128, 100 * 128),
        (Attention::Full, full, full),
        (Attention::None, 0, 0),
        (Attention::Shared, 0, full),
    ];
    assert_eq!(layers.collect::<Vec<_>>(), expected);
}

#[test]
fn a_recurrent_layer_has_a_state_in_place_of_a_cache() {
    let settings = "block_count=3 embedding_length=64 attention.head_count=2 ssm.conv_kernel=4 \
                    ssm.inner_size=128 ssm.state_size=16 ssm.group_count=2";
    let model = architecture("qwen3next", settings)
        .f32("token_embd.weight", &[64, 2])
        .f32("blk.0.attn_qkv.weight", &[1])
        .f32("blk.0.ssm_a", &[1])
        .f32("blk.1.attn_k.weight", &[1])
        .f32("blk.2.ffn_up.weight", &[1]);
    let found = cache(&model, 256, "f16").unwrap();
    assert_eq!(found.size_bytes, 256 * 2 * 64 * 2);
    assert_eq!(
        found.recurrent_bytes.unwrap(),
        4 * (3 * (128 + 2 * 2 * 16) + 128 * 16)
    );
}

#[test]
fn a_window_in_unknown_layers_gives_the_full_size_and_says_so() {
    let found = cache(
        &architecture("new", &format!("{SMALL} attention.sliding_window=128")),
        4096,
        "f16",
    )
    .unwrap();
    assert_eq!(mebibytes(&found), "12.00");
    assert_eq!(found.doubts, [CacheDoubt::UnplacedWindow]);
}

#[test]
fn absurd_settings_give_no_size() {
    for settings in [
        "block_count=4000000000 embedding_length=64 attention.head_count=2",
        "block_count=2 embedding_length=64 attention.head_count=0 attention.head_count_kv=1",
        "block_count=2 attention.head_count=4000000000 attention.key_length=4000000000 attention.value_length=1",
    ] {
        assert!(
            cache(&architecture("llama", settings), 4096, "f16").is_none(),
            "{settings}"
        );
    }
}

#[test]
fn the_table_places_windows_that_the_file_does_not() {
    for (name, window, expected) in [
        ("gemma2", "", "WFWFWFWFWFWF"),
        ("gemma3", "attention.sliding_window=128", "WWWWWFWWWWWF"),
        (
            "smallthinker",
            "attention.sliding_window=128",
            "FWWWFWWWFWWW",
        ),
        ("smallthinker", "", "FFFFFFFFFFFF"),
        ("llama4", "", "WWWFWWWFWWWF"),
        ("llama4", "attention.sliding_window=0", "FFFFFFFFFFFF"),
        ("lfm2", "attention.sliding_window=128", "WWWWWWWWWWWW"),
        ("exaone4", "attention.sliding_window=128", "FFFFFFFFFFFF"),
    ] {
        let found = cache(
            &architecture(name, &format!("{SMALL} {window}")),
            1 << 15,
            "f16",
        );
        let layers = found.unwrap().layers.into_iter();
        let letters = layers.map(|it| {
            if it.attention == Attention::Full {
                'F'
            } else {
                'W'
            }
        });
        assert_eq!(letters.collect::<String>(), expected, "{name} {window}");
    }
}
