//! The limits and the checks that hold for a tensor table of any format.

use std::collections::HashSet;

use crate::diagnostic::Warnings;
use crate::{Tensor, WarningKind};

/// The limit on a file's keys and on its tensors. Real files have at most some thousands.
pub(crate) const MAX_ENTRIES: u64 = 1_000_000;
pub(crate) const MAX_DIMS: u32 = 16;
/// GGUF's own limit for a key.
pub(crate) const MAX_NAME_BYTES: u64 = 65_535;

pub(crate) fn check_names(tensors: &[Tensor], warnings: &mut Warnings) {
    let names = || tensors.iter().map(|tensor| tensor.name.as_str());
    let mut seen = HashSet::with_capacity(tensors.len());
    let repeated = names().filter(|name| !seen.insert(*name));
    warnings.add_first(WarningKind::RepeatedTensor, repeated, |name| {
        format!("the tensor name \"{name}\" is repeated, which llama.cpp refuses")
    });
    let invalid = names().filter(|name| name.contains(char::REPLACEMENT_CHARACTER));
    warnings.add_first(WarningKind::InvalidName, invalid, |name| {
        format!("the tensor name \"{name}\" has bytes that are not UTF-8")
    });
}
