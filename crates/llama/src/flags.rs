//! The flags that a llama.cpp program's `--help` lists.

use std::collections::BTreeMap;
use std::io::{Read, Seek};
use std::path::Path;
use std::process::{Command, Stdio};
use std::thread;
use std::time::{Duration, Instant};

/// Every spelling of each flag, dashes included, with its environment variable.
pub type Flags = BTreeMap<String, Option<String>>;

/// A description that runs over several lines is indented further than this.
const MAX_INDENT: usize = 8;

const TIME_LIMIT: Duration = Duration::from_secs(5);
const MAX_BYTES: u64 = 1 << 20;

/// Any other program might do anything when run with `--help`.
pub const PROGRAMS: [&str; 12] = [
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

/// Runs `program --help`, if it is one of llama.cpp's.
pub fn of_program(program: &Path) -> Option<Flags> {
    Some(parse(&answer(program, "--help")?)).filter(|flags| !flags.is_empty())
}

/// What `program` prints for `flag`, if it is one of llama.cpp's.
pub fn answer(program: &Path, flag: &str) -> Option<String> {
    let stem = program.file_stem()?;
    PROGRAMS.iter().find(|&&name| stem == name)?;
    let mut text = tempfile::tempfile().ok()?;
    let mut command = Command::new(program);
    command
        .arg(flag)
        .stdin(Stdio::null())
        .stderr(text.try_clone().ok()?);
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
    Some(String::from_utf8_lossy(&bytes).into_owned())
}

pub fn parse(help: &str) -> Flags {
    let mut flags = Flags::new();
    let mut spellings = Vec::new();
    for line in help.trim_start_matches('\u{feff}').lines() {
        let text = line.trim_start();
        if line.len() - text.len() <= MAX_INDENT && text.starts_with('-') {
            spellings.clear();
            for word in text
                .split_whitespace()
                .take_while(|word| is_flag(word.trim_end_matches(',')))
            {
                spellings.push(word.trim_end_matches(','));
                flags.insert(word.trim_end_matches(',').to_owned(), None);
                if !word.ends_with(',') {
                    break;
                }
            }
        }
        let variable = text
            .strip_prefix("(env: ")
            .and_then(|rest| rest.split_once(')'));
        if let Some((variable, _)) = variable {
            flags.extend(
                spellings
                    .iter()
                    .map(|&flag| (flag.to_owned(), Some(variable.to_owned()))),
            );
        }
    }
    flags
}

fn is_flag(word: &str) -> bool {
    let name = word.strip_prefix("--").or(word.strip_prefix('-'));
    name.is_some_and(|name| name.starts_with(|first: char| first.is_ascii_alphabetic()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_is_listed_with_its_variable() {
        let help = "----- common params -----\r\n\r\n\
            -t,    --threads N      the threads, unless\r\n                  --other is given\r\n\
            \x20                 (env: THREADS)\r\n\
            --mmap, --no-mmap       --not-a-flag\r\n  -pg <pp,tg>     (default: )\r\n";
        let threads = Some("THREADS".to_owned());
        let expected = [
            ("-t", threads.clone()),
            ("--threads", threads),
            ("--mmap", None),
            ("--no-mmap", None),
            ("-pg", None),
        ];
        assert_eq!(
            parse(help),
            expected
                .map(|(flag, variable)| (flag.to_owned(), variable))
                .into()
        );
    }
}
