//! Fits the budget to the memory that may be used, and the command to the budget.

use std::env;
use std::ffi::OsString;
use std::path::Path;
use std::process::Command;

use tokenroof_analysis::plan::{CommandLine, Knob, usable_memory};
use tokenroof_machine::memory::Memory;
use tokenroof_model::Model;
use tokenroof_units::size;

use crate::console;

/// How each generation of llama.cpp is told to map its model. They reach it through a script too.
const MAPPING: [(&str, Option<&str>); 4] = [
    ("LLAMA_ARG_LOAD_MODE", Some("mmap")),
    ("LLAMA_ARG_MMAP", Some("1")),
    ("LLAMA_ARG_NO_MMAP", None),
    ("LLAMA_ARG_DIO", None),
];

pub(super) fn budget(wanted: u64, memory: &Memory) -> u64 {
    let Some(total) = memory
        .total()
        .filter(|&total| usable_memory(total) < wanted)
    else {
        return wanted;
    };
    console::note(format_args!(
        "Only {} of memory may be used here, so the budget is {}.",
        size(total),
        size(usable_memory(total))
    ));
    usable_memory(total)
}

/// Has llama.cpp map its model, unless that is known to fit. The probe switches repacking off.
pub(super) fn command(words: &[OsString], budget: u64, memory: &Memory) -> anyhow::Result<Command> {
    let lossy = |word: &OsString| word.to_string_lossy().into_owned();
    let given = CommandLine {
        words: words.iter().map(lossy).collect(),
        flags: None,
    };
    let bytes = model_bytes(&given);
    bytes.map_or(Ok(()), |bytes| super::require_address_space(bytes, memory))?;
    let mut command = Command::new(&words[0]);
    if bytes.is_some_and(|bytes| bytes <= budget) {
        command.args(&words[1..]);
        return Ok(command);
    }
    let mapped = if given.is_llama() {
        given.mapped()
    } else {
        given
    };
    // The words themselves are passed on, since they need not be UTF-8.
    let (mut kept, mut dropped) = (mapped.words[1..].iter().peekable(), Vec::new());
    for word in &words[1..] {
        match kept.next_if_eq(&&lossy(word)) {
            Some(_) => _ = command.arg(word),
            None => dropped.push(lossy(word)),
        }
    }
    if !dropped.is_empty() {
        let dropped = dropped.join(" ");
        console::note(format_args!(
            "Leaving out `{dropped}`: a budget needs a mapped model."
        ));
    }
    for (variable, value) in MAPPING {
        match value {
            Some(value) => command.env(variable, value),
            None => command.env_remove(variable),
        };
    }
    Ok(command)
}

fn model_bytes(command: &CommandLine) -> Option<u64> {
    let named = command.value(Knob::Model).map(OsString::from);
    let path = named.or_else(|| env::var_os("LLAMA_ARG_MODEL"))?;
    let is_local = command.is_llama() && Path::new(&path).is_file();
    let model = is_local.then(|| Model::open_all_shards(&path).ok())??;
    model.files().iter().map(|file| file.len).sum()
}
