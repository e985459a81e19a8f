//! Our end of a worker, which is started again after a crash.

use std::env;
use std::fs::File;
use std::io::{self, BufReader, Read, Seek};
use std::path::PathBuf;
use std::process::{Child, ChildStdin, ChildStdout, Command, Stdio};
use std::time::Duration;

use serde::de::DeserializeOwned;

use super::protocol::{Opened, Request, receive, send};
use super::{OWN_COMMAND, WORKER_COMMAND};
use crate::backend::{Failure, watchdog};

pub(super) struct Worker {
    libraries: PathBuf,
    device: Option<String>,
    threads: usize,
    timeout: Duration,
    running: Option<Running>,
}

struct Running {
    child: Child,
    requests: ChildStdin,
    answers: BufReader<ChildStdout>,
    /// What ggml has printed.
    log: File,
}

impl Worker {
    pub(super) fn start(
        libraries: PathBuf,
        device: Option<String>,
        threads: usize,
        timeout: Duration,
    ) -> Result<(Self, Opened), Failure> {
        let mut worker = Self {
            libraries,
            device,
            threads,
            timeout,
            running: None,
        };
        let opened = worker.open()?;
        Ok((worker, opened))
    }

    pub(super) fn is_running(&self) -> bool {
        self.running.is_some()
    }

    fn open(&mut self) -> Result<Opened, Failure> {
        let cannot = |error| {
            Failure(format!(
                "cannot start the worker for ggml ({error}); point TMPDIR at a writable folder"
            ))
        };
        self.running = Some(self.spawn().map_err(cannot)?);
        let request = Request::Open {
            libraries: self.libraries.clone(),
            device: self.device.clone(),
            threads: self.threads,
        };
        self.ask(&request, &[])
    }

    fn spawn(&self) -> io::Result<Running> {
        // A copied build still names its first folder, whose libraries would be timed in its place.
        let variable = if cfg!(target_os = "macos") {
            "DYLD_LIBRARY_PATH"
        } else {
            "LD_LIBRARY_PATH"
        };
        let others = env::var_os(variable).filter(|it| !it.is_empty());
        let folders = [self.libraries.clone()]
            .into_iter()
            .chain(others.iter().flat_map(env::split_paths));
        let log = tempfile::tempfile()?;
        let own = match OWN_COMMAND.get() {
            Some(words) => words.clone(),
            None => vec![env::current_exe()?.into()],
        };
        let mut child = Command::new(&own[0])
            .args(&own[1..])
            .arg(WORKER_COMMAND)
            .env(
                variable,
                env::join_paths(folders).map_err(io::Error::other)?,
            )
            .env("GGML_NO_BACKTRACE", "1")
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(log.try_clone()?)
            .spawn()?;
        let pipes = child.stdin.take().zip(child.stdout.take());
        let (requests, answers) = pipes.expect("both are piped");
        Ok(Running {
            child,
            requests,
            answers: BufReader::new(answers),
            log,
        })
    }

    pub(super) fn ask<T: DeserializeOwned>(
        &mut self,
        request: &Request,
        tensors: &[&[u8]],
    ) -> Result<T, Failure> {
        let outcome: Result<T, String> = self.talk(|requests, answers| {
            send(requests, request, tensors)?;
            receive(answers)
        })?;
        outcome.map_err(Failure)
    }

    pub(super) fn read(&mut self, len: usize) -> Result<Vec<u8>, Failure> {
        let mut bytes = vec![0; len];
        self.talk(|_, answers| answers.read_exact(&mut bytes))?;
        Ok(bytes)
    }

    fn talk<T>(
        &mut self,
        exchange: impl FnOnce(&mut ChildStdin, &mut BufReader<ChildStdout>) -> io::Result<T>,
    ) -> Result<T, Failure> {
        if !self.is_running() {
            self.open()?;
        }
        let running = self.running.as_mut().expect("it was just opened");
        let (child, timeout) = (&mut running.child, self.timeout);
        let outcome = watchdog::within(
            timeout,
            || _ = child.kill(),
            || exchange(&mut running.requests, &mut running.answers),
        );
        let has_hung = outcome.is_none();
        outcome.and_then(Result::ok).ok_or_else(|| {
            let crash = self.running.take().filter(|_| !has_hung).map(Running::last_words);
            let hang = || format!("ggml gave no answer in {timeout:?} and was stopped; if it is only slow, raise --timeout");
            Failure(crash.unwrap_or_else(hang))
        })
    }
}

impl Running {
    fn last_words(mut self) -> String {
        let _ = self.child.kill();
        let status = self
            .child
            .wait()
            .map_or(String::new(), |it| format!(" ({it})"));
        let mut log = Vec::new();
        let _ = self
            .log
            .rewind()
            .and_then(|()| self.log.read_to_end(&mut log));
        let log = String::from_utf8_lossy(&log);
        let last = log.lines().rfind(|line| !line.trim().is_empty());
        let last = last.map(|line| format!(", after it printed: {line:.300}"));
        format!("ggml crashed{status}{}", last.unwrap_or_default())
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
