//! What the cases of xpu-perf's workloads mean.

use serde_json::{Value, json};
use tokenroof_ops::workload;

/// What one group comes to: its arguments, or why it is skipped.
fn listed(operator: &str, group: Value) -> Value {
    let text = json!({ operator: [group] }).to_string();
    let workload = workload::parse("all.json".as_ref(), text.as_bytes()).unwrap();
    match workload.cases().next().unwrap().resolve() {
        Ok(case) => case.arguments.into(),
        Err(refusal) => refusal.to_string().into(),
    }
}

fn with(base: &Value, more: Value) -> Value {
    let pairs = [base, &more].into_iter().filter_map(Value::as_object);
    pairs
        .flatten()
        .map(|(key, value)| (key.clone(), value.clone()))
        .collect()
}

#[test]
fn newer_attention_parameters_keep_their_meaning() {
    let heads = json!({"q_head_num": 4, "kv_head_num": 2, "head_dim": 8});
    let store = |more| listed("store_kv_cache", with(&heads, more));
    let lengths = |case: Value| {
        ["mode", "batch_size", "q_seq_len"]
            .map(|key| case[key].to_string())
            .join(" ")
    };
    for (given, expected) in [
        (
            json!({"attn_mode": "prefill", "q_len": 5}),
            "\"prefill\" 1 5",
        ),
        (
            json!({"batch_size": 3, "q_len": 5}),
            "\"prefill_session_cache\" 3 15",
        ),
        (
            json!({"attn_mode": "decode", "batch_size": 3}),
            "\"decode\" 3 1",
        ),
        (
            json!({"mode": "prefill", "batch_size": 3, "q_seq_len": 5}),
            "\"prefill\" 1 5",
        ),
        (
            json!({"arg_type": "batch_llm", "attn_mode": "decode", "q_lens": [2, 2], "cache_lens": [7, 7]}),
            "\"decode\" 2 2",
        ),
    ] {
        assert_eq!(lengths(store(given)), expected);
    }
    assert_eq!(
        store(json!({"q_len": 5, "block_size": 0}))["dst_dtype"],
        "bfloat16"
    );
    assert_eq!(
        store(json!({"q_len": 5, "cache_dtype": "int8"}))["dst_dtype"],
        "int8"
    );
    for (given, reason) in [
        (
            json!({"q_len": 5, "store_mode": "k"}),
            "--set store_mode=both",
        ),
        (json!({"q_len": 5, "q_seq_len": 5}), "under two names"),
        (json!({"cache_len": 5}), "needs the parameter `q_seq_len`"),
        (
            json!({"arg_type": "batch_llm", "q_lens": [1, 2]}),
            "different lengths",
        ),
    ] {
        let found = store(given);
        assert!(
            found.as_str().is_some_and(|found| found.contains(reason)),
            "{found}"
        );
    }
}

#[test]
fn newer_moe_cases_get_the_newer_routing_where_it_differs() {
    let base = json!({
        "dtype": "int8", "w_dtype": "int8", "num_experts": 8, "topk": 4, "ep_size": 4,
        "hidden_size": 8, "new_hidden_size": 8,
    });
    let gemm = |more| listed("moe_quant_group_gemm", with(&base, more));
    let even = gemm(json!({"num_tokens": 8, "ep_rank": 3}));
    assert_eq!(even, gemm(json!({"num_tokens": 8, "rank": 3})));
    assert!(even["rank"] == 3 && even.get("routing").is_none());
    assert_eq!(gemm(json!({"num_tokens": 1}))["routing"], "spread");
    assert!(gemm(json!({"num_tokens": 8, "w_dtype": "int4"})).is_string());
}
