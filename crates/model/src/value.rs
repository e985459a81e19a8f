//! A model's metadata.

use std::fmt;

/// One entry of a model's metadata.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Key {
    /// The whole name, such as `llama.block_count`.
    pub name: String,
    /// How the value, or each item of an array, is stored.
    pub stored_as: StoredType,
    /// The value.
    pub value: Value,
}

/// The type that a file gives a value. It prints as `u32`, `string` and so on, or as `json` for an
/// entry of a `config.json`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct StoredType(pub(crate) &'static str);

impl fmt::Display for StoredType {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(self.0)
    }
}

/// The value of a [`Key`].
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Value {
    /// An integer of any width that is not negative.
    Natural(u64),
    /// An integer below zero.
    Negative(i64),
    /// A 32-bit floating-point number.
    F32(f32),
    /// A 64-bit floating-point number.
    F64(f64),
    /// A truth value.
    Bool(bool),
    /// A string. Bytes that are not UTF-8 become U+FFFD.
    Text(String),
    /// A string that was too long to keep.
    #[non_exhaustive]
    SkippedText {
        /// Its length.
        bytes: u64,
    },
    /// A list.
    #[non_exhaustive]
    Array {
        /// The number of items in the file.
        len: u64,
        /// The items, or only the first few of a long list.
        items: Box<[Value]>,
    },
}

impl Value {
    /// The number, if this is an integer that is not negative.
    pub fn as_u64(&self) -> Option<u64> {
        match self {
            Self::Natural(number) => Some(*number),
            _ => None,
        }
    }

    /// The text, if this is a string that was kept.
    pub fn as_str(&self) -> Option<&str> {
        match self {
            Self::Text(text) => Some(text),
            _ => None,
        }
    }
}

/// The first value of the key called `name`.
pub(crate) fn find<'a>(keys: &'a [Key], name: &str) -> Option<&'a Value> {
    let key = keys.iter().find(|key| key.name == name)?;
    Some(&key.value)
}

/// Copies only if `bytes` are not UTF-8.
pub(crate) fn lossy(bytes: Vec<u8>) -> String {
    String::from_utf8(bytes)
        .unwrap_or_else(|error| String::from_utf8_lossy(error.as_bytes()).into_owned())
}
