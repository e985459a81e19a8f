//! Several files, named machines, and advice in other programs' terms.

use serde_json::{Value as Json, json};
use tokenroof_testkit::gguf::Gguf;
use tokenroof_testkit::models::architecture;
use tokenroof_testkit::sized::{Q3_K, Q4_K, Q8_0, dense, routed};

use crate::support::{Home, assert_says};
use crate::traces::{json, number};

const SPEEDS: &str = "--memory-speed 50GB/s --disk-speed 1GB/s";

/// Headers without their weights, which a plan warns of but takes.
fn home(files: &[(&str, Gguf)]) -> Home {
    files.iter().fold(Home::new(), |home, (name, model)| {
        home.file(name, model.header())
    })
}

fn advice(home: &Home, options: &str, command: &str) -> Json {
    let line = format!("plan {options} {SPEEDS} --format json -- {command}");
    home.run(&line).succeeds().json()["advice"].take()
}

#[test]
fn a_folder_gives_one_table_with_a_command_for_each_row() {
    let home = home(&[
        ("all/q3.gguf", dense(Q3_K)),
        ("all/fine/q8.gguf", dense(Q8_0)),
        ("all/bert.gguf", architecture("bert", "")),
    ]);
    let line = format!("plan all all/q3.gguf --memory 32GB --gpu rtx3060 {SPEEDS}");
    let run = home
        .run(&format!("{line} -- llama-server -m other.gguf --port 81"))
        .succeeds();
    assert_says(&run.err, &["left out: all/bert.gguf"]);
    let header = "File KV type Placement Trades Bits Context RAM GPU Empty Full Prompt";
    let first = "1 q3.gguf f16 all on the GPU weights 3.44 4,096";
    let command = "1 llama-server -m all/q3.gguf --port 81 -ngl 41 -c 4096";
    assert_says(
        &run.out,
        &["2 files, for 32.0 GB of memory and", header, first, command],
    );
    let choice = json(&home, &line);
    assert_eq!(
        (&choice["kind"], &choice["rows"][1]["file"]),
        (&json!("choice"), &json!("q8.gguf"))
    );
    // A file that the user named is not passed over.
    home.run("plan all/q3.gguf all/bert.gguf")
        .fails(&["all/bert.gguf: cannot plan"]);
}

#[test]
fn fits_is_never_said_of_a_total_that_does_not() {
    let home = home(&[("m.gguf", dense(Q8_0))]);
    let plan = |memory| json(&home, &format!("plan m.gguf -c 32k {memory} 16GB {SPEEDS}"));
    let for_weights = plan("--ram");
    let text = for_weights["advice"]["text"].as_str().unwrap();
    assert!(
        number(&for_weights["host"]["total_bytes"]) > 16e9 && !text.contains("fit"),
        "{text}"
    );
    assert_says(text, &["the machine needs 22.", "--memory"]);
    assert_eq!(plan("--memory")["advice"]["kind"], "too_small");
}

#[test]
fn a_plan_that_fits_says_what_each_slot_gets_and_nothing_of_policies() {
    let home = home(&[("m.gguf", dense(Q4_K))]);
    let line = format!("plan -c 8k --memory 32GB {SPEEDS} -- llama-server -m m.gguf -np 4");
    let text = home.run(&line).succeeds().out;
    assert_says(&text, &["Each of the 4 slots gets 2,048 tokens"]);
    assert!(!text.contains("Belady"), "{text}");
}

#[test]
fn unified_memory_holds_both_sides() {
    let home = home(&[("m.gguf", dense(Q8_0))]);
    let plan = |memory| {
        json(
            &home,
            &format!("plan m.gguf --gpu M3Pro --memory {memory} {SPEEDS}"),
        )
    };
    assert_eq!(plan("36GiB")["host"]["weight_bytes"], 0);
    assert_eq!(plan("16GiB")["advice"]["kind"], "too_small");
    for wrong in [
        "--gpu M3Pro",
        "--gpu M3Pro --gpu 3090 --memory 8GB",
        "--gpu RTX3065",
        "-c most",
        "-- -np 2",
        "--gpu none --vram 1GB",
    ] {
        assert_eq!(
            home.run(&format!("plan m.gguf {wrong}")).status,
            Some(2),
            "{wrong}"
        );
    }
}

#[test]
fn advice_is_in_the_terms_of_the_users_program() {
    let home = home(&[("m.gguf", dense(Q4_K))]);
    let options = "m.gguf -c 8k --kv-type q8_0 --memory 32GB --vram 12GB";
    let ollama = advice(&home, options, "ollama");
    assert_eq!(
        ollama["options_line"],
        r#"{"num_gpu": 41, "num_ctx": 8192}"#
    );
    assert_eq!(
        ollama["modelfile"],
        "FROM m.gguf\nPARAMETER num_gpu 41\nPARAMETER num_ctx 8192"
    );
    assert_eq!(
        ollama["environment_line"],
        "OLLAMA_KV_CACHE_TYPE=q8_0 OLLAMA_FLASH_ATTENTION=1"
    );
    let python = advice(&home, options, "python3 -m app -c 7");
    assert_eq!(
        python["python_line"],
        "llama_cpp.Llama(model_path=\"m.gguf\", n_gpu_layers=41, n_ctx=8192, \
         type_k=llama_cpp.GGML_TYPE_Q8_0, type_v=llama_cpp.GGML_TYPE_Q8_0, flash_attn=True, swa_full=False)"
    );
    assert!(ollama["command_line"].is_null() && python["flags_line"].is_null());
    let without_gpu = advice(
        &home,
        "m.gguf --memory 32GB --gpu none",
        "llama-completion -ngl 99",
    );
    assert_eq!(
        without_gpu["command_line"],
        "llama-completion -m m.gguf -ngl 0 --device none -c 4096"
    );
}

#[test]
fn ollama_is_left_to_place_experts_by_itself() {
    let home = home(&[("m.gguf", routed(Q4_K))]);
    let line = format!("plan m.gguf --memory 64GB --vram 12GB {SPEEDS} --format json -- ollama");
    let plan = home.run(&line).succeeds().json();
    assert_eq!(
        (&plan["host"]["kv_bytes"], &plan["advice"]["options_line"]),
        (&json!(0), &json!(r#"{"num_ctx": 4096}"#))
    );
    assert_says(&plan["notes"].to_string(), &["leave num_gpu unset"]);
}

#[test]
fn a_model_of_ollamas_is_advised_by_its_name() {
    let digest = "a".repeat(64);
    let layer = json!({ "mediaType": "application/vnd.ollama.image.model", "digest": format!("sha256:{digest}") });
    let manifest = json!({ "layers": [layer] }).to_string();
    let home = home(&[(
        &format!(".ollama/models/blobs/sha256-{digest}"),
        dense(Q4_K),
    )])
    .file(
        ".ollama/models/manifests/registry.ollama.ai/library/granite/latest",
        manifest,
    );
    let plan = json(
        &home,
        &format!("plan ollama:granite --memory 32GB {SPEEDS}"),
    );
    assert_eq!(
        plan["advice"]["modelfile"],
        "FROM granite\nPARAMETER num_ctx 4096"
    );
}
