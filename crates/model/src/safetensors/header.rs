//! Turns the header's JSON into tensors entry by entry, which keeps their order and any repeats.

use std::borrow::Cow;
use std::fmt;

use serde::Deserialize;
use serde::de::{self, Deserializer, MapAccess, SeqAccess, Visitor};

use crate::diagnostic::Fault;
use crate::table::{MAX_DIMS, MAX_ENTRIES, MAX_NAME_BYTES};
use crate::{DataType, Key, SizeSource, StoredType, Tensor, Value};

#[derive(Default)]
pub(super) struct Header {
    pub(super) keys: Vec<Key>,
    pub(super) tensors: Vec<Tensor>,
}

pub(super) fn parse(json: &[u8], data_offset: u64) -> Result<Header, Fault> {
    let mut parser = serde_json::Deserializer::from_slice(json);
    let header = parser.deserialize_map(Entries { data_offset });
    header
        .and_then(|header| parser.end().map(|()| header))
        // The parser quotes what it did not expect, however long.
        .map_err(|error| Fault::corrupt(format_args!("{:.300}", error.to_string())))
}

/// The bits of an element of the types that the format knows.
pub(super) fn bits(data_type: &str) -> Option<u64> {
    Some(match data_type {
        "F4" => 4,
        "F6_E2M3" | "F6_E3M2" => 6,
        "BOOL" | "U8" | "I8" | "F8_E5M2" | "F8_E4M3" | "F8_E8M0" | "F8_E4M3FNUZ"
        | "F8_E5M2FNUZ" => 8,
        "I16" | "U16" | "F16" | "BF16" => 16,
        "I32" | "U32" | "F32" => 32,
        "I64" | "U64" | "F64" | "C64" => 64,
        _ => return None,
    })
}

#[derive(Deserialize)]
struct Entry<'a> {
    #[serde(borrow)]
    dtype: Cow<'a, str>,
    shape: Shape,
    data_offsets: [u64; 2],
}

impl Entry<'_> {
    fn tensor(self, name: String, data_offset: u64) -> Result<Tensor, String> {
        let ([start, end], Shape(mut dims)) = (self.data_offsets, self.shape);
        if end < start || end.checked_add(data_offset).is_none() {
            let cause = format!("tensor \"{name}\" lies from byte {start} to byte {end}");
            return Err(cause);
        }
        dims.reverse();
        let size = end - start;
        let times = |all: u128, &dim: &u64| all.checked_mul(dim.into());
        let expected = bits(&self.dtype).and_then(|bits| dims.iter().try_fold(bits.into(), times));
        let data_type = DataType::from_safetensors(&self.dtype);
        let mut tensor = Tensor::new(name, data_offset + start, dims, data_type);
        (tensor.size, tensor.size_source) = match expected == Some(8 * u128::from(size)) {
            true => (size, SizeSource::Type),
            false => (size, SizeSource::Offsets),
        };
        Ok(tensor)
    }
}

/// The next name of an object that already has `count` entries.
fn next_name<'de, A: MapAccess<'de>>(
    map: &mut A,
    count: usize,
) -> Result<Option<String>, A::Error> {
    let name = map.next_key::<String>()?;
    let cause = match &name {
        Some(_) if count as u64 == MAX_ENTRIES => {
            format!("it has over the limit of {MAX_ENTRIES} entries")
        }
        Some(name) if name.len() as u64 > MAX_NAME_BYTES => {
            format!("a name is longer than the limit of {MAX_NAME_BYTES} bytes")
        }
        _ => return Ok(name),
    };
    Err(de::Error::custom(cause))
}

struct Entries {
    data_offset: u64,
}

impl<'de> Visitor<'de> for Entries {
    type Value = Header;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("an object of tensors")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Header, A::Error> {
        let mut header = Header::default();
        while let Some(name) = next_name(&mut map, header.tensors.len())? {
            if name == "__metadata__" {
                header.keys = map.next_value::<Option<Metadata>>()?.unwrap_or_default().0;
            } else {
                let tensor = map.next_value::<Entry>()?.tensor(name, self.data_offset);
                header.tensors.push(tensor.map_err(de::Error::custom)?);
            }
        }
        Ok(header)
    }
}

#[derive(Default)]
struct Metadata(Vec<Key>);

impl<'de> Deserialize<'de> for Metadata {
    fn deserialize<D: Deserializer<'de>>(parser: D) -> Result<Self, D::Error> {
        parser.deserialize_map(Self::default())
    }
}

impl<'de> Visitor<'de> for Metadata {
    type Value = Self;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("an object of strings")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some(name) = next_name(&mut map, self.0.len())? {
            self.0.push(Key {
                name,
                stored_as: StoredType("string"),
                value: Value::Text(map.next_value()?),
            });
        }
        Ok(self)
    }
}

#[derive(Default)]
struct Shape(Vec<u64>);

impl<'de> Deserialize<'de> for Shape {
    fn deserialize<D: Deserializer<'de>>(parser: D) -> Result<Self, D::Error> {
        parser.deserialize_seq(Self::default())
    }
}

impl<'de> Visitor<'de> for Shape {
    type Value = Self;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            formatter,
            "a shape within the limit of {MAX_DIMS} dimensions"
        )
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut dims: A) -> Result<Self, A::Error> {
        while let Some(dim) = dims.next_element()? {
            self.0.push(dim);
            if self.0.len() > MAX_DIMS as usize {
                return Err(de::Error::invalid_length(self.0.len(), &self));
            }
        }
        Ok(self)
    }
}
