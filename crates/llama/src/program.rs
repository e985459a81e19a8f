//! Tells llama.cpp's programs from others, and asks them about themselves.

use std::io::{Read, Seek};
use std::path::Path;
use std::process::{Command, Stdio};
use std::thread;
use std::time::{Duration, Instant};

const TIME_LIMIT: Duration = Duration::from_secs(5);
const MAX_BYTES: u64 = 1 << 20;

/// For advice where the user has named none.
pub const USUAL: &str = "llama-cli";
/// The programs try a context out with at most this many tokens, and then clear it.
pub const WARM_UP_TOKENS: u32 = 2;
const BENCH: &str = "llama-bench";
const SERVER: &str = "llama-server";
/// The one program that holds all the others, as its commands.
const ALL_IN_ONE: &str = "llama";
const KNOWN: [&str; 12] = [
    USUAL,
    BENCH,
    SERVER,
    "llama-batched-bench",
    "llama-completion",
    "llama-embedding",
    "llama-eval-callback",
    "llama-imatrix",
    "llama-mtmd-cli",
    "llama-perplexity",
    "llama-speculative",
    "llama-speculative-simple",
];

pub(crate) fn name(word: &str) -> &str {
    let name = word.rsplit(['/', '\\']).next().unwrap_or(word);
    name.strip_suffix(".exe").unwrap_or(name)
}

/// Whether `word` is one of llama.cpp's programs, or a path to one that is named as they are.
/// A bare word that only begins as they do may be a host's name.
pub fn is_llama(word: &str) -> bool {
    let name = name(word);
    let is_lower = |sign: char| sign.is_ascii_lowercase() || "-_".contains(sign);
    let is_alike = name.split('-').next() == Some("llama") && name.chars().all(is_lower);
    KNOWN.contains(&name) || is_alike && word.contains(['/', '\\'])
}

pub fn is_bench(word: &str) -> bool {
    name(word) == BENCH
}

/// What a program does with a model, as far as that changes its defaults.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Server,
    /// `llama-cli`, which is a server with one slot inside.
    Chat,
    Completion,
    Bench,
}

impl Role {
    /// `arguments` follow the program.
    pub fn of(program: &str, arguments: &[String]) -> Option<Self> {
        let command = arguments.first().map_or("", String::as_str);
        match (name(program), command) {
            (SERVER, _) | (ALL_IN_ONE, "serve" | "server") => Some(Self::Server),
            (USUAL, _) | (ALL_IN_ONE, "cli" | "client") => Some(Self::Chat),
            ("llama-completion", _) | (ALL_IN_ONE, "completion" | "complete") => {
                Some(Self::Completion)
            }
            (BENCH, _) | (ALL_IN_ONE, "bench") => Some(Self::Bench),
            _ => None,
        }
    }

    /// Whether it has slots, and takes requests for them.
    pub fn serves(self) -> bool {
        matches!(self, Self::Server | Self::Chat)
    }
}

/// Whether a context that it makes beside its first one is for drafting.
pub fn may_draft(program: &str, arguments: &[String]) -> bool {
    name(program).starts_with("llama-speculative")
        || Role::of(program, arguments).is_some_and(Role::serves)
}

/// The words that start the program: its own name, and for `llama` its command.
pub fn start(words: &[String]) -> &[String] {
    let has_command = words.split_first().is_some_and(|(program, arguments)| {
        name(program) == ALL_IN_ONE && Role::of(program, arguments).is_some()
    });
    &words[..words.len().min(1 + usize::from(has_command))]
}

/// What `program` prints for `flag`, when it is started as in `words`. Any but the known ones might
/// do anything with it.
pub fn answer(program: &Path, words: &[String], flag: &str) -> Option<String> {
    let command = start(words).get(1);
    let known = |name| KNOWN.contains(&name) || name == ALL_IN_ONE && command.is_some();
    if !known(name(&program.to_string_lossy())) {
        return None;
    }
    let mut text = tempfile::tempfile().ok()?;
    let mut process = Command::new(program);
    process.args(command).arg(flag).stdin(Stdio::null());
    process.stderr(text.try_clone().ok()?);
    let mut child = process.stdout(text.try_clone().ok()?).spawn().ok()?;
    let start = Instant::now();
    while child.try_wait().ok()?.is_none() {
        if start.elapsed() > TIME_LIMIT {
            let _ = child.kill().and_then(|()| child.wait());
            return None;
        }
        thread::sleep(Duration::from_millis(5));
    }
    let mut bytes = Vec::new();
    text.rewind().ok()?;
    text.take(MAX_BYTES).read_to_end(&mut bytes).ok()?;
    Some(encoding_rs::UTF_8.decode(&bytes).0.into_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_program_is_told_from_a_host_and_from_a_model() {
        for word in [
            "llama-cli",
            r"bin\llama-server.exe",
            "./llama-run",
            "bin/llama",
        ] {
            assert!(is_llama(word), "{word}");
        }
        for word in [
            "llama-box",
            "models/llama-3",
            "a/llama-tiny.gguf",
            "./llamafile",
        ] {
            assert!(!is_llama(word), "{word}");
        }
    }
}
