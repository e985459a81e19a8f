//! The listing as one JSON object, with a line for each tensor.

use std::io::{self, BufWriter, Write};

use serde::Serialize;
use serde_json::ser::Formatter;
use serde_json::{Value, json};
use tokenroof_model::{Format, ModelFile, SizeSource};

use super::{Listing, Row, shard_number};
use crate::text::steers_terminal;

pub fn write_json(listing: Listing, warnings: &[String], out: impl Write) -> io::Result<()> {
    let model = listing.model;
    let mut out = BufWriter::new(out);
    out.write_all(b"{\n  \"format_version\": 1,\n  \"architecture\": ")?;
    write_value(&mut out, model.architecture())?;
    out.write_all(b",\n  \"name\": ")?;
    write_value(&mut out, model.name())?;
    write_list(&mut out, "files", model.files().iter().map(file))?;
    write_list(&mut out, "warnings", warnings.iter())?;
    write_list(&mut out, "tensors", listing.rows().map(tensor))?;
    out.write_all(b"\n}\n")?;
    out.flush()
}

fn file(file: &ModelFile) -> Value {
    let mut object = json!({
        "path": file.location,
        "shard": shard_number(file),
        "shard_count": file.shard.map_or(1, |shard| shard.count),
        "size_bytes": file.len,
        "data_offset": file.data_offset,
    });
    if let Format::Gguf {
        version,
        big_endian,
        alignment,
        ..
    } = file.format
    {
        object["format"] = "gguf".into();
        object["version"] = version.into();
        object["byte_order"] = if big_endian { "big" } else { "little" }.into();
        object["alignment"] = alignment.into();
    }
    object
}

fn tensor(row: Row) -> Value {
    let tensor = &row.tensor;
    json!({
        "tensor_name": tensor.name,
        "file_offset": tensor.offset,
        "size_bytes": tensor.size,
        "layer_id": row.layer_id(),
        "component_type": tensor.component.to_string(),
        "n_dims": tensor.dims.len(),
        "dims": tensor.dims,
        "type": tensor.data_type.to_string(),
        "shard": shard_number(row.file),
        "expert": row.expert(),
        "file": row.file_name(),
        "size_source": match tensor.size_source {
            SizeSource::Type => "type",
            SizeSource::Offsets => "offsets",
            _ => "unknown",
        },
    })
}

fn write_list(
    out: &mut impl Write,
    key: &str,
    items: impl Iterator<Item = impl Serialize>,
) -> io::Result<()> {
    write!(out, ",\n  \"{key}\": [")?;
    let mut empty = true;
    for item in items {
        out.write_all(if empty { b"\n    " } else { b",\n    " })?;
        write_value(out, item)?;
        empty = false;
    }
    out.write_all(if empty { b"]" } else { b"\n  ]" })
}

fn write_value(out: &mut impl Write, value: impl Serialize) -> io::Result<()> {
    Ok(value.serialize(&mut serde_json::Serializer::with_formatter(
        out,
        TerminalSafe,
    ))?)
}

/// Also escapes the characters that JSON allows but a terminal obeys. The text is the same.
struct TerminalSafe;

impl Formatter for TerminalSafe {
    fn write_string_fragment<W: ?Sized + Write>(
        &mut self,
        out: &mut W,
        text: &str,
    ) -> io::Result<()> {
        let mut written = 0;
        for (at, found) in text
            .char_indices()
            .filter(|&(_, character)| steers_terminal(character))
        {
            write!(out, "{}\\u{:04x}", &text[written..at], u32::from(found))?;
            written = at + found.len_utf8();
        }
        out.write_all(&text.as_bytes()[written..])
    }
}
