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
const BENCH: &str = "llama-bench";
const SERVER: &str = "llama-server";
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

fn name(word: &str) -> &str {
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

/// Also as a command of the one program that holds them all.
pub fn runs_bench(executable: &str, words: &[String]) -> bool {
    let says_bench = words.get(1).is_some_and(|word| word == "bench");
    is_bench(executable) || name(executable) == "llama" && says_bench
}

pub fn is_server(word: &str) -> bool {
    name(word) == SERVER
}

/// What `program` prints for `flag`. Any but the known ones might do anything with it.
pub fn answer(program: &Path, flag: &str) -> Option<String> {
    if !KNOWN.contains(&name(&program.to_string_lossy())) {
        return None;
    }
    let mut text = tempfile::tempfile().ok()?;
    let mut command = Command::new(program);
    command.arg(flag).stdin(Stdio::null());
    command.stderr(text.try_clone().ok()?);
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
