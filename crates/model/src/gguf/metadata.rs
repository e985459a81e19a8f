//! Picks the few keys that a listing needs out of the metadata, and streams past the rest.

use std::collections::{BTreeSet, HashSet};

use super::cursor::{Cursor, MAX_NAME_BYTES};
use crate::diagnostic::{Fault, Warnings};
use crate::{Shard, WarningKind};

const MAX_ARRAY_DEPTH: u32 = 32;
const DEFAULT_ALIGNMENT: u64 = 32;

#[derive(Default)]
pub(super) struct Metadata {
    pub(super) architecture: Option<String>,
    pub(super) name: Option<String>,
    alignment: Option<u64>,
    split_index: Option<u64>,
    split_count: Option<u64>,
    split_tensors: Option<u64>,
}

impl Metadata {
    pub(super) fn read(
        cursor: &mut Cursor,
        key_count: u64,
        warnings: &mut Warnings,
    ) -> Result<Self, Fault> {
        let mut metadata = Self::default();
        let mut seen = HashSet::new();
        let mut repeated = BTreeSet::new();
        for _ in 0..key_count {
            let key = cursor.name()?;
            let value = Value::read(cursor)?;
            if key == b"general.alignment" {
                metadata.set_alignment(&value)?;
            }
            if seen.contains(&key) {
                repeated.insert(key);
            } else {
                metadata.keep(&key, value);
                seen.insert(key);
            }
        }
        warnings.add_first(WarningKind::RepeatedKey, repeated, |key| {
            let key = String::from_utf8_lossy(&key);
            format!(
                "the key \"{key}\" is repeated, which llama.cpp refuses; its first value counts"
            )
        });
        Ok(metadata)
    }

    /// Every offset depends on this key, so any doubt about it is an error.
    fn set_alignment(&mut self, value: &Value) -> Result<(), Fault> {
        let &Value::Natural(alignment @ 1..) = value else {
            return Err(Fault::corrupt(
                "general.alignment is not a positive integer",
            ));
        };
        match self.alignment.replace(alignment) {
            Some(earlier) if earlier != alignment => Err(Fault::corrupt(format_args!(
                "general.alignment is both {earlier} and {alignment}"
            ))),
            _ => Ok(()),
        }
    }

    fn keep(&mut self, key: &[u8], value: Value) {
        let text = |bytes: &[u8]| Some(String::from_utf8_lossy(bytes).into_owned());
        match (key, value) {
            (b"general.architecture", Value::Text(bytes)) => self.architecture = text(&bytes),
            (b"general.name", Value::Text(bytes)) => self.name = text(&bytes),
            (b"split.no", Value::Natural(index)) => self.split_index = Some(index),
            (b"split.count", Value::Natural(count)) => self.split_count = Some(count),
            (b"split.tensors.count", Value::Natural(count)) => self.split_tensors = Some(count),
            _ => {}
        }
    }

    pub(super) fn alignment(&self) -> u64 {
        self.alignment.unwrap_or(DEFAULT_ALIGNMENT)
    }

    /// A merged file keeps the split keys, with a count of 0.
    pub(super) fn shard(&self) -> Option<Shard> {
        let index = u16::try_from(self.split_index?).ok()?;
        let count = u16::try_from(self.split_count?).ok()?;
        (count > 1).then(|| Shard {
            number: u32::from(index) + 1,
            count: count.into(),
            total_tensors: self.split_tensors,
        })
    }
}

enum Value {
    /// An integer of any width that is not negative.
    Natural(u64),
    Text(Vec<u8>),
    Skipped,
}

impl Value {
    fn read(cursor: &mut Cursor) -> Result<Self, Fault> {
        match ValueType::read(cursor)? {
            ValueType::Integer { bytes, signed } => {
                let value = match bytes {
                    1 => cursor.unsigned::<1>()?,
                    2 => cursor.unsigned::<2>()?,
                    4 => cursor.unsigned::<4>()?,
                    _ => cursor.unsigned::<8>()?,
                };
                let negative = signed && value >> (8 * bytes - 1) == 1;
                Ok(if negative {
                    Self::Skipped
                } else {
                    Self::Natural(value)
                })
            }
            ValueType::String => match cursor.length()? {
                len @ ..=MAX_NAME_BYTES => cursor.bytes(len).map(Self::Text),
                len => cursor.skip(len).map(|()| Self::Skipped),
            },
            other => other.skip(cursor, 1, 0).map(|()| Self::Skipped),
        }
    }
}

#[derive(Clone, Copy)]
enum ValueType {
    Integer { bytes: u64, signed: bool },
    FloatOrBool { bytes: u64 },
    String,
    Array,
}

impl ValueType {
    fn read(cursor: &mut Cursor) -> Result<Self, Fault> {
        let position = cursor.position();
        let id = cursor.u32()?;
        let signed = id % 2 == 1;
        Ok(match id {
            0 | 1 => Self::Integer { bytes: 1, signed },
            2 | 3 => Self::Integer { bytes: 2, signed },
            4 | 5 => Self::Integer { bytes: 4, signed },
            10 | 11 => Self::Integer { bytes: 8, signed },
            6 => Self::FloatOrBool { bytes: 4 },
            7 => Self::FloatOrBool { bytes: 1 },
            12 => Self::FloatOrBool { bytes: 8 },
            8 => Self::String,
            9 => Self::Array,
            _ => {
                return Err(Fault::corrupt(format_args!(
                    "unknown value type {id} at byte {position}"
                )));
            }
        })
    }

    /// Skips `count` values that lie inside `depth` arrays.
    fn skip(self, cursor: &mut Cursor, count: u64, depth: u32) -> Result<(), Fault> {
        match self {
            Self::Integer { bytes, .. } | Self::FloatOrBool { bytes } => {
                cursor.expect(count, bytes, "values")?;
                cursor.skip(count * bytes)
            }
            // A vocabulary spends nearly all its time here.
            Self::String => {
                cursor.expect(count, cursor.length_bytes(), "strings")?;
                (0..count).try_for_each(|_| {
                    let len = cursor.length()?;
                    cursor.skip(len)
                })
            }
            Self::Array if depth == MAX_ARRAY_DEPTH => Err(Fault::corrupt(format_args!(
                "arrays are nested deeper than the limit of {MAX_ARRAY_DEPTH}"
            ))),
            Self::Array => {
                cursor.expect(count, 4 + cursor.length_bytes(), "arrays")?;
                (0..count).try_for_each(|_| {
                    let item_type = Self::read(cursor)?;
                    let item_count = cursor.length()?;
                    item_type.skip(cursor, item_count, depth + 1)
                })
            }
        }
    }
}
