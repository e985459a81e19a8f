//! `bench` on the ggml of a real llama.cpp.
#![cfg(target_os = "linux")]

#[path = "../llama/mod.rs"]
mod llama;

use std::ffi::OsStr;
use std::process::Command;

use serde_json::Value;
use tokenroof_ops::formats::NAMES;

const SMALL: &str = "--set K=512 --set N=32 --set layout=each --set cache=warm";

struct Ran {
    code: i32,
    out: String,
    errors: String,
}

fn tokenroof(arguments: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_tokenroof"));
    command.args(arguments.split_whitespace());
    command
}

fn bench(arguments: &str) -> Command {
    let mut command = tokenroof(&format!(
        "bench --max-time 0 --threads 1 {arguments} --ggml"
    ));
    command.arg(llama::program(""));
    command
}

impl Ran {
    #[track_caller]
    fn of(command: &mut Command, code: i32) -> Self {
        let ended = command.output().unwrap();
        let [out, errors] = [ended.stdout, ended.stderr].map(|it| String::from_utf8(it).unwrap());
        let ran = Self {
            code: ended.status.code().unwrap(),
            out,
            errors,
        };
        assert_eq!(ran.code, code, "{}{}", ran.out, ran.errors);
        ran
    }

    fn records(&self) -> Vec<Value> {
        self.out
            .lines()
            .map(|line| serde_json::from_str(line).unwrap())
            .collect()
    }
}

#[track_caller]
fn passed(command: &mut Command) -> Vec<Value> {
    let records = Ran::of(command.args(["--format", "json"]), 0).records();
    assert!(records.iter().all(|it| it["check"]["status"] == "pass"));
    records
}

#[test]
#[ignore = "needs llama.cpp"]
fn ggmls_products_agree_with_our_reference_for_every_type() {
    let types = NAMES.join(",");
    let experts = "--set num_experts=4 --set topk=2";
    let records = passed(&mut bench(&format!(
        "mul_mat mul_mat_id {SMALL} {experts} --set M=1,9 --set dtype={types}"
    )));
    let by = |provider| {
        records
            .iter()
            .filter(|it| it["provider"] == provider)
            .count()
    };
    assert_eq!(by("ggml"), 4 * NAMES.len());
}

#[test]
#[ignore = "needs llama.cpp"]
fn standard_operators_run_and_gemm_takes_ggmls_types() {
    let names = "cos exp add silu gelu softmax topk rms_norm layer_norm reduce_sum";
    let records = passed(&mut bench(&format!(
        "{names} --set batch_size=64 --set dim_size=256"
    )));
    assert_eq!(records.len(), names.split(' ').count());
    let records = passed(&mut bench(
        "gemm --set dtype=q6_K --set M=2 --set K=256 --set N=64",
    ));
    assert_eq!(records[0]["op_name"], "mul_mat");
    assert_eq!(
        records[0]["targets"]["read_bytes(B)"],
        64 * 210 + 2 * 256 * 4
    );
}

#[test]
#[ignore = "needs llama.cpp"]
fn a_wrong_crashing_or_hanging_kernel_fails_and_the_others_go_on() {
    for (fault, error) in [
        ("WRONG", "wrong output"),
        ("CRASHES", "a planted assertion"),
        ("HANGS", "raise --timeout"),
    ] {
        let folder = llama::folder();
        let options = format!("-shared -fPIC -D{fault}");
        let library = llama::compile(
            include_str!("kernel.cpp"),
            folder.path().join("kernel.so"),
            &options,
        );
        let mut command = bench(
            &format!("mul_mat {SMALL} --set dtype=q6_K,q5_0 --timeout 8 --format json")
                .replace("each", "plain"),
        );
        let records = Ran::of(command.env("LD_PRELOAD", library), 1).records();
        assert!(
            records[0]["error"].as_str().unwrap().contains(error),
            "{}",
            records[0]
        );
        assert!(records[0]["targets"].is_null());
        assert_eq!(records[1]["check"]["status"], "pass");
    }
}

#[test]
#[ignore = "needs llama.cpp"]
fn builds_come_out_side_by_side() {
    let mut command = bench(&format!("mul_mat {SMALL} --set dtype=q5_0"));
    let records = passed(command.arg("--ggml").arg(llama::program("")));
    assert_eq!(
        Vec::from_iter(records.iter().map(|it| &it["provider"])),
        ["build1", "build2"]
    );
}

#[test]
#[ignore = "needs llama.cpp and software Vulkan"]
fn another_device_is_chosen_by_its_name() {
    let mut command = bench(&format!(
        "mul_mat {SMALL} --set dtype=q8_0 --backend ggml:Vulkan0"
    ));
    llama::on_vulkan(&mut command);
    assert_eq!(passed(&mut command)[0]["backend"], "ggml:Vulkan0");
    let ran = Ran::of(&mut bench("mul_mat --backend ggml:Abacus"), 1);
    assert!(ran.errors.contains("ggml:CPU"), "{}", ran.errors);
}

#[test]
fn a_folder_without_ggml_is_named_with_the_next_step() {
    let folder = llama::folder();
    let ran = Ran::of(tokenroof("bench mul_mat --ggml").arg(folder.path()), 1);
    assert!(ran.errors.contains(folder.path().to_str().unwrap()));
    assert!(ran.errors.contains("-DBUILD_SHARED_LIBS=ON"));
}

/// Of each line, the operator and how often it is called.
fn products(step: &Value) -> Vec<(String, u64)> {
    let mut counts = std::collections::BTreeMap::new();
    for line in step["operators"].as_array().unwrap() {
        assert!(line["costs"][0].is_object(), "{line}");
        *counts
            .entry(line["op_name"].as_str().unwrap().to_owned())
            .or_default() += line["count"].as_u64().unwrap();
    }
    counts
        .into_iter()
        .filter(|(name, _)| name != "row_op")
        .collect()
}

#[test]
#[ignore = "needs llama.cpp"]
fn a_trace_is_replayed_whole_and_has_the_products_that_its_models_header_gives() {
    let (folder, model) = (llama::folder(), llama::tiny_model());
    let trace = folder.path().join("run.trace");
    let program = llama::program("llama-completion");
    let mut command = tokenroof("trace --no-speeds -o");
    command.args([
        trace.as_os_str(),
        OsStr::new("--"),
        program.as_os_str(),
        OsStr::new("-m"),
        model.as_os_str(),
    ]);
    Ran::of(
        command.args("-p Once -n 6 -t 1 -no-cnv --ignore-eos".split(' ')),
        0,
    );

    let [replayed, derived] = [("--trace", &trace), ("--model", &model)].map(|(flag, path)| {
        let mut command = bench(if flag == "--model" {
            "--format json --tokens 1"
        } else {
            "--format json"
        });
        Ran::of(command.arg(flag).arg(path), 0).records()[0]["steps"][1].take()
    });
    assert!(replayed["unreplayed"].is_null(), "{replayed}");
    assert!(replayed["traced(us)"].as_f64().unwrap() > 0.0);
    assert_eq!(products(&replayed), products(&derived));
    assert!(products(&replayed).contains(&("mul_mat_id".to_owned(), 3 * llama::LAYERS as u64)));

    let mut command = tokenroof("diff --format markdown --fail-slower 0%");
    let ran = Ran::of(command.args([&trace, &trace]), 0);
    assert!(ran.out.contains("|--:|") && !ran.out.contains(folder.path().to_str().unwrap()));
}
