//! Ollama's own forms of GGUF.

use tokenroof_llama::kv_cache::Attention;
use tokenroof_llama::needs_ollama;
use tokenroof_llama::usage::generates;

use crate::{gguf, sized, usual, values_a_token};

#[test]
fn they_are_told_from_those_that_llama_cpp_loads() {
    for (name, settings, tensors, expected) in [
        ("gptoss", "", "", true),
        ("gpt-oss", "", "", false),
        ("gemma3", "", "", false),
        ("gemma3", "", "v.blk.0.attn_q.weight 1", true),
        ("gemma3n", "", "per_layer_token_embd.weight 8x2", false),
        ("gemma3n", "", "per_layer_token_embd.weight 8x1", true),
        ("qwen3next", "", "blk.0.ssm_dt 1", true),
        ("qwen3next", "", "blk.0.ssm_dt.bias 1", false),
        ("qwen35", "", "mtp.fc.weight 1", true),
        ("qwen3vl", "", "", true),
        ("qwen3vl", "rope.dimension_sections=24,20,20,0", "", false),
        ("lfm2", "", "output_norm.weight 8", true),
        ("lfm2", "", "token_embd_norm.weight 8", false),
        ("clip", "", "v.blk.0.attn_q.weight 1", false),
    ] {
        assert_eq!(
            needs_ollama(&gguf(name, settings, tensors)),
            expected,
            "{name} {tensors}"
        );
    }
}

#[test]
fn their_spellings_have_the_windows_of_llama_cpps() {
    let settings =
        "block_count=4 embedding_length=64 attention.head_count=1 attention.sliding_window=128";
    for (name, expected) in [
        ("gptoss", [true, false, true, false]),
        ("olmo3", [true, true, true, false]),
    ] {
        let layers = sized(&gguf(name, settings, ""), usual(4096)).layers;
        let slides = Vec::from_iter(
            layers
                .iter()
                .map(|it| it.attention == Attention::SlidingWindow),
        );
        assert_eq!(slides, expected, "{name}");
    }
}

#[test]
fn swapped_latent_lengths_are_set_right_by_the_tensors() {
    let settings = "block_count=1 attention.head_count=20 attention.head_count_kv=20 attention.key_length=256 \
                    attention.value_length=256 attention.key_length_mla=576";
    let model = gguf(
        "glm4moelite",
        settings,
        "blk.0.attn_kv_a_mqa.weight 8x576; blk.0.attn_q_a.weight 8x768",
    );
    assert_eq!(values_a_token(&model), [576]);
}

#[test]
fn its_embedding_gemma_makes_no_tokens() {
    assert!(generates(&gguf("gemma3", "", "")));
    assert!(!generates(&gguf("gemma3", "", "dense.0.weight 8x8")));
}
