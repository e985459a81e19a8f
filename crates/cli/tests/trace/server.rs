//! `llama-server`, on the loopback address: parallel requests, and ways of ending it.

use std::collections::BTreeMap;
use std::fs;
use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::{Child, Stdio};

use serde_json::{Value, json};
use tempfile::TempDir;
use tokenroof_testkit::signal::kill;
use tokenroof_trace::Phase;

use crate::llama;
use crate::support::{TRACE, Trace, after_script, command, tracing, wait_for};

struct Server {
    folder: TempDir,
    launcher: Child,
    port: u16,
    /// `None` once it is known to have ended.
    pid: Option<u32>,
}

impl Server {
    fn start(options: &str) -> Self {
        let folder = llama::folder();
        let port = TcpListener::bind("127.0.0.1:0")
            .unwrap()
            .local_addr()
            .unwrap()
            .port();
        let options = format!("--host 127.0.0.1 --port {port} -t 1 -c 1024 {options} -m");
        let mut server = command(llama::program("llama-server"), &options);
        server.arg(llama::tiny_model());
        let traced = tracing(folder.path(), "", &after_script("echo $$ >pid", &server));
        // As a script's background job, which starts with Ctrl-C ignored.
        let mut traced = after_script("trap '' INT", &traced);
        // A launcher that is killed leaves its empty folder behind.
        traced.env("TMPDIR", folder.path());
        let launcher = traced
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        let pid = wait_for("the process id", || {
            fs::read_to_string(folder.path().join("pid"))
                .ok()?
                .trim()
                .parse()
                .ok()
        });
        let mut server = Self {
            folder,
            launcher,
            port,
            pid: Some(pid),
        };
        wait_for("the server", || {
            assert_eq!(server.launcher.try_wait().unwrap(), None);
            server.request("GET /health", "")
        });
        server
    }

    fn request(&self, line: &str, body: &str) -> Option<Value> {
        let mut stream = TcpStream::connect(("127.0.0.1", self.port)).ok()?;
        let head = format!(
            "{line} HTTP/1.1\r\nHost: 127.0.0.1\r\nConnection: close\r\nContent-Length: {}",
            body.len()
        );
        stream
            .write_all(format!("{head}\r\n\r\n{body}").as_bytes())
            .ok()?;
        let mut reply = String::new();
        stream.read_to_string(&mut reply).ok()?;
        let (_, body) = reply.strip_prefix("HTTP/1.1 200")?.split_once("\r\n\r\n")?;
        serde_json::from_str(body).ok()
    }

    /// The server takes a list of prompts as that many requests at once.
    fn complete(&self, prompts: Value, tokens: u32) -> Value {
        let body =
            json!({"prompt": prompts, "n_predict": tokens, "temperature": 0, "ignore_eos": true});
        self.request("POST /completion", &body.to_string()).unwrap()
    }

    fn wait(&mut self) -> (Option<i32>, Trace) {
        let status = self.launcher.wait().unwrap();
        self.pid = None;
        (status.code(), Trace::read(self.folder.path()))
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.pid.map(|pid| kill("KILL", pid, false));
        let _ = self.launcher.wait();
    }
}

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
