use serde_json::{Value as Json, json};
use tokenroof_testkit::models::mixture;
use tokenroof_trace::{Fact, Phase, Speeds};

use crate::support::{Home, assert_says, safetensors};
use crate::traces::{
    LAYERS, SLICE_BYTES, Trace, assert_near, home, json, mixture_with_long_heads, number,
};

pub(crate) fn at_budget<'a>(plan: &'a Json, policy: &str) -> &'a Json {
    let mut curves = plan["at_budget"].as_array().unwrap().iter();
    &curves.find(|curve| curve["policy"] == policy).unwrap()["points"][0]
}

fn caveats(plan: &Json) -> Vec<&str> {
    let caveats = plan["caveats"].as_array().unwrap().iter();
    caveats
        .map(|caveat| caveat["kind"].as_str().unwrap())
        .collect()
}

#[test]
fn traces_that_fit_are_planned_for_together_and_need_no_command() {
    let plan = json(
        &home([&Trace::new(1), &Trace::new(2)]),
        "plan a b --ram 100%",
    );
    assert_eq!(
        (&plan["traces"], &plan["advice"]["kind"]),
        (&json!(2), &json!("fits"))
    );
    assert_eq!(plan["advice"]["command_line"], Json::Null);
}

#[test]
fn a_run_at_the_memorys_speed_is_left_alone_and_follows_that_speed() {
    let mut trace = Trace::new(1);
    trace.speeds.memory_bytes_per_second = Some(20e9);
    let home = home([&trace, &Trace::new(1)]);
    assert_says(
        &home.run("plan a --ram 1GB").succeeds().out,
        &["already near the limit"],
    );
    assert_eq!(
        json(&home, "plan b --ram 1GB")["advice"]["near_the_limit"],
        false
    );
    let faster = json(&home, "plan a --ram 1GB --memory-speed 40GB/s");
    assert_near(
        &faster["prediction"]["tokens_per_second"]["expected"],
        2.0 / trace.seconds_a_token(),
        0.05,
    );
}

#[test]
fn the_least_budget_misses_every_expert_and_a_byte_less_fits_nothing() {
    let home = home([&Trace::new(1)]);
    let too_small = json(&home, "plan a --ram 10MB");
    assert_eq!(too_small["advice"]["kind"], "too_small");
    let least = too_small["advice"]["ram_to_run_bytes"].as_u64().unwrap();
    assert_eq!(
        json(&home, &format!("plan a --ram {}", least - 1))["advice"]["kind"],
        "too_small"
    );
    let plan = json(&home, &format!("plan a --ram {least}"));
    assert_eq!(plan["advice"]["kind"], "run");
    let every_expert = f64::from(LAYERS) * 8.0 * 3.0 * SLICE_BYTES;
    assert_near(
        &plan["prediction"]["disk_bytes"]["expected"],
        every_expert,
        1e-9,
    );
    assert!(number(&plan["prediction"]["disk_seconds"]["expected"]) > every_expert / 1e9);

    // What it says would fit, does.
    let text = too_small["advice"]["text"].as_str().unwrap();
    assert_says(
        text,
        &[
            "98.9 MB of RAM under `tokenroof run`",
            "194 MB of RAM for all",
        ],
    );
    let vram = &too_small["advice"]["vram_to_fit_bytes"];
    assert_eq!(
        json(&home, &format!("plan a --ram 10MB --vram {vram}"))["advice"]["kind"],
        "fits"
    );
}

#[test]
fn a_speed_that_was_not_measured_is_asked_for() {
    let mut trace = Trace::new(1);
    trace.speeds = Speeds::default();
    let home = home([&trace]);
    assert_says(
        &home.run("plan a --ram 130MB").succeeds().out,
        &["No speed is predicted without --disk-speed"],
    );
    let seconds = |speeds| {
        let plan = json(&home, &format!("plan a --ram 130MB {speeds}"));
        number(&plan["prediction"]["disk_seconds"]["expected"])
    };
    assert!(seconds("--disk-speed 100MB/s") > 2.0 * seconds("--disk-speed 1GB/s"));
    assert!(
        seconds("--disk-speed 1GB/s --disk-latency 8ms") > seconds("--disk-speed 1GB/s") + 0.02
    );
    // Past some speed, the reads hide behind the arithmetic.
    assert!(seconds("--disk-speed 20GB/s") < 1.05 * seconds("--disk-speed 200GB/s"));
}

#[test]
fn a_brief_reading_of_the_disk_is_named_where_it_matters() {
    let home = home([&Trace::new(1)]);
    let says = |line| home.run(line).succeeds().out.contains("only a moment");
    assert!(says("plan a --ram 130MB"));
    assert!(!says("plan a --ram 130MB --disk-speed 2GB/s") && !says("plan a --ram 1GB"));
}

#[test]
#[cfg(target_os = "linux")]
fn a_disk_that_cannot_be_timed_is_refused() {
    let home = home([&Trace::new(1)]).file("m.gguf", mixture().bytes());
    home.run("plan a --measure-disk 1")
        .fails(&["not found", "--model"]);
    home.run("plan m.gguf --measure-disk 1")
        .fails(&["m.gguf: cannot time the disk", "--disk-speed"]);
    for wrong in ["0", "601", "1 --disk-speed 1GB/s"] {
        let run = home.run(&format!("plan a --measure-disk {wrong}"));
        assert_eq!(run.status, Some(2), "{wrong}");
    }
}

#[test]
fn speeds_come_from_benchmark_results() {
    let results = include_str!("../fixtures/results-v1.jsonl");
    let home = home([&Trace::new(1)]).file("r.jsonl", results);
    let speed =
        json(&home, "plan a --ram 1GB --bench r.jsonl")["speeds"]["memory_bytes_per_second"].take();
    // The median of the file's two readings.
    assert_near(&speed, 31.15392e9_f64.midpoint(26.47e9), 1e-12);
}

#[test]
fn the_command_is_quoted_and_loses_what_would_defeat_run() {
    let command = [
        "llama-cli",
        "-m",
        "my $model's.gguf",
        "--no-mmap",
        "-p",
        "--mlock",
        "--mlock",
    ];
    let trace = Trace::new(1).program(&command, "--no-repack=LLAMA_ARG_REPACK --no-mmap --mlock");
    let advice = json(&home([&trace]), "plan a --ram 128MiB")["advice"].take();
    let line =
        r#"tokenroof run --ram 128MiB -- llama-cli -m 'my $model'"'s.gguf" -p --mlock --no-repack"#;
    assert_eq!(advice["command_line"], line);
    assert_eq!(advice["environment_line"], "LLAMA_ARG_REPACK=0");
}

#[test]
fn a_model_alone_is_planned_for_even_routing() {
    let home = Home::with_model(&mixture_with_long_heads());
    let speeds = "--memory 16GB --gpu none --memory-speed 10GB/s --disk-speed 1GB/s";
    // The dense weights, and half of the experts.
    let ram = 6800 + 2 * 8192 + 17_408;
    let plan = json(
        &home,
        &format!("plan m.gguf --context 512 --ram {ram}B {speeds}"),
    );
    assert!(caveats(&plan).contains(&"even_routing"));
    assert_near(&at_budget(&plan, "hot_set")["misses_per_token"], 2.3, 0.25);
    assert_eq!(plan["host"]["kv_bytes"], 2 * 512 * 2 * 32 * 2);
    let quantised = json(
        &home,
        &format!("plan m.gguf -c 512 --kv-type q8_0 {speeds}"),
    );
    assert_eq!(quantised["host"]["kv_bytes"], 2 * 512 * 2 * 34);
    assert_eq!(
        quantised["advice"]["flags_line"],
        "-ngl 0 --device none -c 512 -ctk q8_0 -ctv q8_0"
    );

    // Without flash attention, each of four heads stores a score for every pair of tokens.
    let compute_bytes = |flags| {
        let line = format!("plan m.gguf {speeds} --format json -- my-server -c 1024 {flags}");
        number(&home.run(&line).succeeds().json()["host"]["compute_bytes"])
    };
    let scores = f64::from(4 * 512 * 1024 * 4);
    assert!(compute_bytes("-fa on") < scores && scores < compute_bytes("-fa off"));
}

#[test]
fn a_long_trace_is_replayed_in_part_and_says_so() {
    let plan = json(
        &home([&Trace::new(1)]),
        "plan a --ram 130MB --max-accesses 2000",
    );
    assert!(caveats(&plan).contains(&"not_replayed"));
    assert!(number(&plan["generated_tokens"]) < 20.0);
}

#[test]
fn a_model_that_llama_cpp_cannot_run_is_refused() {
    let unpacked = mixture().f32("blk.0.ffn_down.0.weight", &[32, 64]);
    let tensors = safetensors(&[("model.embed_tokens.weight", "F32", 4, &[100, 64])]);
    let home = Home::with_model(&unpacked).file("m.safetensors", tensors);
    home.run("plan m.gguf")
        .fails(&["m.gguf: each expert is a tensor of its own"]);
    home.run("plan m.safetensors")
        .fails(&["m.safetensors: ", "only GGUF"]);
}

#[test]
fn a_trace_that_was_cut_off_says_so() {
    let mut cut = Trace::new(2).bytes();
    cut.truncate(cut.len() - 5);
    let home = home([&Trace::new(1)]).file("cut", cut);
    for line in ["plan cut --ram 1GB", "diff a cut"] {
        assert_says(&home.run(line).succeeds().out, &["cut off"]);
    }
}

#[test]
fn what_cannot_be_planned_for_is_refused() {
    let prompt_only = Trace::new(1).steps(|step| step.phase = Phase::Prompt);
    let unseen = Trace::new(1).steps(|step| step.routing[0].complete = false);
    let other = Trace::new(1).facts(|fact| {
        if let Fact::Model(model) = fact {
            model.tensors[1].size /= 2;
        }
    });
    let home =
        home([&Trace::new(1), &prompt_only, &unseen, &other]).file("m.gguf", mixture().bytes());
    home.run("plan b")
        .fails(&["b: the trace has no generated tokens"]);
    home.run("plan c")
        .fails(&["c: the trace does not show which experts"]);
    home.run("plan a d")
        .fails(&["a and d are traces of different models"]);
    home.run("plan a m.gguf")
        .fails(&["m.gguf: this is", "not a trace"]);
    home.run("plan a --kv-type q4_0").fails(&["--model"]);
    home.run("plan absent.trace").fails(&["absent.trace"]);
    for line in [
        "plan",
        "plan a --ram 8",
        "plan a --ram lots",
        "plan a --disk-latency 5",
        "plan --try",
    ] {
        assert_eq!(home.run(line).status, Some(2), "{line}");
    }
}
