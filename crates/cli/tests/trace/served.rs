//! A traced `llama-server` on the loopback address, and a client of it.

use std::fs;
use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::path::PathBuf;
use std::process::{Child, Stdio};

use serde_json::{Value, json};
use tempfile::TempDir;
use tokenroof_testkit::signal::kill;

use crate::llama;
use crate::support::{TRACE, Trace, after_script, command, tracing, wait_for};

pub(crate) struct Server {
    pub(crate) folder: TempDir,
    pub(crate) launcher: Child,
    pub(crate) port: u16,
    /// `None` once it is known to have ended.
    pub(crate) pid: Option<u32>,
}

impl Server {
    pub(crate) fn start(options: &str) -> Self {
        Self::start_with("", options)
    }

    /// The first options are those of `tokenroof trace`.
    pub(crate) fn start_with(tracing_options: &str, options: &str) -> Self {
        let folder = llama::folder();
        let port = TcpListener::bind("127.0.0.1:0")
            .unwrap()
            .local_addr()
            .unwrap()
            .port();
        let options = format!("--host 127.0.0.1 --port {port} -t 1 -c 1024 {options} -m");
        let mut server = command(llama::program("llama-server"), &options);
        server.arg(llama::tiny_model());
        let traced = tracing(
            folder.path(),
            tracing_options,
            &after_script("echo $$ >pid", &server),
        );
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

    pub(crate) fn request(&self, line: &str, body: &str) -> Option<Value> {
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
    pub(crate) fn complete(&self, prompts: Value, tokens: u32) -> Value {
        let body =
            json!({"prompt": prompts, "n_predict": tokens, "temperature": 0, "ignore_eos": true});
        self.request("POST /completion", &body.to_string()).unwrap()
    }

    /// Gives the trace's path.
    pub(crate) fn stop(&mut self) -> PathBuf {
        assert!(kill("INT", self.launcher.id(), false));
        assert_eq!(self.wait().0, Some(0));
        self.folder.path().join(TRACE)
    }

    pub(crate) fn wait(&mut self) -> (Option<i32>, Trace) {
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
