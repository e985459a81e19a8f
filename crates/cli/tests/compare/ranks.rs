//! What is said of a job's ranks.

use serde_json::json;

use crate::support::*;

fn job(names: &[&str]) -> Folder {
    let folder = Folder::with(&[]);
    for (name, content) in names.iter().flat_map(|name| job_files(name)) {
        folder.write(&name, &content);
    }
    folder
}

#[test]
fn the_slowest_rank_and_an_outlier_are_named() {
    let folder = job(&["out/a"]);
    let ran = folder.compare("out/a.jsonl");
    assert_has(&ran.stdout, "cos 103.00 1.0% 9.7% 3 sin 40.00 1.0% 25% 2");
    assert_has(&ran.stdout, "The slowest is rank 2 on node2: 1.42x");
    assert_eq!(
        ran.stderr,
        "warning: GPU: rank 2 on node2 is an outlier in sin (own, 2.00x)\n"
    );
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
fn one_job_is_judged_against_another() {
    let folder = job(&["a", "b"]);
    assert_has(
        &folder.compare("a.jsonl b.jsonl --fail-slower 5%").stderr,
        "no regression in 2",
    );
}

#[test]
fn a_missing_or_failed_rank_is_named() {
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
