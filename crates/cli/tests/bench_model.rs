//! `tokenroof bench --model`, on small models whose weights are zeros.

use std::fs;

use assert_cmd::cargo::cargo_bin_cmd;
use serde_json::Value;
use tempfile::TempDir;
use tokenroof_testkit::checkpoint::{DENSE, llama};

fn bench(model: &TempDir, arguments: &str) -> (i32, String, String) {
    let done = cargo_bin_cmd!("tokenroof")
        .current_dir(model)
        .args(["bench", "--model", "model.safetensors"])
        .args(arguments.split_whitespace())
        .output()
        .unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    (
        done.status.code().unwrap(),
        text(done.stdout),
        text(done.stderr),
    )
}

fn assert_lists(model: &TempDir, wanted: &[&str]) -> String {
    let (status, listed, errors) = bench(model, "--tokens 12 --list");
    assert_eq!(status, 0, "{errors}");
    for line in wanted {
        assert!(listed.contains(line), "no `{line}` in\n{listed}");
    }
    listed
}

#[test]
fn a_dense_model_runs_each_matrix_once_a_step() {
    let listed = assert_lists(
        &llama(DENSE),
        &[
            "prompt 5 x rms_norm dtype=float32 batch_size=12 dim_size=32",
            "prompt 4 x gemm dtype=float32 M=12 K=32 N=32 transpose_b=true",
            "prompt 4 x gemm dtype=float32 M=12 K=32 N=16",
            // Two gates, two ups and the tied output projection.
            "prompt 5 x gemm dtype=float32 M=12 K=32 N=48",
            "generation 2 x gemm dtype=float32 M=1 K=48 N=32",
            "prompt 2 x swiglu dtype=float32 num_tokens=12 hidden_size=48",
            "prompt 4 x add ",
            "generation 2 x flash_attention dtype=float32 cache_dtype=same mode=decode batch_size=1 q_seq_len=1 cache_len=12 q_head_num=4 kv_head_num=2 head_dim=8",
        ],
    );
    assert_eq!(listed.lines().count(), 22, "{listed}");
}

#[test]
fn shares_come_from_the_stored_results_and_add_up() {
    let folder = llama(DENSE);
    let call = "--tokens 12 --max-time 0 --set dtype=bf16 -o results.jsonl";
    let (status, printed, errors) = bench(&folder, &format!("{call} --format json"));
    assert_eq!(status, 0, "{errors}");
    let summary: Value = serde_json::from_str(&printed).unwrap();
    let stored = fs::read_to_string(folder.path().join("results.jsonl")).unwrap();
    let mut records = stored
        .lines()
        .map(|line| serde_json::from_str::<Value>(line).unwrap());
    let norm = records
        .find(|record| record["op_name"] == "rms_norm")
        .unwrap();
    let number = |value: &Value| value.as_f64().unwrap();
    let lines = summary["steps"][0]["operators"].as_array().unwrap();
    let norms = &lines
        .iter()
        .find(|line| line["op_name"] == "rms_norm")
        .unwrap()["costs"][0];
    let is_near = |a: f64, b: f64| (a / b - 1.0).abs() < 1e-9;
    assert!(is_near(
        number(&norms["total(us)"]),
        5.0 * number(&norm["targets"]["latency(us)"])
    ));
    let sum = |key: &str| {
        lines
            .iter()
            .map(|line| number(&line["costs"][0][key]))
            .sum()
    };
    assert!(is_near(sum("share"), 1.0));
    assert!(is_near(
        sum("total(us)"),
        number(&summary["steps"][0]["totals"][0]["total(us)"])
    ));

    let (_, table, _) = bench(&folder, &format!("{call} --resume"));
    for words in [
        "in bfloat16",
        "A prompt of 12 tokens",
        "Attention K, V",
        "12 x 32 x 16",
        "Tokens a second",
    ] {
        assert!(table.contains(words), "no `{words}` in\n{table}");
    }
}

#[test]
fn what_cannot_be_derived_is_refused_with_the_way_on() {
    let (dense, bare) = (llama(DENSE), llama(DENSE));
    fs::remove_file(bare.path().join("config.json")).unwrap();
    let packed = llama(&[("model.layers.{}.mlp.up_proj.qweight", &[4, 48])]);
    for (model, arguments, status, words) in [
        (&bare, "", 1, "keep its config.json beside it"),
        (&packed, "", 1, "give the unquantised model"),
        (&dense, "--set dim_size=8", 2, "takes one dtype"),
        (&dense, "--set dtype=f16,f32", 2, "takes one dtype"),
        (&dense, "--tokens 0", 2, "--tokens"),
        (&dense, "softmax", 2, "cannot be used with"),
    ] {
        let (got, printed, errors) = bench(model, arguments);
        assert_eq!((got, printed.as_str()), (status, ""), "{errors}");
        assert!(errors.contains(words), "{errors}");
    }
}
