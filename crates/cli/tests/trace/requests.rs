//! The requests of a real `llama-server`: their counts, their findings, and their replay.

use std::path::Path;
use std::thread;

use serde_json::{Value, json};

use crate::llama;
use crate::served::Server;
use crate::support::{TOKENROOF, Trace, command, succeed, text, wait_for};

/// Other tests run beside these, and CI machines are shared.
const OF_THE_MACHINE: [&str; 2] = ["contention", "stolen_time"];

fn json_of(arguments: &str, trace: &Path) -> Value {
    let output = succeed(
        command(TOKENROOF, arguments)
            .arg(trace)
            .args(["--format", "json"]),
    );
    serde_json::from_slice(&output.stdout).unwrap()
}

fn first_finding(mut server: Server) -> Value {
    let report = json_of("report", &server.stop());
    let mut findings = report["traces"][0]["findings"].as_array().unwrap().iter();
    findings
        .find(|it| !OF_THE_MACHINE.iter().any(|kind| it["kind"] == *kind))
        .unwrap()
        .clone()
}

#[track_caller]
fn assert_first(server: Server, kind: &str, flag: &str) {
    let found = first_finding(server);
    assert!(
        found["kind"] == kind && found["text"].as_str().unwrap().contains(flag),
        "{found}"
    );
}

#[test]
#[ignore = "needs llama.cpp; scripts/test runs it"]
fn counts_equal_the_servers_own_with_each_kind_of_draft() {
    let folder = llama::folder();
    let [dense, hybrid] = ["dense.gguf", "hybrid.gguf"].map(|name| folder.path().join(name));
    llama::write_model(&dense, &["--experts", "0"]);
    llama::write_model(&hybrid, &["--experts", "0", "--mtp"]);
    let limits = "--spec-draft-p-min 0 --spec-draft-n-max 3";
    for (model, options) in [
        (&dense, "-b 256 -ub 64".to_owned()),
        (
            &dense,
            format!("--spec-type draft-simple -md dense.gguf {limits}"),
        ),
        (
            &dense,
            "--spec-type ngram-simple --spec-ngram-simple-size-n 2".to_owned(),
        ),
        (&hybrid, format!("--spec-type draft-mtp {limits}")),
    ] {
        let script =
            Path::new(env!("CARGO_MANIFEST_DIR")).join("../../scripts/request_accuracy.py");
        let mut check = command(llama::tool("TOKENROOF_TEST_PYTHON"), "");
        check
            .current_dir(&folder)
            .env("XDG_CACHE_HOME", env!("CARGO_TARGET_TMPDIR"));
        check
            .arg(script)
            .args([TOKENROOF, "--"])
            .arg(llama::program("llama-server"));
        check
            .args(format!("-np 3 -c 4096 -t 1 {options} -m").split(' '))
            .arg(model);
        let output = check.output().unwrap();
        let said = text(&output.stdout) + &text(&output.stderr);
        assert!(output.status.success(), "{options}: {said}");
        assert_eq!(
            said.contains(" 0 drafted"),
            !options.contains("--spec"),
            "{options}: {said}"
        );
    }
}

#[test]
#[ignore = "needs llama.cpp; scripts/test runs it"]
fn each_of_several_completions_of_a_prompt_is_a_request() {
    let mut server = Server::start("-np 2");
    server.complete(json!(["cd", "ef"]), 3);
    let body = json!({"prompt": "abcd", "n_predict": 7, "n_cmpl": 2, "ignore_eos": true, "cache_prompt": false});
    server
        .request("POST /completion", &body.to_string())
        .unwrap();
    let report = json_of("report", &server.stop());
    let requests = &report["traces"][0]["models"][0]["serving"]["latest"]
        .as_array()
        .unwrap()[2..];
    let counts = requests.iter().map(|it| {
        json!([
            it["cached_tokens"],
            it["prompt_tokens"],
            it["generated_tokens"]
        ])
    });
    assert_eq!(Vec::from_iter(counts), [json!([0, 6, 7]), json!([6, 0, 7])]);
}

#[test]
#[ignore = "needs llama.cpp; scripts/test runs it"]
fn a_long_prompt_beside_a_reply_is_found() {
    let server = Server::start("-np 2 -c 8192 -b 4096");
    thread::scope(|scope| {
        scope.spawn(|| server.complete(json!("ab"), 1500));
        wait_for("the reply", || {
            server
                .request("GET /slots", "")
                .filter(|it| it.to_string().contains("n_decoded"))
        });
        server.complete(json!("abcdefg".repeat(550)), 1);
    });
    assert_first(server, "long_prompt", "-b ");
}

#[test]
#[ignore = "needs llama.cpp; scripts/test runs it"]
fn requests_that_wait_for_a_slot_are_found() {
    let server = Server::start("-np 1");
    server.complete(json!(["ab", "cd", "ef"]), 40);
    assert_first(server, "too_few_slots", "-np 3");
}

#[test]
#[ignore = "needs llama.cpp; scripts/test runs it"]
fn a_prompt_that_is_computed_again_is_found_unless_it_is_reused() {
    let serve = |options| {
        let server = Server::start(options);
        (0..3).for_each(|_| _ = server.complete(json!("Once upon a time ".repeat(12)), 2));
        server
    };
    assert_first(
        serve("--no-cache-prompt"),
        "prompt_cache_misses",
        "--no-cache-prompt",
    );
    assert_eq!(first_finding(serve(""))["kind"], "unused_cpu_features");
}

#[test]
#[ignore = "needs llama.cpp; scripts/test runs it"]
fn a_draft_from_an_unlike_model_is_found_to_lose() {
    let folder = llama::folder();
    let draft = folder.path().join("draft.gguf");
    llama::write_model(&draft, &["--seed", "2", "--layers", "6"]);
    let server = Server::start(&format!(
        "--spec-type draft-simple --spec-draft-p-min 0 -md {}",
        draft.display()
    ));
    (0..5).for_each(|turn| _ = server.complete(json!(format!("ab{turn}")), 12));
    assert_first(server, "losing_draft", "Remove -md");
}

#[test]
#[ignore = "needs llama.cpp; scripts/test runs it"]
fn a_context_far_larger_than_its_use_is_found() {
    let server = Server::start("-np 1 -c 400000");
    server.complete(json!("ab"), 4);
    assert_first(server, "oversized_context", "-c 1024");
}

#[test]
#[ignore = "needs llama.cpp; scripts/test runs it"]
fn a_trace_with_a_size_keeps_its_newest_requests_whole() {
    let mut server = Server::start_with("--max-size 200kB", "-np 1");
    (0..12).for_each(|turn| _ = server.complete(json!(format!("{turn}ab")), 150 + turn));
    let path = server.stop();
    assert!((60_000..=200_000).contains(&path.metadata().unwrap().len()));
    assert!(Trace::read(server.folder.path()).info.end.is_some());
    let report = json_of("report", &path)["traces"][0].take();
    assert!(report["dropped_until_ns"].is_u64() && report["models"][0]["first_token_ns"].is_null());
    let kept = report["models"][0]["serving"]["latest"].as_array().unwrap();
    let lengths = Vec::from_iter(
        kept.iter()
            .map(|it| it["generated_tokens"].as_u64().unwrap()),
    );
    assert!((1..12).contains(&lengths.len()));
    assert_eq!(lengths, Vec::from_iter(162 - lengths.len() as u64..162));
}

#[test]
#[ignore = "needs llama.cpp; scripts/test runs it"]
fn a_trial_sends_each_candidate_the_traced_lengths() {
    let mut server = Server::start("-np 1");
    server.complete(json!(["a".repeat(70), "cd".to_owned()]), 6);
    server.complete(json!("cdef"), 3);
    let path = server.stop();
    let traced = json_of("report", &path)["traces"][0]["models"][0]["serving"].take();
    let mut trial = command(TOKENROOF, "plan --try --rounds 3 --format json");
    trial
        .arg(&path)
        .arg("--")
        .arg(llama::program("llama-server"))
        .env("XDG_CACHE_HOME", env!("CARGO_TARGET_TMPDIR"));
    trial
        .args("-np 1 -c 1024 -t 1 --api-key secret --port 1 -m".split(' '))
        .arg(llama::tiny_model());
    let trial: Value = serde_json::from_slice(&succeed(&mut trial).stdout).unwrap();
    let candidates = trial["candidates"].as_array().unwrap();
    let flags = Vec::from_iter(
        candidates
            .iter()
            .take(3)
            .map(|it| it["settings"][0]["flag"].clone()),
    );
    assert_eq!(flags, ["-np", "-b", "--spec-type"]);
    for entrant in candidates.iter().chain([&trial["baseline"]]) {
        assert_eq!(
            entrant["samples"][0]["generated_tokens"].as_f64(),
            traced["generated_tokens"].as_f64()
        );
    }
    let prompt_tokens = trial["baseline"]["samples"][0]["prompt_tokens"]
        .as_f64()
        .unwrap();
    assert!(
        (prompt_tokens - traced["prompt_tokens"].as_f64().unwrap()).abs() <= 4.0,
        "{trial}"
    );
}
