//! Fits the budget to the memory that may be used, and the command to the budget.

use std::env;
use std::ffi::OsString;
use std::path::Path;
use std::process::Command;

use tokenroof_analysis::plan::{self, Subject};
use tokenroof_llama::command::CommandLine;
use tokenroof_llama::flags::{Knob, MAPPING_VARIABLES};
use tokenroof_machine::memory::Memory;
use tokenroof_model::Model;
use tokenroof_probe::budget::Budget;

use super::{Options, Progress};
use crate::trace::launch;

pub(super) fn prepare(
    options: &Options,
    memory: &Memory,
    observe: &mut dyn FnMut(Progress),
) -> anyhow::Result<(Command, Budget)> {
    let words = &options.launch.command;
    let given = CommandLine::new(&Vec::from_iter(words.iter().map(lossy)), None);
    let model = local_model(&given);
    let budget = Budget {
        bytes: options.ram.unwrap_or(u64::MAX),
        buffer_bytes: (model.as_ref().and_then(|it| buffer_bytes(it, &given))).unwrap_or(0),
        policy: options.policy,
        prefetches: !options.skips_prefetch,
        is_traced: options.output.is_some(),
    };
    let bytes: Option<u64> = model.and_then(|it| it.files().iter().map(|file| file.len).sum());
    bytes.map_or(Ok(()), |bytes| super::require_address_space(bytes, memory))?;
    let expected = budget.expected();
    if bytes.is_some_and(|bytes| bytes <= expected) {
        return Ok((launch::command(words)?, budget));
    }
    if options.ram > Some(expected) {
        observe(Progress::Lowered(expected));
    }
    Ok((mapping(words, given, observe)?, budget))
}

fn lossy(word: &OsString) -> String {
    word.to_string_lossy().into_owned()
}

fn buffer_bytes(model: &Model, command: &CommandLine) -> Option<u64> {
    let options = plan::Options {
        command: Some(command.clone()),
        ..plan::Options::default()
    };
    plan::buffer_bytes(&Subject::of_model(model).ok()?, &options).ok()
}

/// Has llama.cpp map its model. The probe switches repacking off.
fn mapping(
    words: &[OsString],
    given: CommandLine,
    observe: &mut dyn FnMut(Progress),
) -> anyhow::Result<Command> {
    let mapped = if given.is_llama() {
        given.mapped()
    } else {
        given
    };
    // The words themselves are passed on, since they need not be UTF-8.
    let mut wanted = mapped.words.iter().peekable();
    let is_kept = |word: &OsString| wanted.next_if_eq(&&lossy(word)).is_some();
    let (kept, dropped): (Vec<_>, Vec<_>) = words.iter().cloned().partition(is_kept);
    if !dropped.is_empty() {
        let dropped: Vec<_> = dropped.iter().map(lossy).collect();
        observe(Progress::Dropped(&dropped));
    }
    let mut command = launch::command(&kept)?;
    for (variable, value) in MAPPING_VARIABLES {
        match value {
            Some(value) => command.env(variable, value),
            None => command.env_remove(variable),
        };
    }
    Ok(command)
}

fn local_model(command: &CommandLine) -> Option<Model> {
    let named = command.value(Knob::Model).map(OsString::from);
    let path = named.or_else(|| env::var_os("LLAMA_ARG_MODEL"))?;
    let is_local = command.is_llama() && Path::new(&path).is_file();
    is_local.then(|| Model::open_all_shards(&path).ok())?
}
