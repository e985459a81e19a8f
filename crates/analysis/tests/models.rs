//! What a header tells, against sums worked out from the models' shapes.

use serde_json::{Value as Json, json};
use tokenroof_analysis::model::{Bandwidth, Omission, check, inspect, steps};
use tokenroof_llama::kv_cache::CacheSettings;
use tokenroof_llama::kv_type::KvTypes;
use tokenroof_testkit::gguf::{Gguf, Q8_0};
use tokenroof_testkit::models::{architecture, mixture, read, spaced};

fn inspected(model: &Gguf) -> Json {
    let bandwidth = Bandwidth {
        bytes_per_second: 1e9,
        measured: false,
    };
    json!(inspect(
        &read(&model.bytes()),
        |context| CacheSettings::new(context, KvTypes::default()),
        || Some(bandwidth)
    ))
}

/// The kind of each problem, and its tensor if it has one.
fn problems(file: &[u8]) -> Vec<String> {
    let problems = check(&read(file)).into_iter().map(|problem| {
        let (kind, name) = (json!(problem.kind), problem.tensor_name.unwrap_or_default());
        format!("{} {name}", kind.as_str().unwrap())
            .trim()
            .to_owned()
    });
    problems.collect()
}

#[test]
fn a_token_reads_its_share_of_the_experts_and_tied_embeddings_whole() {
    let found = inspected(&mixture());
    let (size, read) = (
        6800 + 2 * (8192 + 17_408),
        6800 + 68 + 2 * (8192 + 17_408 / 4),
    );
    assert_eq!(found["size_bytes"], size);
    assert_eq!(found["parameters"], 6400 + 2 * (2048 + 16_384));
    assert_eq!(found["active_parameters"], 6400 + 2 * (2048 + 4096));
    assert_eq!(found["bits_per_weight"], 8.0 * 58_000.0 / 43_264.0);
    assert_eq!(found["bytes_per_token"], read);
    for list in ["layers", "components", "types"] {
        let sum = |key| {
            found[list]
                .as_array()
                .unwrap()
                .iter()
                .map(|entry| entry[key].as_u64().unwrap())
                .sum::<u64>()
        };
        assert_eq!(
            (sum("size_bytes"), sum("bytes_per_token")),
            (size, read),
            "{list}"
        );
    }
    assert_eq!(
        found["largest_tensors"][0]["tensor_name"],
        "blk.0.ffn_up_exps.weight"
    );
    let cache = 2 * 1024 * 2 * 32 * 2;
    let speed = |key: &str| found["ceiling"][key].as_f64().unwrap();
    assert!((speed("tokens_per_second") - 1e9 / read as f64).abs() < 1e-6);
    assert!((speed("tokens_per_second_at_context") - 1e9 / (read + cache) as f64).abs() < 1e-6);
}

#[test]
fn a_token_reads_one_row_of_untied_embeddings_and_no_tower_or_draft_layer() {
    let model = architecture(
        "llama",
        "block_count=2 nextn_predict_layers=1 expert_count=4 expert_used_count=1",
    )
    .tensor("token_embd.weight", Q8_0, &[64, 100], 6800)
    .f32("output.weight", &[64, 100])
    .f32("blk.0.ffn_up.3.weight", &[64])
    .f32("blk.0.ffn_up_shexp.weight", &[8])
    .f32("blk.1.ffn_up.weight", &[1000])
    .f32("v.blk.0.ffn_up.weight", &[1000]);
    let found = inspected(&model);
    assert_eq!(found["bytes_per_token"], 68 + 25_600 + 256 / 4 + 32);
}

#[test]
fn a_diffusion_model_has_the_bytes_of_a_step_but_no_cache_and_no_ceiling() {
    let settings = "block_count=1 embedding_length=8 attention.head_count=1";
    let model = architecture("llada", settings).f32("token_embd.weight", &[8, 4]);
    let found = inspected(&model);
    let figures = [
        &found["bytes_per_token"],
        &found["kv_cache"]["size_bytes"],
        &found["ceiling"],
    ];
    assert_eq!(json!(figures), json!([128 + 32, 0, null]));
}

#[test]
fn every_fault_of_the_layout_is_named() {
    let cases: [(&[u64], &[&str]); 7] = [
        (&[64, 64, 64], &[]),
        (&[32, 64, 32, 64], &["overlap b", "overlap d"]),
        (&[96, 64], &["gap b"]),
        (&[64, 96], &["gap"]),
        (&[68, 64], &["misaligned b"]),
        (&[0, 64], &["overlap b"]),
        (&[64, 63], &["truncated b"]),
    ];
    for (distances, expected) in cases {
        assert_eq!(problems(&spaced(distances)), expected, "{distances:?}");
    }
}

#[test]
fn every_norm_of_a_layer_is_an_operator_and_unknown_matrices_are_named() {
    let model = architecture(
        "gemma2",
        "block_count=1 embedding_length=8 attention.head_count=1",
    )
    .f32("token_embd.weight", &[8, 4])
    .f32("blk.0.attn_k.weight", &[8, 8])
    .f32("blk.0.attn_norm.weight", &[8])
    .f32("blk.0.post_attention_norm.weight", &[8])
    .f32("blk.0.post_ffw_norm.weight", &[8])
    .f32("blk.0.novelty.weight", &[8, 8]);
    let model = read(&model.bytes());
    let derived = steps(&model, 16).unwrap();
    let norms = derived.prompt.iter().find(|it| it.operator == "rms_norm");
    assert_eq!(norms.unwrap().count, 3);
    let unknown = Omission::Weights([model.tensors()[5].component].into());
    assert_eq!(derived.omissions, [unknown].into());
}
