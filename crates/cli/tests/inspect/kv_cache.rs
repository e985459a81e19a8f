//! The KV cache. The sizes in MiB are what llama.cpp f5e6915c2 logs for models of these shapes.

use serde_json::Value as Json;

use crate::support::{Home, architecture, assert_says};
use crate::writer::Gguf;

fn cache(model: &Gguf, options: &str) -> Json {
    Home::with_model(model).inspect(&format!("m.gguf {options}"))["kv_cache"].take()
}

fn mebibytes(bytes: &Json) -> String {
    format!("{:.2}", bytes.as_f64().unwrap() / f64::from(1 << 20))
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
    for (name, settings, options, logged) in [
        ("llama", SMOL, "-c 4096", "90.00"),
        ("llama", SMOL, "-c 1000", "22.50"),
        ("llama", SMOL, "-c 4096 --kv-type q8_0,q4_0", "36.56"),
        ("gemma2", &windowed, "-c 4096", "7.12"),
        ("gemma3", &windowed, "-c 4096", "3.88"),
        ("gemma3", &windowed, "-c 512", "1.50"),
        ("phi3", &windowed, "-c 4096", "12.00"),
        ("deepseek2", latent, "-c 4096", "9.00"),
    ] {
        let found = cache(&architecture(name, settings), options);
        assert_eq!(mebibytes(&found["size_bytes"]), logged, "{name} {options}");
    }
}

#[test]
fn layers_may_differ_in_heads_window_and_whose_cache_they_read() {
    let settings = "block_count=4 attention.head_count=4 attention.head_count_kv=2,1,0,1 \
                    attention.key_length=64 attention.value_length=32 attention.key_length_swa=16 \
                    attention.value_length_swa=16 attention.sliding_window=100 \
                    attention.sliding_window_pattern=1,0,0,0 attention.shared_kv_layers=1";
    let found = cache(&architecture("gemma4", settings), "-c 2048");
    let layers = found["layers"].as_array().unwrap().iter();
    let layers = layers.map(|layer| {
        format!(
            "{} {} {}",
            layer["attention"], layer["size_bytes"], layer["bytes_per_token"]
        )
    });
    let full = 2048 * 96 * 2;
    let expected = [
        format!("\"sliding_window\" {} {}", 768 * 128, 100 * 128),
        format!("\"full\" {full} {full}"),
        "\"none\" 0 0".to_owned(),
        format!("\"shared\" 0 {full}"),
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
    let found = cache(&model, "-c 256");
    assert_eq!(found["size_bytes"], 256 * 2 * 64 * 2);
    assert_eq!(
        found["recurrent_bytes"],
        4 * (3 * (128 + 2 * 2 * 16) + 128 * 16)
    );
}

#[test]
fn a_window_in_unknown_layers_gives_the_full_size_and_says_so() {
    let found = cache(
        &architecture("new", &format!("{SMALL} attention.sliding_window=128")),
        "-c 4096",
    );
    assert_eq!(mebibytes(&found["size_bytes"]), "12.00");
    assert_says(&found["notes"].to_string(), &["full size"]);
}

#[test]
fn absurd_settings_give_no_size() {
    for settings in [
        "block_count=4000000000 embedding_length=64 attention.head_count=2",
        "block_count=2 embedding_length=64 attention.head_count=0 attention.head_count_kv=1",
        "block_count=2 attention.head_count=4000000000 attention.key_length=4000000000 attention.value_length=1",
    ] {
        assert!(
            cache(&architecture("llama", settings), "-c 4096").is_null(),
            "{settings}"
        );
    }
}
