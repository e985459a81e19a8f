//! Against a real llama.cpp and libCacheSim.

use std::fmt::Write;
use std::process::Command;

use tokenroof_trace::{Phase, Reader, Source};

use crate::llama;
use crate::support::{Home, Run, assert_says};
use crate::traces::{assert_near, json, number};

const GENERATE: &str = "-p hello -c 512 -t 1 -s 1 -no-cnv --ignore-eos";

/// `tokenroof`, with `before` and `after` around llama.cpp and the tiny model.
fn with_llama(home: &Home, before: &str, after: &str) -> Run {
    let mut command = home.command(before);
    command.arg("--").arg(llama::program("llama-completion"));
    command
        .arg("-m")
        .arg(llama::tiny_model())
        .args(after.split(' '));
    Run::of(&mut command)
}

fn trace(home: &Home, name: &str, flags: &str) {
    let before = format!("trace --no-speeds -o {name}");
    with_llama(home, &before, &format!("{GENERATE} {flags}")).succeeds();
}

#[test]
#[ignore = "needs llama.cpp and libCacheSim; scripts/test runs it"]
fn plain_lru_misses_as_often_as_libcachesims() {
    let home = Home::new();
    trace(&home, "t", "-n 60");
    let mut reader = Reader::open(&home.path("t")).unwrap();
    let (mut lines, mut accesses, mut largest) = (String::new(), Vec::new(), 0);
    while let Some(step) = reader.next_step().unwrap() {
        step.accesses(reader.info(), &mut accesses);
        accesses.retain(|access| step.graph.nodes[access.node as usize].op != "GET_ROWS");
        for access in accesses.iter().filter(|_| step.phase != Phase::Warmup) {
            writeln!(lines, "{} {}", access.file_offset, access.bytes).unwrap();
            largest = largest.max(access.bytes);
        }
    }
    let home = home.file("accesses", lines);
    let plan = json(&home, "plan t");
    assert_eq!(plan["curves"][0]["policy"], "plain_lru");
    // libCacheSim turns away an item that is larger than the cache; a model cannot do without it.
    let points = plan["curves"][0]["points"].as_array().unwrap().iter();
    let points: Vec<_> = points
        .filter(|point| point["ram_bytes"].as_u64() >= Some(largest))
        .collect();

    let mut python = Command::new(llama::tool("TOKENROOF_TEST_PYTHON"));
    python
        .arg("-c")
        .arg(include_str!("lru.py"))
        .arg(home.path("accesses"));
    python.args(points.iter().map(|point| point["ram_bytes"].to_string()));
    let theirs = Run::of(&mut python).succeeds().out;
    let mut ours: Vec<_> = points
        .iter()
        .map(|point| point["total_misses"].to_string())
        .collect();
    assert_eq!(ours, Vec::from_iter(theirs.lines()));
    ours.dedup();
    assert!(ours.len() >= 8, "{ours:?}");
}

#[test]
#[ignore = "needs llama.cpp; scripts/test runs it"]
fn the_disk_is_timed_for_a_trace_without_speeds() {
    let (home, folder) = (Home::new(), llama::folder());
    let model = folder.path().join("m.gguf");
    llama::write_model(&model, &["--width", "384"]);
    let mut command = home.command("trace --no-speeds -o t --");
    command
        .arg(llama::program("llama-completion"))
        .arg("-m")
        .arg(&model);
    Run::of(command.args(GENERATE.split(' ')).args(["-n", "4"])).succeeds();
    let disk_speed = |line| json(&home, line)["speeds"]["disk_bytes_per_second"].take();
    assert!(disk_speed("plan t").is_null());
    assert!(number(&disk_speed("plan t --measure-disk 1")) > 0.0);
    let needing_the_disk = json(&home, "plan t --ram 50%");
    assert!(number(&needing_the_disk["prediction"]["disk_seconds"]["expected"]) > 0.0);
    assert!(
        !needing_the_disk["caveats"]
            .to_string()
            .contains("brief_disk_reading")
    );
}

#[test]
#[ignore = "needs llama.cpp; scripts/test runs it"]
fn what_differs_between_real_runs_is_named() {
    let home = Home::new();
    trace(&home, "a", "-n 4 -fa on");
    trace(&home, "b", "-n 4 -fa off -ctk q8_0");
    let aspects = |line| {
        let mut phases = json(&home, line)["phases"].take();
        let mut phases = phases.as_array_mut().unwrap().iter_mut();
        let changes = phases.find(|phase| phase["phase"] == "generate").unwrap()["changes"].take();
        let aspects = changes
            .as_array()
            .unwrap()
            .iter()
            .map(|change| change["aspect"].as_str().unwrap());
        // The disk's reads depend on what else has run.
        Vec::from_iter(aspects.filter(|&aspect| aspect != "disk")).join(" ")
    };
    assert_eq!(aspects("diff a b"), "flash_attention kv_type command");
    assert_eq!(aspects("diff a a"), "");
}

#[test]
#[ignore = "needs llama.cpp; scripts/test runs it"]
fn a_trace_and_its_model_agree_on_memory_and_llama_cpp_takes_the_advice() {
    let home = Home::new().file("m.gguf", std::fs::read(llama::tiny_model()).unwrap());
    trace(&home, "t", "-n 4");
    let whole = json(&home, "plan t --vram 1GB")["gpu"]["total_bytes"].take();
    // The driver's share of this leaves too little for every expert.
    let options = format!("--ram 1GB --vram {whole} --memory-speed 1GB/s --disk-speed 1GB/s");
    let traced = json(&home, &format!("plan t {options}"));
    let alone = json(&home, &format!("plan m.gguf -c 512 {options}"));
    for side in ["host", "gpu"] {
        assert_near(
            &traced[side]["total_bytes"],
            number(&alone[side]["total_bytes"]),
            0.001,
        );
    }
    let flags = traced["advice"]["flags_line"].as_str().unwrap();
    assert_says(flags, &["-ngl", "--n-cpu-moe"]);
    trace(&home, "advised", &format!("-n 1 {flags}"));
}

#[test]
#[ignore = "needs llama.cpp; scripts/test runs it"]
fn a_trial_runs_every_candidate() {
    let run = with_llama(
        &Home::new(),
        "plan --try --rounds 3 --format json",
        &format!("{GENERATE} -n 2"),
    );
    let trial = run.succeeds().json();
    let candidates = trial["candidates"].as_array().unwrap();
    assert!(candidates.len() >= 2, "{trial:#}");
    for candidate in candidates {
        assert!(
            candidate["failure"].is_null() && number(&candidate["tokens_per_second"]) > 0.0,
            "{candidate:#}"
        );
    }
}

#[test]
#[ignore = "needs llama.cpp; scripts/test runs it"]
fn a_command_that_cannot_be_timed_ends_the_trial_with_the_reason() {
    let home = Home::new().set("PATH", "/usr/bin:/bin");
    with_llama(&home, "plan --try", "--no-such-flag").fails(&["cannot be timed", "--no-such-flag"]);
    home.run("plan --try --time-limit 1 -- sleep 600")
        .fails(&["had not ended after 1 s"]);
    home.run("plan --try -- true").fails(&["never called ggml"]);
    assert_eq!(home.run("plan --try -- bin/llama-server").status, Some(2));
}
