//! Plans against what a real llama.cpp allocates when it is started as advised.

use std::path::Path;
use std::process::Command;

use serde_json::Value as Json;

use crate::llama;
use crate::support::{Home, Run, assert_says};
use crate::traces::number;

const MIB: f64 = (1 << 20) as f64;
const OPTIONS: &str = "--memory 16GB --memory-speed 10GB/s --disk-speed 1GB/s --format json";

fn home(vulkan_devices: &str) -> Home {
    let driver = llama::tool("TOKENROOF_TEST_VULKAN");
    let home = Home::new().set("VK_ICD_FILENAMES", driver.to_str().unwrap());
    home.set("GGML_VK_VISIBLE_DEVICES", vulkan_devices)
}

fn plan(home: &Home, model: &Path, options: &str, program: &str, flags: &str) -> Json {
    let mut command = home.command(&format!("plan {OPTIONS} {options}"));
    command.arg(model).arg("--").arg(llama::program(program));
    Run::of(command.args(flags.split_whitespace()))
        .succeeds()
        .json()
}

/// The log's buffers, in bytes, as `(device, kind, size)`, once the advised command has its contexts.
fn buffers(home: &Home, plan: &Json, contexts: usize) -> Vec<(String, String, f64)> {
    let words: Vec<String> = serde_json::from_value(plan["advice"]["command"].clone()).unwrap();
    let mut command = Command::new(&words[0]);
    command.args(&words[1..]).arg("--no-warmup");
    let ours = home.command("");
    command.envs(
        ours.get_envs()
            .filter_map(|(name, value)| Some((name, value?))),
    );
    let log = llama::log_of_loading(command.current_dir(home.path("")), contexts);
    log.iter()
        .filter_map(|line| {
            let (before, size) = line.split_once(" buffer size = ")?;
            let mut names = before
                .rsplit(' ')
                .filter(|word| !word.is_empty())
                .map(String::from);
            let size: f64 = size.split_whitespace().next()?.parse().ok()?;
            let kind = names.next()?;
            Some((names.next()?, kind, size * MIB))
        })
        .collect()
}

#[test]
#[ignore = "needs llama.cpp; scripts/test runs it"]
fn the_planned_buffers_are_those_that_llama_cpp_allocates() {
    let (home, model) = (home(""), llama::tiny_model());
    for flags in [
        "",
        "-ub 1024",
        "-np 4",
        "-fa off",
        "-ctk q8_0 --log-file log",
    ] {
        let plan = plan(&home, &model, "-c 32k", "llama-completion", flags);
        assert_eq!(plan["sized_by_llama_cpp"], true, "{plan:#}");
        assert!(!home.path("log").exists());
        let buffers = buffers(&home, &plan, 1);
        for (key, kind) in [("kv_bytes", "KV"), ("compute_bytes", "compute")] {
            let taken: f64 = buffers
                .iter()
                .filter(|it| it.1 == kind)
                .map(|it| it.2)
                .sum();
            let planned = number(&plan["host"][key]);
            assert!(
                taken > 0.0 && (planned - taken).abs() < 0.02 * MIB,
                "{flags}: {planned} for {buffers:?}"
            );
        }
    }
}

#[test]
#[ignore = "needs llama.cpp and Vulkan; scripts/test runs it"]
fn an_advised_server_loads_within_each_gpus_memory() {
    let folder = llama::folder();
    let model = folder.path().join("m.gguf");
    llama::write_model(&model, &["--width", "256", "--layers", "6"]);
    let cases = [
        ("0", &[30][..]),
        ("0", &[55]),
        ("0", &[1]),
        ("0,0", &[45, 50]),
    ];
    for (devices, megabytes) in cases {
        let home = home(devices);
        let vram =
            Vec::from_iter(megabytes.iter().map(|size| format!("--vram {size}MB"))).join(" ");
        let plan = plan(&home, &model, &vram, "llama-server", "--host s.sock");
        assert_eq!(
            (&plan["sized_by_llama_cpp"], &plan["slots"]),
            (&true.into(), &4.into()),
            "{plan:#}"
        );
        let buffers = buffers(&home, &plan, 1);
        for (index, &size) in megabytes.iter().enumerate() {
            let own = buffers.iter().filter(|it| it.0 == format!("Vulkan{index}"));
            let taken: f64 = own.map(|it| it.2).sum();
            let planned = number(&plan["gpus"][index]["total_bytes"]);
            assert!(
                taken <= f64::from(size) * 1e6 && (taken - planned).abs() < 0.1 * MIB,
                "{vram}: {planned} for {buffers:?}"
            );
            assert_eq!(taken > 0.0, size > 1);
        }
    }
}

#[test]
#[ignore = "needs llama.cpp and Vulkan; scripts/test runs it"]
fn a_draft_is_divided_among_gpus_as_llama_cpp_divides_it() {
    let (home, model) = (home("0,0"), llama::tiny_model());
    let flags = format!("--host s.sock -md {}", model.display());
    let plan = plan(
        &home,
        &model,
        "-c 512 --vram 30MB --vram 90MB",
        "llama-server",
        &flags,
    );
    let buffers = buffers(&home, &plan, 2);
    // Real GPUs overlap four micro-batches, and the software one does not.
    let overlap = 8.0 * MIB;
    for index in 0..2 {
        let own = buffers.iter().filter(|it| it.0 == format!("Vulkan{index}"));
        let taken: f64 = own.map(|it| it.2).sum();
        let planned = number(&plan["gpus"][index]["total_bytes"]);
        assert!(
            taken > 0.0 && (taken..taken + overlap).contains(&planned),
            "{planned} for {buffers:?}"
        );
    }
}

#[test]
#[ignore = "needs llama.cpp; scripts/test runs it"]
fn a_model_that_the_users_llama_cpp_rejects_is_said_to_be() {
    let home = home("").file("m.gguf", tokenroof_testkit::models::mixture().bytes());
    let plan = plan(
        &home,
        &home.path("m.gguf"),
        "-c 512",
        "llama-completion",
        "",
    );
    assert_eq!(plan["sized_by_llama_cpp"], false);
    assert_says(&plan["notes"].to_string(), &["could not set this model up"]);
}

#[test]
#[ignore = "needs llama-cpp-python; scripts/test runs it"]
fn llama_cpp_python_takes_its_advice() {
    let home = Home::new();
    let mut command = home.command(&format!("plan {OPTIONS} -c 1024 --kv-type q8_0"));
    let plan = Run::of(command.arg(llama::tiny_model()).args(["--", "python"]))
        .succeeds()
        .json();
    let script = format!(
        "import llama_cpp; {}",
        plan["advice"]["python_line"].as_str().unwrap()
    );
    let mut python = Command::new(llama::tool("TOKENROOF_TEST_LLAMA_PYTHON"));
    let log = Run::of(python.args(["-c", &script])).succeeds().err;
    let cache = format!(
        "KV buffer size = {:.2} MiB",
        number(&plan["host"]["kv_bytes"]) / MIB
    );
    assert_says(&log, &[&cache]);
}

#[test]
#[ignore = "needs llama.cpp; scripts/test runs it"]
#[cfg(target_arch = "x86_64")]
fn no_speed_is_predicted_for_a_build_without_avx2() {
    let (home, model) = (home(""), llama::tiny_model());
    let mut completion = Command::new(llama::program("llama-completion"));
    completion
        .arg("-m")
        .arg(&model)
        .args(["-i", "-p", "a", "-no-cnv"]);
    let log = llama::log_until(&mut completion, "system_info", 1);
    let is_slow = is_x86_feature_detected!("avx2") && !log.last().unwrap().contains("AVX2 = 1");

    let mut command = home.command("plan --gpu none --format json");
    command
        .arg(model)
        .arg("--")
        .arg(llama::program("llama-completion"));
    let plan = Run::of(&mut command).succeeds().json();
    assert_eq!(
        plan["caveats"][0]["kind"] == "build_lacks_avx2",
        is_slow,
        "{plan:#}"
    );
    assert_eq!(plan["prediction"]["tokens_per_second"].is_null(), is_slow);
}
