//! The figures of `inspect`, against sums worked out from the models' shapes.

use serde_json::json;

use crate::support::{Home, architecture, assert_says, mixture};
use crate::writer::{Gguf, Q8_0, Value};

#[test]
fn a_token_reads_its_share_of_the_experts_and_tied_embeddings_whole() {
    let found = Home::with_model(&mixture()).inspect("m.gguf");
    let (size, read) = (
        6800 + 2 * (8192 + 17_408),
        6800 + 68 + 2 * (8192 + 17_408 / 4),
    );
    assert_eq!(found["size_bytes"], size);
    assert_eq!(found["parameters"], 6400 + 2 * (2048 + 16_384));
    assert_eq!(found["active_parameters"], 6400 + 2 * (2048 + 4096));
    assert_eq!(found["bits_per_weight"], 8.0 * 58_000.0 / 43_264.0);
    assert_eq!(found["bytes_per_token"], read);
    for list in ["layers", "components", "types", "tensors"] {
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
    let found = Home::with_model(&model).inspect("m.gguf");
    assert_eq!(found["bytes_per_token"], 68 + 25_600 + 256 / 4 + 32);
}

#[test]
fn what_the_header_cannot_tell_is_null_with_a_reason() {
    let embeddings = |model: Gguf| model.f32("token_embd.weight", &[8, 8]);
    for (model, reason) in [
        (
            embeddings(architecture("bert", "block_count=1")),
            "token by token",
        ),
        (
            architecture("clip", "").f32("mm.0.weight", &[8]),
            "token by token",
        ),
        (
            embeddings(architecture("llama", "")).f32("blk.0.ffn_up_exps.weight", &[2, 2, 2]),
            "how many experts",
        ),
    ] {
        let home = Home::with_model(&model);
        let found = home.inspect("m.gguf");
        for key in [
            "bytes_per_token",
            "active_parameters",
            "ceiling",
            "kv_cache",
        ] {
            assert!(found[key].is_null(), "{key}: {found}");
        }
        assert_says(&home.run("inspect m.gguf").succeeds().out, &[reason]);
    }
}

#[test]
fn the_text_has_the_figures_and_folds_like_layers() {
    let shown = Home::with_model(&mixture())
        .run("inspect m.gguf --bandwidth 0.032 -c 2k")
        .succeeds();
    assert_says(
        &shown.out,
        &[
            "llama, 2 layers, width 64, 4 heads (2 KV), 2 of 8 experts a token",
            "43.3 K, 18.7 K active",
            "58.0 kB in 5 tensors, 10.72 bits per weight",
            "524 kB as f16 at a context of 2048 (trained for only 1024)",
            "Ceiling 1001 tokens/s",
            "0-1, each 2 18.4 K 25.6 kB",
            "MoE Experts Up 2 32.8 K 34.8 kB 60% 8.50 8.70 kB",
        ],
    );
}

#[test]
fn the_bandwidth_is_measured_unless_it_is_given() {
    let home = Home::with_model(&mixture());
    let bandwidth = |more: &str| {
        home.run(&format!("inspect m.gguf --format json{more}"))
            .succeeds()
            .json()["ceiling"]["bandwidth"]
            .take()
    };
    let measured = bandwidth("");
    assert!(measured["measured"] == true && measured["bytes_per_second"].as_f64() > Some(0.0));
    for given in ["2TB/s", "2000", "2000gb"] {
        let expected = json!({ "bytes_per_second": 2e12, "measured": false });
        assert_eq!(bandwidth(&format!(" --bandwidth {given}")), expected);
    }
    for wrong in [
        "--bandwidth 0",
        "--bandwidth nan",
        "--context 0",
        "--context lots",
        "--kv-type q4_k",
    ] {
        assert_eq!(
            home.run(&format!("inspect m.gguf {wrong}")).status,
            Some(2),
            "{wrong}"
        );
    }
}

#[test]
fn metadata_is_short_as_text_and_whole_as_json() {
    let tokens: Vec<_> = (0..5000).map(|token| format!("t{token}")).collect();
    let template = "x".repeat(70_000);
    let model = Gguf::new()
        .key(
            "tokens",
            Value::Array(8, tokens.iter().map(|token| Value::text(token)).collect()),
        )
        .key("template", Value::text(&template))
        .key("epsilon", Value::Number(6, 4, 1e-5_f32.to_bits().into()))
        .key("below", Value::Number(3, 2, 0xfffe))
        .key(
            "nested",
            Value::Array(9, vec![Value::Array(7, vec![Value::Number(7, 1, 1)])]),
        )
        .key("general.name", Value::text("\x1b[2J\n"));
    let home = Home::with_model(&model);
    let shown = home.run("inspect m.gguf --metadata").succeeds().out;
    assert_says(
        &shown,
        &[
            "string[5000] [\"t0\", ",
            "... 4992 more]",
            "... (70000 bytes)",
            "f32 1e-5",
            "i16 -2",
            "[[true]]",
        ],
    );
    assert!(shown.len() < 1000 && shown.lines().count() == 7);
    assert!(!(shown + &home.run("inspect m.gguf").out).contains('\x1b'));
    let expected = json!({
        "tokens": tokens, "template": template, "epsilon": 1e-5, "below": -2, "nested": [[true]],
        "general.name": "\x1b[2J\n",
    });
    assert_eq!(home.inspect("m.gguf")["metadata"], expected);
}
