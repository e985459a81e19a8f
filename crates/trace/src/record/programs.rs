//! Asks each traced program of llama.cpp's for its flags and its build.

use std::collections::BTreeMap;
use std::path::Path;

use tokenroof_llama::{flags, program};

use super::interpret::Output;
use crate::Fact;

pub(super) fn ask<'a>(programs: impl Iterator<Item = (u32, &'a Path)>, output: &mut Output) {
    let mut answers = BTreeMap::new();
    for (process, program) in programs {
        let words = output.info.processes[process as usize].command.clone();
        let mut answer = |flag| {
            (answers.entry((program, program::start(&words).to_vec(), flag)))
                .or_insert_with(|| program::answer(program, &words, flag).unwrap_or_default())
                .clone()
        };
        let flags = flags::parse(&answer("--help"));
        let seen = output.info.processes[process as usize].build.clone();
        // Older programs keep their build number where the probe cannot read it.
        if flags.contains_key("--version")
            && seen.as_ref().is_none_or(|seen| seen.starts_with("ggml"))
            && let Some(stated) = build_number(&answer("--version"))
        {
            let build = format!(
                "llama.cpp build {stated}{}",
                seen.map(|ggml| format!(", {ggml}")).unwrap_or_default()
            );
            output.fact(Fact::Build { process, build });
        }
        if !flags.is_empty() {
            output.fact(Fact::Flags { process, flags });
        }
    }
}

/// From a line such as `version: 5649 (cb07e12)`.
fn build_number(version: &str) -> Option<&str> {
    let stated = version
        .lines()
        .find_map(|line| line.strip_prefix("version: "))?;
    let number: u32 = stated.split(' ').next()?.parse().ok()?;
    (number > 0).then_some(stated.trim())
}
