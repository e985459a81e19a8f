//! The keys of a GGUF file, and the few of them that the reader itself needs.

use std::collections::{BTreeSet, HashSet};

use super::cursor::Cursor;
use super::values::{self, Allowance};
use crate::diagnostic::{Fault, Warnings};
use crate::{Key, Shard, StoredType, Value, WarningKind, value};

const DEFAULT_ALIGNMENT: u64 = 32;

pub(super) fn read(
    cursor: &mut Cursor,
    key_count: u64,
    mut allowance: Allowance,
    warnings: &mut Warnings,
) -> Result<Vec<Key>, Fault> {
    let mut keys = Vec::new();
    for _ in 0..key_count {
        let name = cursor.name()?;
        let (stored_as, value) = values::read(cursor, &mut allowance)?;
        keys.push(Key {
            name,
            stored_as: StoredType(stored_as),
            value,
        });
    }
    let mut seen = HashSet::new();
    let names = keys.iter().map(|key| &key.name);
    let repeated: BTreeSet<_> = names.filter(|name| !seen.insert(*name)).collect();
    warnings.add_first(WarningKind::RepeatedKey, repeated, |key| {
        format!("the key \"{key}\" is repeated, which llama.cpp refuses; its first value counts")
    });
    Ok(keys)
}

/// Every offset depends on this key, so any doubt about it is an error.
pub(super) fn alignment(keys: &[Key]) -> Result<u64, Fault> {
    let mut found = None;
    for key in keys.iter().filter(|key| key.name == "general.alignment") {
        let Value::Natural(alignment @ 1..) = key.value else {
            let cause = "general.alignment is not a positive integer";
            return Err(Fault::corrupt(cause));
        };
        if let Some(earlier) = found.replace(alignment).filter(|&it| it != alignment) {
            let cause = format!("general.alignment is both {earlier} and {alignment}");
            return Err(Fault::corrupt(cause));
        }
    }
    Ok(found.unwrap_or(DEFAULT_ALIGNMENT))
}

/// A merged file keeps the split keys, with a count of 0.
pub(super) fn shard(keys: &[Key]) -> Option<Shard> {
    let number = |name| value::find(keys, name)?.as_u64();
    let index = u16::try_from(number("split.no")?).ok()?;
    let count = u16::try_from(number("split.count")?).ok()?;
    (count > 1).then(|| Shard {
        number: u32::from(index) + 1,
        count: count.into(),
        total_tensors: number("split.tensors.count"),
    })
}
