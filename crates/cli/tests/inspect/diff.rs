//! `diff` of two models.

use serde_json::json;
use tokenroof_testkit::gguf::{Gguf, Q8_0, Value};

use crate::support::{Home, assert_says, split};

fn vocabulary(odd_one: &str) -> Value {
    let token = |token| Value::text(if token == 4500 { odd_one } else { "same" });
    Value::Array(8, (0..5000).map(token).collect())
}

#[test]
fn tensors_and_keys_that_differ_are_shown_and_no_others() {
    let common = Gguf::new().key("nan", Value::Number(6, 4, f32::NAN.to_bits().into()));
    let a = common
        .clone()
        .key("tokens", vocabulary("old"))
        .key("only_a", Value::u32(1));
    let a = a
        .f32("moved", &[8])
        .f32("quantised", &[32])
        .f32("reshaped", &[2, 4])
        .f32("gone", &[1]);
    let b = common
        .key("tokens", vocabulary("new"))
        .tensor("quantised", Q8_0, &[32], 34);
    let b = b
        .f32("reshaped", &[4, 2])
        .f32("come", &[1])
        .f32("moved", &[8, 1]);
    let home = Home::new().file("a", a.bytes()).file("b", b.bytes());

    let found = home.run("diff a b --format json").succeeds().json();
    let changes = |list: &str, name: &str| {
        let entries = found[list].as_array().unwrap().iter();
        entries
            .map(|entry| json!([entry[name], entry["change"]]))
            .collect::<serde_json::Value>()
    };
    let tensors = json!([
        ["quantised", "changed"],
        ["reshaped", "changed"],
        ["gone", "removed"],
        ["come", "added"]
    ]);
    assert_eq!(changes("tensors", "tensor_name"), tensors);
    assert_eq!(
        changes("metadata", "key"),
        json!([["tokens", "changed"], ["only_a", "removed"]])
    );
    assert_eq!(
        found["tensors"][0]["b"],
        json!({ "type": "Q8_0", "dims": [32], "size_bytes": 34 })
    );
    assert_eq!(found["metadata"][0]["b"]["value"][4500], "new");

    let shown = home.run("diff a b").succeeds().out;
    let rows = [
        "quantised F32 [32] Q8_0 [32] 128 B 34 B",
        "from item 4500",
        "\"old\"",
        "\"new\"",
    ];
    assert_says(&shown, &rows);
    assert_says(
        &shown,
        &["4 tensors and 2 keys differ; 1 tensor and 1 key are alike"],
    );
    assert!(!shown.contains("moved"));
}

#[test]
fn a_split_model_equals_the_merged_one() {
    let merged = Gguf::new()
        .key("general.architecture", Value::text("llama"))
        .key("tokenizer.ggml.tokens", Value::Array(8, Vec::new()))
        .f32("blk.1.ffn_up.weight", &[16])
        .f32("blk.2.ffn_up.weight", &[16]);
    let add = |home: Home, (name, bytes)| home.file(&format!("split/{name}"), bytes);
    let home = split(2, 0, 64)
        .into_iter()
        .fold(Home::with_model(&merged), add);
    assert_says(
        &home.run("diff m.gguf split").succeeds().out,
        &["No differences"],
    );
    home.run("diff m.gguf absent")
        .fails(&["absent: no such file"]);
    assert_eq!(home.run("diff - -").status, Some(2));
}
