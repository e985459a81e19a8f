//! `tokenroof bench` as a user runs it. No test looks at how long anything takes.

use std::fs;

use assert_cmd::cargo::cargo_bin_cmd;
use serde_json::Value;

const TINY: &str = "--max-time 0 --set batch_size=2 --set dim_size=40";

/// The exit status, stdout and stderr.
fn bench(arguments: &str) -> (i32, String, String) {
    let done = cargo_bin_cmd!("tokenroof")
        .arg("bench")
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

fn lines(text: &str) -> Vec<Value> {
    text.lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect()
}

/// Every key's path, in order.
fn keys(value: &Value) -> Vec<String> {
    let members = value.as_object().into_iter().flatten();
    members
        .flat_map(|(key, inner)| {
            keys(inner)
                .into_iter()
                .chain([String::new()])
                .map(move |rest| format!("{key}/{rest}"))
        })
        .collect()
}

#[test]
fn a_run_prints_a_table_and_replaces_the_result_file() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("mine.jsonl");
    fs::write(&file, include_str!("fixtures/results-v1.jsonl")).unwrap();
    let (status, out, err) = bench(&format!(
        "softmax COS {TINY} --set dtype=FP16 --threads 1 --isa scalar -o {}",
        file.display()
    ));
    assert_eq!(status, 0, "{err}");
    assert!(
        out.contains("1 thread, scalar, copy ") && out.contains("float16 batch_size=2 dim_size=40"),
        "{out}"
    );
    assert_eq!(out.matches(" pass\n").count(), 2);

    let records = lines(&fs::read_to_string(&file).unwrap());
    assert_eq!(
        records
            .iter()
            .map(|record| &record["op_name"])
            .collect::<Vec<_>>(),
        ["softmax", "cos"]
    );
    let (targets, roofline) = (&records[0]["targets"], &records[0]["roofline"]);
    assert_eq!(targets["io_bytes(B)"], 320);
    let number = |value: &Value| value.as_f64().unwrap();
    let least_us = (0.32 / number(&roofline["limits"]["copy_bw(GB/s)"]))
        .max(0.16 / number(&roofline["limits"]["read_bw(GB/s)"]));
    assert!(
        (number(&roofline["fraction"]) * number(&targets["latency(us)"]) / least_us - 1.0).abs()
            < 1e-5
    );
}

#[test]
fn results_of_format_1_still_open_and_their_keys_are_still_written() {
    let fixture = concat!(
        env!("CARGO_MANIFEST_DIR"),
        "/tests/fixtures/results-v1.jsonl"
    );
    let stored = lines(&fs::read_to_string(fixture).unwrap());
    let written = keys(&lines(&bench(&format!("cos {TINY} --format json")).1)[0]);
    assert_eq!(
        keys(&stored[0])
            .into_iter()
            .find(|key| !written.contains(key)),
        None
    );

    let compared = cargo_bin_cmd!("tokenroof")
        .args(["compare", fixture, "--format", "csv"])
        .assert()
        .success();
    let table = String::from_utf8_lossy(&compared.get_output().stdout);
    assert_eq!(table.lines().count(), 1 + stored.len());
    assert!(
        table.contains(&stored[0]["targets"]["latency(us)"].to_string()),
        "{table}"
    );
}

#[test]
fn a_case_too_large_for_memory_is_refused_and_the_others_run() {
    let (status, out, err) =
        bench("cos --max-time 0 --set batch_size=2000000000,1 --set dim_size=100000 --format json");
    assert_eq!(status, 1);
    assert!(err.contains("needs 1.60 PB of memory"), "{err}");
    let [refused, ran] = lines(&out).try_into().unwrap();
    assert!(refused["error"].is_string() && refused.get("targets").is_none());
    assert_eq!(ran["check"]["status"], "pass");
}

#[test]
fn the_largest_parameters_overflow_nothing() {
    for line in bench("--list").1.lines() {
        let mut words = line.split(' ');
        let operator = words.next().unwrap();
        let sizes = words
            .filter_map(|word| word.split_once('='))
            .filter(|(key, _)| {
                key.ends_with("_size") || key.ends_with("_dim") || key.ends_with("_len")
            });
        let must_stay_small = [
            "ep_size",
            "rope_dim",
            if line.contains("mode=") {
                "batch_size"
            } else {
                ""
            },
        ];
        let sizes = sizes.filter(|(key, _)| !must_stay_small.contains(key));
        let settings: String = sizes
            .map(|(key, _)| format!(" --set {key}=2147483647"))
            .collect();
        let (status, _, err) = bench(&format!("{operator}{settings}"));
        assert!(
            (status == 1 && err.contains("of memory")) || (status == 2 && err.contains("must")),
            "{operator}: {err}"
        );
    }
}

#[test]
fn the_list_has_the_standard_shapes_and_sweeps() {
    let (_, out, _) = bench("--list");
    assert_eq!(out.lines().count(), 14);
    assert!(out.contains("\ntopk dtype=bfloat16 batch_size=1024 dim_size=16384 k=16\n"));
    assert_eq!(
        bench("cos topk --list --set k=1,2,3 --set dtype=f32,bf16")
            .1
            .lines()
            .count(),
        8
    );

    let (status, out, err) = bench("--list --set dtype=float32");
    assert_eq!((status, out.lines().count()), (0, 13));
    assert!(
        err.starts_with("warning: skipping moe_quant_group_gemm: dtype must be int8"),
        "{err}"
    );
}

#[test]
fn wrong_calls_say_what_to_write() {
    for (arguments, advice) in [
        ("sofmax", "did you mean `softmax`?"),
        ("kv_cache", "did you mean `store_kv_cache`?"),
        ("softmax dim_size=4", "`--set dim_size=4`"),
        ("zzz", "choose from cos, sin, exp"),
        ("softmax --set dimsize=4", "did you mean `dim_size`?"),
        ("--set dim_size", "KEY=VALUE"),
        ("--set dim_size=0", "from 1 to"),
        ("--set dim_size=-3", "not `-3`"),
        ("--set dtype=float64", "float32 or float16 or bfloat16"),
        ("topk --set k=1 --set k=2", "k=A,B"),
        ("topk --set dim_size=4", "k must be at most dim_size"),
        (
            "moe_quant_group_gemm --set num_tokens=1",
            "at least ep_size",
        ),
        ("--backend cpuu", "did you mean `cpu`?"),
        ("--isa mmx", "scalar"),
        ("--max-time=-1", "number of seconds"),
    ] {
        let (status, out, err) = bench(arguments);
        assert_eq!((status, out.as_str()), (2, ""), "{arguments}");
        assert!(err.contains(advice), "{arguments}: {err}");
    }
}

#[test]
fn an_unwritable_result_file_is_reported_before_anything_runs() {
    let (status, out, err) = bench("-o no-such-folder/mine.jsonl");
    assert_eq!((status, out.as_str()), (1, ""));
    assert!(
        err.contains("cannot write no-such-folder/mine.jsonl"),
        "{err}"
    );
}

#[test]
fn a_closed_pipe_does_not_cut_the_result_file_short() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("results.jsonl");
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let mut command = std::process::Command::new(env!("CARGO_BIN_EXE_tokenroof"));
    command
        .args(format!("bench cos sin {TINY} --format json -o").split(' '))
        .arg(&file);
    assert!(command.stdout(writer).output().unwrap().status.success());
    assert_eq!(lines(&fs::read_to_string(file).unwrap()).len(), 2);
}
