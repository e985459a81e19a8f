//! Fits the budget to the memory that may be used, and the command to the budget.

use std::env;
use std::ffi::OsString;
use std::path::Path;
use std::process::Command;

use tokenroof_analysis::plan::usable_memory;
use tokenroof_llama::command::CommandLine;
use tokenroof_llama::flags::{Knob, MAPPING_VARIABLES};
use tokenroof_machine::memory::Memory;
use tokenroof_model::Model;
use tokenroof_probe::budget::Budget;

use super::{Options, Progress};
use crate::trace::launch;

pub(super) fn budget(
    options: &Options,
    memory: &Memory,
    observe: &mut dyn FnMut(Progress),
) -> Budget {
    let mut budget = options.ram;
    if let Some(memory) = memory.total()
        && usable_memory(memory) < budget
    {
        budget = usable_memory(memory);
        observe(Progress::Lowered { memory, budget });
    }
    Budget {
        bytes: budget,
        policy: options.policy,
        prefetches: !options.skips_prefetch,
        records_pages: options.output.is_some(),
    }
}

/// Has llama.cpp map its model, unless that is known to fit. The probe switches repacking off.
pub(super) fn command(
    words: &[OsString],
    budget: u64,
    memory: &Memory,
    observe: &mut dyn FnMut(Progress),
) -> anyhow::Result<Command> {
    let lossy = |word: &OsString| word.to_string_lossy().into_owned();
    let given = CommandLine::new(&Vec::from_iter(words.iter().map(lossy)), None);
    let bytes = model_bytes(&given);
    bytes.map_or(Ok(()), |bytes| super::require_address_space(bytes, memory))?;
    if bytes.is_some_and(|bytes| bytes <= budget) {
        return Ok(launch::command(words)?);
    }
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

fn model_bytes(command: &CommandLine) -> Option<u64> {
    let named = command.value(Knob::Model).map(OsString::from);
    let path = named.or_else(|| env::var_os("LLAMA_ARG_MODEL"))?;
    let is_local = command.is_llama() && Path::new(&path).is_file();
    let model = is_local.then(|| Model::open_all_shards(&path).ok())??;
    model.files().iter().map(|file| file.len).sum()
}
