//! That the advice agrees with the user's command, and works when it is pasted.

use serde_json::Value as Json;
use tokenroof_model::Model;
use tokenroof_testkit::models::{architecture, mixture};
use tokenroof_trace::{Fact, ModelTable};

use crate::server::{Reply, Server};
use crate::support::{Home, assert_says};
use crate::traces::{Trace, home, json, mixture_with_long_heads, number};

const SPEEDS: &str = "--bandwidth 10GB/s --disk-speed 1GB/s";

fn plan(home: &Home, options: &str, command: &str) -> Json {
    let line = format!("plan {options} {SPEEDS} --format json -- {command}");
    home.run(&line).succeeds().json()
}

#[test]
fn a_commands_kv_cache_is_planned_for_and_left_as_it_is() {
    let home = home([&Trace::new(1)]);
    let given = plan(&home, "a --ram 1GB", "my-server -c 20000");
    assert_eq!(given["context"], 20_000);
    assert_eq!(given["advice"]["flags_line"], Json::Null);
    let overridden = plan(&home, "a --ram 1GB -c 1024", "my-server -c 20000");
    assert_eq!(overridden["advice"]["command_line"], "my-server -c 1024");
    // Another type cannot be sized without the model, and is not replaced by the traced one.
    home.run("plan a -- my-server -ctk q8_0")
        .fails(&["--model"]);
}

#[test]
fn another_model_than_the_traced_one_is_noticed() {
    let table =
        ModelTable::from(&Model::from_reader("/gone/m.gguf", &*mixture().bytes(), None).unwrap());
    let trace = Trace::new(1).facts(|fact| {
        if let Fact::Model(model) = fact {
            model.files.clone_from(&table.files);
        }
    });
    let home = home([&trace]).file("other.gguf", mixture().bytes());
    let warnings = |model| {
        home.run(&format!("plan a -- my-server -m {model}"))
            .succeeds()
            .err
    };
    assert_eq!(warnings("moved/m.gguf"), "");
    assert_says(&warnings("other.gguf"), &["names another model"]);
    assert_says(&warnings("absent.gguf"), &["names another model"]);
    home.run("plan a --model other.gguf")
        .fails(&["other.gguf: this is not the traced model"]);
    home.run("plan a --model absent.gguf")
        .fails(&["absent.gguf"]);
}

#[test]
fn a_quantised_v_cache_brings_flash_attention_with_it() {
    let refused = Home::with_model(&mixture()).run("plan m.gguf --kv-type q8_0");
    refused.fails(&["m.gguf: llama.cpp cannot store", "--kv-type f16"]);
    let home = Home::with_model(&mixture_with_long_heads());
    let flags = |types| {
        let options = format!("m.gguf --kv-type {types}");
        plan(&home, &options, "my-server -c 512 -fa off")["advice"]["command_line"].take()
    };
    assert_eq!(flags("q8_0"), "my-server -c 512 -ctk q8_0 -ctv q8_0 -fa on");
    assert_eq!(flags("q8_0,f16"), "my-server -c 512 -fa off -ctk q8_0");
}

#[test]
fn a_kv_cache_that_crowds_out_the_weights_is_counted_in_what_would_fit() {
    let settings = "block_count=1 embedding_length=64 attention.head_count=1 \
                    attention.key_length=65536 attention.value_length=65536";
    let model = architecture("llama", settings)
        .f32("token_embd.weight", &[64, 100])
        .f32("blk.0.ffn_up.weight", &[64, 32]);
    let home = Home::with_model(&model);
    let plan = |context| json(&home, &format!("plan m.gguf -c {context} {SPEEDS}"));
    let crowded = plan(1_u64 << 30);
    let advice = &crowded["advice"];
    assert_eq!(advice["kind"], "too_small");
    assert!(number(&advice["memory_to_fit_bytes"]) > number(&crowded["host"]["total_bytes"]));
    let context = advice["context_to_fit"].as_u64().unwrap();
    assert_says(
        advice["text"].as_str().unwrap(),
        &[
            "TB of memory in the machine",
            &format!("--context {context}"),
        ],
    );
    assert_eq!(plan(context)["advice"]["kind"], "fits");
    assert_eq!(plan(2 * context)["advice"]["kind"], "too_small");
}

#[test]
fn a_url_is_no_path_for_llama_cpp_and_its_secrets_are_never_printed() {
    let files = [
        ("m.gguf", mixture()),
        ("bert.gguf", architecture("bert", "")),
    ];
    let files = files.map(|(name, model)| (name.to_owned(), model.bytes()));
    let server = Server::start(files, |_| Reply::File);
    let url = |name| {
        format!(
            "{}/{name}?key=secret",
            server.url.replace("//", "//me:secret@")
        )
    };
    let home = home([&Trace::new(1)]).set("HF_ENDPOINT", "https://hub.invalid");
    let plan = json(&home, &format!("plan {} -c 512 {SPEEDS}", url("m.gguf")));
    assert_eq!(plan["advice"]["command_line"], "llama-cli -m m.gguf -c 512");
    for (command, words) in [
        ("plan", "bert.gguf: cannot plan"),
        ("plan a", "stands for a model"),
        ("diff a", "give two of one kind"),
        ("report", "stands for a model"),
    ] {
        let run = home.run(&format!("{command} {}", url("bert.gguf")));
        assert_says(&run.err, &[words]);
        assert!(!run.err.contains("secret"), "{run:?}");
    }
}

#[test]
fn a_command_that_is_under_run_already_is_not_put_under_it_twice() {
    let given = "tokenroof run --ram 1GB -- my-server";
    let advice = plan(&home([&Trace::new(1)]), "a --ram 128MiB", given)["advice"].take();
    assert_says(
        advice["command_line"].as_str().unwrap(),
        &["tokenroof run --ram 128MiB -- my-server"],
    );
}
