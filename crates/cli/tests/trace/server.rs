//! `llama-server`: parallel requests, and ways of ending it.

use std::collections::BTreeMap;

use serde_json::json;
use tokenroof_testkit::signal::kill;
use tokenroof_trace::Phase;

use crate::llama;
use crate::served::Server;
use crate::support::{TRACE, Trace, wait_for};

#[test]
#[ignore = "needs llama.cpp; scripts/test runs it"]
fn parallel_requests_share_steps_and_keep_their_sequences() {
    // With a cache for each sequence, llama.cpp reorders a batch's tokens.
    for cache in ["--kv-unified", "--no-kv-unified"] {
        let mut server = Server::start(&format!("-np 3 -b 32 -ub 16 {cache}"));
        let replies = server.complete(json!(["ab", "cd".repeat(40), "efg".repeat(9)]), 12);
        assert!(kill("INT", server.launcher.id(), false));
        let (status, trace) = server.wait();
        assert_eq!(status, Some(0));
        trace.assert_joined();

        let mut positions = BTreeMap::<u64, Vec<u32>>::new();
        for token in trace.counted().flat_map(|step| &step.batch) {
            positions
                .entry(token.sequence.into())
                .or_default()
                .push(token.position);
        }
        let mut prompt_tokens = 0;
        for reply in replies.as_array().unwrap() {
            let prompt = reply["timings"]["prompt_n"].as_u64().unwrap() as u32;
            assert_eq!(
                positions[&reply["id_slot"].as_u64().unwrap()],
                Vec::from_iter(0..prompt + 11)
            );
            prompt_tokens += prompt;
        }
        assert_eq!(
            trace.counted().map(|step| step.prompt_tokens).sum::<u32>(),
            prompt_tokens
        );
        assert!(!trace.in_phase(Phase::Mixed).is_empty());
        assert!(
            trace
                .in_phase(Phase::Generate)
                .iter()
                .any(|step| step.tokens == 3)
        );
        for step in trace.counted() {
            assert_eq!(
                step.routing[0].experts.len(),
                step.tokens as usize * llama::EXPERTS_A_TOKEN
            );
        }
    }
}

#[test]
#[ignore = "needs llama.cpp; scripts/test runs it"]
fn a_killed_program_leaves_every_finished_step() {
    let mut server = Server::start("");
    server.complete(json!("ab"), 20);
    assert!(kill("KILL", server.pid.unwrap(), false));
    let (status, trace) = server.wait();
    assert_eq!((status, trace.counted().count()), (Some(128 + 9), 20));
    assert_eq!(trace.info.end.unwrap().signal, Some(9));
}

#[test]
#[ignore = "needs llama.cpp; scripts/test runs it"]
fn a_killed_launcher_leaves_a_trace_that_opens_and_a_program_that_runs_on() {
    let mut server = Server::start("");
    let before = server.complete(json!("ab"), 20);
    let folder = server.folder.path();
    let has_all = || folder.join(TRACE).exists() && Trace::read(folder).counted().count() == 20;
    wait_for("the steps to be written with nothing after them", || {
        has_all().then_some(())
    });
    server.launcher.kill().unwrap();
    server.launcher.wait().unwrap();
    assert_eq!(
        server.complete(json!("ab"), 20)["content"],
        before["content"]
    );
    let trace = Trace::read(folder);
    assert_eq!((trace.counted().count(), &trace.info.end), (20, &None));
}
