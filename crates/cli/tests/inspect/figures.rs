//! How `inspect` shows its figures.

use serde_json::json;
use tokenroof_testkit::gguf::{Gguf, Value};
use tokenroof_testkit::models::{architecture, mixture, with_tensors};

use crate::support::{Home, assert_says};

#[test]
fn the_tensors_of_the_json_add_up_to_its_totals() {
    let found = Home::with_model(&mixture()).inspect("m.gguf");
    for key in ["size_bytes", "bytes_per_token", "parameters"] {
        let tensors = found["tensors"].as_array().unwrap().iter();
        let sum: u64 = tensors.map(|tensor| tensor[key].as_u64().unwrap()).sum();
        assert_eq!(found[key], sum, "{key}");
    }
}

#[test]
fn the_kv_cache_follows_the_flags_and_its_doubts_are_spelled_out() {
    let settings =
        "block_count=1 embedding_length=64 attention.head_count=2 attention.sliding_window=8";
    let home = Home::with_model(&architecture("new", settings));
    let cache = home.inspect("m.gguf -c 256 --kv-type q8_0,q4_0")["kv_cache"].take();
    assert_eq!(cache["size_bytes"], 256 * 2 * (34 + 18));
    assert_eq!(
        json!([cache["value_type"], cache["layers"][0]["attention"]]),
        json!(["q4_0", "full"])
    );
    assert_says(&cache["notes"].to_string(), &["full size"]);
}

#[test]
fn slots_multiply_the_state_and_every_token_reads_one() {
    let settings = "block_count=1 embedding_length=80 attention.head_count=1 ssm.conv_kernel=2 \
                    ssm.inner_size=25 ssm.state_size=99";
    let home = Home::with_model(&with_tensors(
        "falcon-h1",
        settings,
        "token_embd.weight 10x24",
    ));
    let line = "inspect m.gguf -c 1k --parallel 4 --kv-type q8_0 --bandwidth 0.011";
    assert_says(
        &home.run(line).succeeds().out,
        &[
            "at a context of 1024 in 4 slots",
            "Recurrent state 40.0 kB",
            "1.00 kB of weights, 10.0 kB of state, and 43.5 kB of KV cache",
            "Ceiling 1000 tokens/s",
            "llama.cpp refuses a KV cache of these types",
        ],
    );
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
        "--parallel 0",
        "--ubatch-size 0",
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
