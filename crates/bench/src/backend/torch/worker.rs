//! Requests to a worker. A message is a line of JSON, then the bytes of any tensors.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::process::{ChildStdin, ChildStdout, ExitStatus};
use std::time::Duration;

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokenroof_ops::tensor::Tensor;

use super::Settings;
use super::process::Process;
use crate::backend::{Failure, watchdog};

const GREETING: &[u8] = b"tokenroof worker\n";
const LONGEST_TEXT: u64 = 1 << 20;
/// Importing PyTorch from a network disk takes long, and has nothing to do with a case's time.
const LEAST_TIME_TO_START: Duration = Duration::from_secs(120);

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Reply {
    Ok(Value),
    Error(String),
    /// The worker can measure no more.
    Fatal(String),
}

struct Pipes {
    requests: ChildStdin,
    replies: BufReader<ChildStdout>,
}

pub(super) struct Worker {
    /// `None` once it has ended. Dropped first, which tells it to.
    pipes: Option<Pipes>,
    process: Process,
    timeout: Duration,
}

impl Worker {
    /// Starts one, and returns its answer to the first request.
    pub(super) fn start<T: DeserializeOwned>(
        settings: &Settings,
        request: Value,
    ) -> Result<(Self, T), Failure> {
        let python = settings.interpreter()?;
        let (process, requests, replies) = Process::start(&python, settings.echo)?;
        let mut worker = Self {
            pipes: Some(Pipes {
                requests,
                replies: BufReader::new(replies),
            }),
            process,
            timeout: settings.timeout.max(LEAST_TIME_TO_START),
        };
        worker.watched(Pipes::await_greeting).map_err(|cause| {
            Failure(format!(
                "{} {cause}; name Python 3.10 or later with --python",
                python.display()
            ))
        })?;
        let answer = worker.exchange(request, &[], &mut [])?;
        worker.timeout = settings.timeout;
        Ok((worker, answer))
    }

    pub(super) fn is_alive(&self) -> bool {
        self.pipes.is_some()
    }

    pub(super) fn ask<T: DeserializeOwned>(&mut self, request: Value) -> Result<T, Failure> {
        self.exchange(request, &[], &mut [])
    }

    /// Sends `sent` with the request, and on success fills `received`.
    pub(super) fn exchange<T: DeserializeOwned>(
        &mut self,
        request: Value,
        sent: &[&Tensor],
        received: &mut [Tensor],
    ) -> Result<T, Failure> {
        serde_json::from_value(self.answer(request, sent, received)?)
            .map_err(|error| Failure(format!("the PyTorch worker's answer is wrong: {error}")))
    }

    /// Not generic, so that the watchdog is compiled once for all answers.
    fn answer(
        &mut self,
        mut request: Value,
        sent: &[&Tensor],
        received: &mut [Tensor],
    ) -> Result<Value, Failure> {
        let lengths = sent.iter().map(|tensor| tensor.bytes().len());
        request["bytes"] = lengths.sum::<usize>().into();
        self.process.forget_words();
        match self.watched(|pipes| pipes.exchange(&request, sent, received)) {
            Ok(Reply::Ok(value)) => Ok(value),
            Ok(Reply::Error(message)) => Err(Failure(message)),
            Ok(Reply::Fatal(message)) => {
                self.pipes = None;
                self.process.end(Duration::from_secs(2));
                Err(Failure(message))
            }
            Err(loss) => Err(Failure(format!(
                "the PyTorch worker {loss}; {}",
                loss.advice()
            ))),
        }
    }

    /// Runs `talk` against the clock. If it fails, the worker is ended.
    fn watched<T>(&mut self, talk: impl FnOnce(&mut Pipes) -> io::Result<T>) -> Result<T, Loss> {
        let Some(pipes) = &mut self.pipes else {
            return Err(Loss::Ended(None, None));
        };
        let (process, timeout) = (&mut self.process, self.timeout);
        let outcome = watchdog::within(timeout, || _ = process.end(Duration::ZERO), || talk(pipes));
        let hung = outcome.is_none();
        match outcome {
            Some(Ok(value)) => Ok(value),
            _ => {
                self.pipes = None;
                let status = self.process.end(Duration::from_secs(2));
                Err(if hung {
                    Loss::Hung(timeout)
                } else {
                    Loss::Ended(status, self.process.last_words())
                })
            }
        }
    }
}

impl Pipes {
    /// A wrapper script may print first.
    fn await_greeting(&mut self) -> io::Result<()> {
        let (mut text, mut line) = ((&mut self.replies).take(LONGEST_TEXT), Vec::new());
        while line != GREETING {
            line.clear();
            if text.read_until(b'\n', &mut line)? == 0 {
                return Err(io::ErrorKind::UnexpectedEof.into());
            }
        }
        Ok(())
    }

    fn exchange(
        &mut self,
        request: &Value,
        sent: &[&Tensor],
        received: &mut [Tensor],
    ) -> io::Result<Reply> {
        self.requests.write_all(format!("{request}\n").as_bytes())?;
        for tensor in sent {
            self.requests.write_all(tensor.bytes())?;
        }
        let mut line = Vec::new();
        (&mut self.replies)
            .take(LONGEST_TEXT)
            .read_until(b'\n', &mut line)?;
        let reply = serde_json::from_slice(&line)?;
        if let Reply::Ok(_) = reply {
            for tensor in received {
                self.replies.read_exact(tensor.bytes_mut())?;
            }
        }
        Ok(reply)
    }
}

/// How a worker came to give no answer.
enum Loss {
    Hung(Duration),
    /// With its status if it ended by itself, and the last line that it printed.
    Ended(Option<ExitStatus>, Option<String>),
}

impl Loss {
    fn advice(&self) -> &'static str {
        match self {
            Self::Hung(_) => "if it is only slow, raise --timeout",
            Self::Ended(Some(status), _) if was_killed(*status) => {
                "if the system ran out of memory, choose a smaller shape with --set"
            }
            Self::Ended(..) => "--show-worker prints all that it said",
        }
    }
}

impl std::fmt::Display for Loss {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Hung(timeout) => {
                write!(formatter, "gave no answer in {timeout:?} and was stopped")
            }
            Self::Ended(status, words) => {
                match status {
                    Some(status) => write!(formatter, "ended ({status})")?,
                    None => write!(formatter, "broke off")?,
                }
                words
                    .iter()
                    .try_for_each(|words| write!(formatter, " after saying `{words}`"))
            }
        }
    }
}

fn was_killed(status: ExitStatus) -> bool {
    #[cfg(unix)]
    if std::os::unix::process::ExitStatusExt::signal(&status) == Some(9) {
        return true;
    }
    // As a wrapper script reports it.
    status.code() == Some(128 + 9)
}
