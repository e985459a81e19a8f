//! Asks each traced program of llama.cpp's which flags it has.

use std::collections::BTreeMap;
use std::path::Path;

use super::interpret::Output;
use crate::{Fact, flags};

pub(super) fn add_flags<'a>(programs: impl Iterator<Item = (u32, &'a Path)>, output: &mut Output) {
    let mut known = BTreeMap::new();
    for (process, program) in programs {
        if let Some(flags) = known
            .entry(program)
            .or_insert_with(|| flags::of_program(program))
            .clone()
        {
            output.fact(Fact::Flags { process, flags });
        }
    }
}
