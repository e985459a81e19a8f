//! Reads the values of keys, keeping as much as was asked for and streaming past the rest.

use super::cursor::Cursor;
use crate::diagnostic::Fault;
use crate::value::{self, Value};

const MAX_ARRAY_DEPTH: u32 = 32;
/// Enough to show what a long array holds.
const FIRST_ITEMS: u64 = 8;

/// How much of the metadata is kept.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Allowance {
    longest_array: u64,
    longest_text: u64,
    /// A value of one byte takes 32 in memory, so the header's own limit is not enough.
    bytes_left: u64,
}

impl Allowance {
    /// Arrays with an item for each layer are kept, and vocabularies are not.
    pub(crate) const BRIEF: Self = Self {
        longest_array: 4096,
        longest_text: 65_535,
        bytes_left: 16 << 20,
    };
    /// The largest real vocabulary takes about 50 MiB.
    pub(crate) const WHOLE: Self = Self {
        longest_array: u64::MAX,
        longest_text: u64::MAX,
        bytes_left: 512 << 20,
    };

    fn spend(&mut self, bytes: u64) -> bool {
        let left = self.bytes_left.checked_sub(bytes);
        self.bytes_left = left.unwrap_or(self.bytes_left);
        left.is_some()
    }
}

/// The name of the type that the value or its items have, and the value.
pub(super) fn read(
    cursor: &mut Cursor,
    allowance: &mut Allowance,
) -> Result<(&'static str, Value), Fault> {
    let stored = ValueType::read(cursor)?;
    match stored.form {
        Form::Array => read_array(cursor, allowance, 0),
        _ => Ok((stored.name, stored.value(cursor, allowance, 0)?)),
    }
}

/// Reads an array that lies inside `depth` others.
fn read_array(
    cursor: &mut Cursor,
    allowance: &mut Allowance,
    depth: u32,
) -> Result<(&'static str, Value), Fault> {
    let (item_type, len) = array_head(cursor, depth)?;
    let wanted = if len <= allowance.longest_array {
        len
    } else {
        FIRST_ITEMS
    };
    let mut items = Vec::new();
    while (items.len() as u64) < wanted && allowance.spend(size_of::<Value>() as u64) {
        items.push(item_type.value(cursor, allowance, depth + 1)?);
    }
    item_type.skip(cursor, len - items.len() as u64, depth + 1)?;
    let items = items.into();
    Ok((item_type.name, Value::Array { len, items }))
}

/// The type and the number of an array's items, which are checked to fit the file.
fn array_head(cursor: &mut Cursor, depth: u32) -> Result<(ValueType, u64), Fault> {
    if depth == MAX_ARRAY_DEPTH {
        return Err(Fault::corrupt(format_args!(
            "arrays are nested deeper than the limit of {MAX_ARRAY_DEPTH}"
        )));
    }
    let item_type = ValueType::read(cursor)?;
    let len = cursor.length()?;
    let (least_bytes, items) = match item_type.form {
        Form::Number(_, bytes) => (bytes, "values"),
        Form::String => (cursor.length_bytes(), "strings"),
        Form::Array => (4 + cursor.length_bytes(), "arrays"),
    };
    cursor.expect(len, least_bytes, items)?;
    Ok((item_type, len))
}

#[derive(Clone, Copy)]
struct ValueType {
    name: &'static str,
    form: Form,
}

#[derive(Clone, Copy)]
enum Form {
    /// With its width in bytes.
    Number(Number, u64),
    String,
    Array,
}

#[derive(Clone, Copy)]
enum Number {
    Unsigned,
    Signed,
    Float,
    Bool,
}

impl ValueType {
    fn read(cursor: &mut Cursor) -> Result<Self, Fault> {
        let position = cursor.position();
        let (name, form) = match cursor.u32()? {
            0 => ("u8", Form::Number(Number::Unsigned, 1)),
            1 => ("i8", Form::Number(Number::Signed, 1)),
            2 => ("u16", Form::Number(Number::Unsigned, 2)),
            3 => ("i16", Form::Number(Number::Signed, 2)),
            4 => ("u32", Form::Number(Number::Unsigned, 4)),
            5 => ("i32", Form::Number(Number::Signed, 4)),
            6 => ("f32", Form::Number(Number::Float, 4)),
            7 => ("bool", Form::Number(Number::Bool, 1)),
            8 => ("string", Form::String),
            9 => ("array", Form::Array),
            10 => ("u64", Form::Number(Number::Unsigned, 8)),
            11 => ("i64", Form::Number(Number::Signed, 8)),
            12 => ("f64", Form::Number(Number::Float, 8)),
            id => {
                let cause = format!("unknown value type {id} at byte {position}");
                return Err(Fault::corrupt(cause));
            }
        };
        Ok(Self { name, form })
    }

    fn value(
        self,
        cursor: &mut Cursor,
        allowance: &mut Allowance,
        depth: u32,
    ) -> Result<Value, Fault> {
        match self.form {
            Form::Number(number, bytes) => number.read(cursor, bytes),
            Form::String => {
                let bytes = cursor.length()?;
                if bytes <= allowance.longest_text && allowance.spend(bytes) {
                    Ok(Value::Text(value::lossy(cursor.bytes(bytes)?)))
                } else {
                    cursor.skip(bytes).map(|()| Value::SkippedText { bytes })
                }
            }
            Form::Array => Ok(read_array(cursor, allowance, depth)?.1),
        }
    }

    /// Skips `count` items that [`array_head`] has checked, inside `depth` arrays.
    fn skip(self, cursor: &mut Cursor, count: u64, depth: u32) -> Result<(), Fault> {
        match self.form {
            Form::Number(_, bytes) => cursor.skip(count * bytes),
            // A vocabulary spends nearly all its time here.
            Form::String => (0..count).try_for_each(|_| {
                let len = cursor.length()?;
                cursor.skip(len)
            }),
            Form::Array => (0..count).try_for_each(|_| {
                let (item_type, len) = array_head(cursor, depth)?;
                item_type.skip(cursor, len, depth + 1)
            }),
        }
    }
}

impl Number {
    fn read(self, cursor: &mut Cursor, bytes: u64) -> Result<Value, Fault> {
        let bits = match bytes {
            1 => cursor.unsigned::<1>()?,
            2 => cursor.unsigned::<2>()?,
            4 => cursor.unsigned::<4>()?,
            _ => cursor.unsigned::<8>()?,
        };
        let unused = 64 - 8 * bytes;
        let signed = ((bits << unused) as i64) >> unused;
        Ok(match self {
            Self::Signed if signed < 0 => Value::Negative(signed),
            Self::Signed | Self::Unsigned => Value::Natural(bits),
            Self::Float if bytes == 4 => Value::F32(f32::from_bits(bits as u32)),
            Self::Float => Value::F64(f64::from_bits(bits)),
            Self::Bool => Value::Bool(bits != 0),
        })
    }
}
