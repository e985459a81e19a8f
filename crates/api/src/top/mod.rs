//! `tokenroof top`. The caller asks for a screen as often as it likes.

#[cfg(target_os = "linux")]
mod command;
mod file;
mod remote;

use std::path::PathBuf;
use std::process::Stdio;
use std::time::Duration;

use tokenroof_analysis::live::Monitor;
use tokenroof_report::top::{self as view, Screen};
use tokenroof_trace::Info;

use crate::trace::{self, Launched};

#[derive(Debug)]
pub enum Subject {
    /// A trace, which may still be growing.
    File(PathBuf),
    Server {
        address: String,
        /// Without one, that of llama.cpp's own variable.
        key: Option<String>,
    },
    Command {
        options: trace::Options,
        /// For the trace.
        output: Option<PathBuf>,
        /// For the command. Without it, the command has no input, and all that it prints is hidden.
        stdout: Option<Stdio>,
    },
}

pub trait Watch {
    fn look(&mut self) -> anyhow::Result<Look>;

    /// Waits for a command to end. Ask it to first, through its options.
    fn finish(self: Box<Self>) -> anyhow::Result<Option<Finished>> {
        Ok(None)
    }
}

pub struct Look {
    pub screen: Screen,
    /// Whether there is more to read already.
    pub is_behind: bool,
    /// Whether nothing more will come.
    pub has_ended: bool,
}

pub struct Finished {
    pub launched: Launched,
    pub warnings: Vec<String>,
    /// Of the output that was hidden.
    pub last_lines: Vec<String>,
}

pub fn watch(subject: Subject) -> anyhow::Result<Box<dyn Watch>> {
    Ok(match subject {
        Subject::File(path) => Box::new(file::Follower::open(path)?),
        Subject::Server { address, key } => Box::new(remote::Poller::start(&address, key)?),
        #[cfg(target_os = "linux")]
        Subject::Command {
            options,
            output,
            stdout,
        } => Box::new(command::Running::start(options, output, stdout)?),
        #[cfg(not(target_os = "linux"))]
        Subject::Command { .. } => {
            anyhow::bail!(
                "tracing works only on Linux; give the address of a running server instead"
            )
        }
    })
}

/// `since` is the time since the last step came, unless the trace has ended.
fn screen(monitor: &Monitor, info: &Info, since: Option<Duration>) -> Screen {
    let live = monitor.snapshot(info, since.map(|time| time.as_nanos() as u64));
    view::of_trace(&live, since.is_none())
}
