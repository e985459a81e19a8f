//! A job's result files as one device.

use serde_json::{Value, json};

use crate::support::*;

fn on_rank(number: usize, operator: &str, time_us: f64) -> Value {
    let rank = json!({"number": number, "world_size": 4, "local": number, "host": format!("node{number}")});
    let record = with(timed("GPU", "own", operator, time_us), "rank", rank);
    with(record, "backend", json!(format!("cuda:{number}")))
}

/// Rank 2 is slow at `sin`.
fn job(names: &[&str]) -> Folder {
    let folder = Folder::with(&[]);
    for name in names {
        for (number, sin_us) in [20.0, 21.0, 40.0, 19.0].into_iter().enumerate() {
            let cos = on_rank(number, "cos", 100.0 + number as f64);
            let sin = on_rank(number, "sin", sin_us);
            folder.write(
                &format!("{name}.rank{number}.jsonl"),
                &format!("{cos}\n{sin}\n"),
            );
        }
    }
    folder
}

#[test]
fn the_slowest_rank_counts_and_an_outlier_is_flagged() {
    let folder = job(&["out/a"]);
    let each = "out/a.rank3.jsonl out/a.rank0.jsonl out/a.rank1.jsonl out/a.rank2.jsonl";
    for files in ["out/a.jsonl", "out", each] {
        let ran = folder.compare(files);
        assert_has(&ran.stdout, "cos 103.00 1.0% 9.7% 3 sin 40.00 1.0% 25% 2");
        assert_has(&ran.stdout, "The slowest is rank 2 on node2: 1.42x");
        assert_eq!(
            ran.stderr,
            "warning: GPU: rank 2 on node2 is an outlier in sin (own, 2.00x)\n"
        );
    }
    let comparison = folder.json("out");
    assert_eq!(comparison["devices"][0]["job"]["slowest_rank"], 2);
    let sin = &comparison["tables"][0]["columns"][0]["results"][1];
    assert_eq!(
        sin["ranks"][2],
        json!({"rank": 2, "latency_us": 40.0, "outlier": true})
    );
    assert!(folder.stdout("out --format csv").ends_with(",2,2\n"));
}

#[test]
fn two_jobs_stay_two_runs() {
    let folder = job(&["a", "b"]);
    assert_has(
        &folder.compare("a.jsonl b.jsonl --fail-slower 5%").stderr,
        "no regression in 2",
    );
    let apart = folder.json("a.rank0.jsonl b.rank1.jsonl");
    assert_eq!(apart["devices"].as_array().unwrap().len(), 2);
}

#[test]
fn a_missing_or_failed_rank_is_not_passed_over() {
    let folder = job(&["a"]);
    folder.write("a.rank0.jsonl", "");
    let failure = with(on_rank(1, "cos", 1.0), "error", json!("out of memory"));
    folder.write("a.rank1.jsonl", &failure.to_string());
    let ran = folder.compare("a.jsonl");
    assert_has(&ran.stdout, "cos failed in GPU own: rank 1: out of memory");
    assert_has(&ran.stderr, "no results from rank 0 of 4");
    assert_has(&ran.stderr, "some ranks lack 1 result");
}

#[test]
fn another_tools_collective_has_its_rates_and_ranks() {
    let record = json!({
        "op_name": "all_reduce", "sku_name": "Card", "provider": "base",
        "arguments": {"arg_type": "llm", "world_size": 2, "dtype": "float32", "num_tokens": 5, "hidden_size": 50},
        "targets": {
            "latency(us)": 4, "algo_size(B)": 1000, "bus_size(B)": 1000.0, "algo_bw(GB/s)": 0.25,
            "bus_bw(GB/s)": 0.25, "latency_list(us)": [4, 4.5],
        },
    });
    let text = Folder::with(&[("a", &[record])]).stdout("a");
    assert_has(&text, "all_reduce 4.00 0.250 0.250");
    assert_has(&text, "The slowest is rank 1: 1.1");
    assert_has(
        &text,
        "all_reduce has dtype=float32 batch_size=5 dim_size=50.",
    );
}

#[test]
fn collectives_have_a_table_of_their_own() {
    let device = |name, library| {
        [
            timed(name, library, "all_reduce", 7.0),
            timed(name, "own", "cos", 20.0),
            timed(name, "eager", "cos", 40.0),
        ]
    };
    let folder = Folder::with(&[("a", &device("A", "nccl")), ("b", &device("B", "hccl"))]);
    assert_has(&folder.stdout("a"), "speed-up over own");
    assert_has(&folder.stdout("a b"), "With nccl on A; hccl on B");
    assert_has(&folder.stdout("a b --format markdown"), "| 7.00 | 7.00 |");
}
