//! The safetensors header: its length, then a JSON object with an entry for each tensor.

mod config;
mod header;
mod index;

use std::io::Read;

use crate::diagnostic::{Fault, Warnings};
use crate::{Format, Model, ModelFile, SizeSource, WarningKind, layout, table};
pub(crate) use config::{add_config, add_config_at};
pub(crate) use index::{INDEX_SUFFIX, Index};

/// The limit of the format's own library.
const MAX_HEADER_BYTES: u64 = 100_000_000;
const LENGTH_BYTES: u64 = 8;
pub(crate) const SIGNATURE_BYTES: u64 = LENGTH_BYTES + 1;

/// The format has no magic, but its length is far below 2^32 and its JSON is an object.
pub(crate) fn begins(start: &[u8]) -> bool {
    matches!(start, [_, _, _, _, 0, 0, 0, 0, b'{', ..]) && !start.starts_with(b"GGUF")
}

pub(crate) fn read(
    location: &str,
    stream: &mut dyn Read,
    len: Option<u64>,
) -> Result<Model, Fault> {
    let mut length = [0; LENGTH_BYTES as usize];
    stream.read_exact(&mut length)?;
    let length = u64::from_le_bytes(length);
    if length > MAX_HEADER_BYTES {
        return Err(Fault::corrupt(format_args!(
            "its length of {length} bytes is over safetensors' limit of {MAX_HEADER_BYTES}"
        )));
    }
    let data_offset = LENGTH_BYTES + length;
    let mut json = Vec::new();
    stream.take(length).read_to_end(&mut json)?;
    if (json.len() as u64) < length {
        let detail = format!(" of {data_offset}");
        return Err(Fault::truncated(LENGTH_BYTES + json.len() as u64, &detail));
    }
    let header::Header { keys, mut tensors } = header::parse(&json, data_offset)?;
    drop(json);

    let mut warnings = Warnings::about(location);
    table::check_names(&tensors, &mut warnings);
    let wrong = tensors.iter().filter(|tensor| {
        tensor.size_source == SizeSource::Offsets
            && header::bits(&tensor.data_type.to_string()).is_some()
    });
    warnings.add_first(WarningKind::WrongSize, wrong, |tensor| {
        format!(
            "\"{}\" has {} bytes, which is not the size of its shape as {}; convert or download \
             the model again",
            tensor.name, tensor.size, tensor.data_type
        )
    });
    layout::check_packed(&mut tensors, len, &mut warnings);
    let file = ModelFile {
        location: location.to_owned(),
        format: Format::Safetensors {},
        len,
        data_offset,
        shard: None,
    };
    Ok(Model {
        architecture: None,
        name: None,
        keys,
        files: vec![file],
        tensors,
        warnings: warnings.list,
    })
}
