//! How cases join, and what bad files and options get.

use std::fs::File;

use serde_json::json;

use crate::support::*;

#[test]
fn cases_join_whatever_their_spelling_and_order() {
    let spelled = json!({"DIM_SIZE": "500", "batch_size": 500.0, "Dtype": "BFloat16"});
    let mut wider = timed("B", "own", "cos", 7.0);
    wider["arguments"]["dim_size"] = json!(501);
    let folder = Folder::with(&[
        ("a", &[timed("A", "own", "cos", 100.0)]),
        (
            "b",
            &[
                with(timed("B", "own", "COS", 50.0), "arguments", spelled),
                wider,
            ],
        ),
    ]);
    let text = folder.stdout("a b");
    assert_has(
        &text,
        "cos dim_size=500 100.00 1.0% 10% 50.00 1.0% 20% 2.00x",
    );
    assert_has(&text, "cos dim_size=501 - 7.00");
}

#[test]
fn cases_join_with_defaults_filled_in() {
    let brief = json!({
        "dtype": "bfloat16", "q_seq_len": 16, "cache_len": 0,
        "q_head_num": 2, "kv_head_num": 1, "head_dim": 8, "rope_dim": 8,
    });
    let full = with(
        with(brief.clone(), "rope_offset", json!(0)),
        "mode",
        json!("prefill"),
    );
    let case = |device, arguments| {
        with(
            timed(device, "own", "rotary_embedding", 20.0),
            "arguments",
            arguments,
        )
    };
    let comparison = Folder::with(&[("a", &[case("A", brief), case("B", full)])]).json("a");
    assert_eq!(comparison["cases"].as_array().unwrap().len(), 1);
    assert!(comparison["cases"][0]["flag"].is_null());
}

#[test]
fn a_row_with_another_operators_parameters_is_flagged_and_not_matched() {
    let real = json!({
        "dtype": "bfloat16", "dst_dtype": "int8", "q_seq_len": 16, "cache_len": 0,
        "q_head_num": 2, "kv_head_num": 1, "head_dim": 8,
    });
    let folder = Folder::with(&[(
        "a",
        &[with(
            timed("A", "own", "store_kv_cache", 20.0),
            "arguments",
            real,
        )],
    )]);
    folder.write(
        "table",
        "## store_kv_cache op
         | Params | dtype | num_tokens | total_head_num | norm_head_start | norm_head_num | head_dim | L (us) |
         | Value | bfloat16 | 16 | 2 | 0 | 2 | 8 | 30.00 |",
    );
    for format in ["text", "markdown", "csv", "json"] {
        let ran = folder.compare(&format!("table a --format {format}"));
        assert_has(&ran.stdout, "its parameters are those of head_rms_norm");
        assert_has(&ran.stderr, "warning: a case of store_kv_cache is flagged");
    }
    let ours = &folder.json("table a")["tables"][0]["columns"][1];
    assert_eq!(ours["results"][0]["case"], 1);
    assert!(ours["results"][0]["speedup"].is_null());
}

#[test]
fn a_folder_is_one_run() {
    let folder = Folder::with(&[
        ("run/cos/base.jsonl", &[timed("A", "base", "cos", 20.0)]),
        ("run/sin/base.jsonl", &[timed("A", "base", "sin", 30.0)]),
    ]);
    folder.write("run/info.json", "{}");
    let comparison = folder.json("run");
    assert_eq!(comparison["devices"].as_array().unwrap().len(), 1);
    assert_eq!(comparison["cases"].as_array().unwrap().len(), 2);
    assert_has(
        &folder
            .compare("run/cos/base.jsonl run/sin/base.jsonl")
            .stderr,
        "give their folder",
    );
}

#[test]
fn a_repeated_case_and_a_torn_line_are_warnings() {
    let folder = Folder::with(&[]);
    let [first, second] = [20.0, 30.0].map(|time_us| timed("A", "own", "cos", time_us));
    folder.write("a", &format!("{first}\n{second}\n{{\"sku_na"));
    let ran = folder.compare("a");
    assert_eq!(ran.code, 0);
    assert_has(&ran.stdout, "cos 30.00");
    assert_has(&ran.stderr, "warning: a: line 3 is cut off");
    assert_has(&ran.stderr, "the last result of each is used");
}

#[test]
fn bad_files_exit_with_1_and_wrong_calls_with_2() {
    let crowd: Vec<_> = (0..65)
        .map(|n| timed(&n.to_string(), "own", "cos", 1.0))
        .collect();
    let folder = Folder::with(&[
        ("a", &[timed("A", "own", "cos", 1.0)]),
        ("empty", &[]),
        ("crowd", &crowd),
    ]);
    File::create(folder.path("huge"))
        .unwrap()
        .set_len(65 << 20)
        .unwrap();
    folder.write("long", &"{}\n".repeat(100_001));
    for (arguments, code, message) in [
        ("long", 1, "more than 100000 results"),
        ("a absent", 1, "error: absent: "),
        ("a empty", 1, "error: empty: holds no results"),
        ("huge", 1, "error: huge: is over the limit of 67.1 MB"),
        ("crowd", 1, "more than 64 devices"),
        ("a --fail-slower 10%", 2, "needs two runs"),
        ("a a --fail-slower 0.1", 2, "such as 10%"),
        ("a --provider eager", 2, "choose from: own, best"),
        (
            "a a --names X",
            2,
            "one name for each device, in this order: a 1, a 2",
        ),
        ("a a --names X,x", 2, "two devices are named"),
        (
            "a --baseline Z",
            2,
            "`Z` does not name exactly one of: A, own",
        ),
        ("a --peak Z=1GB/s", 2, "`Z` does not name"),
        ("a --peak A=900", 2, "write it with units"),
    ] {
        let ran = folder.compare(arguments);
        assert_has(&ran.stderr, message);
        assert_eq!((ran.code, ran.stdout.as_str()), (code, ""), "{arguments}");
    }
}
