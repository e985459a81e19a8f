//! Asks each traced program of llama.cpp's which flags it has.

use std::collections::BTreeMap;
use std::io::{Read, Seek};
use std::path::Path;
use std::process::{Command, Stdio};
use std::thread;
use std::time::{Duration, Instant};

use super::interpret::Output;
use crate::{Fact, flags};

const TIME_LIMIT: Duration = Duration::from_secs(5);
const MAX_BYTES: u64 = 1 << 20;

/// Any other program might do anything when run with `--help`.
const PROGRAMS: [&str; 12] = [
    "llama-batched-bench",
    "llama-bench",
    "llama-cli",
    "llama-completion",
    "llama-embedding",
    "llama-eval-callback",
    "llama-imatrix",
    "llama-mtmd-cli",
    "llama-perplexity",
    "llama-server",
    "llama-speculative",
    "llama-speculative-simple",
];

pub(super) fn add_flags<'a>(programs: impl Iterator<Item = (u32, &'a Path)>, output: &mut Output) {
    let mut known = BTreeMap::new();
    for (process, program) in programs {
        if let Some(flags) = known
            .entry(program)
            .or_insert_with(|| flags_of(program))
            .clone()
        {
            output.fact(Fact::Flags { process, flags });
        }
    }
}

fn flags_of(program: &Path) -> Option<flags::Flags> {
    PROGRAMS.iter().find(|&&name| program.ends_with(name))?;
    let mut text = tempfile::tempfile().ok()?;
    let mut command = Command::new(program);
    command
        .arg("--help")
        .stdin(Stdio::null())
        .stderr(Stdio::null());
    let mut child = command.stdout(text.try_clone().ok()?).spawn().ok()?;
    let start = Instant::now();
    while child.try_wait().ok()?.is_none() {
        if start.elapsed() > TIME_LIMIT {
            let _ = child.kill().and_then(|()| child.wait());
            return None;
        }
        thread::sleep(Duration::from_millis(5));
    }
    let mut bytes = Vec::new();
    text.rewind()
        .and_then(|()| text.take(MAX_BYTES).read_to_end(&mut bytes))
        .ok()?;
    Some(flags::parse(&String::from_utf8_lossy(&bytes))).filter(|flags| !flags.is_empty())
}
