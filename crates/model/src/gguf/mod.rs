//! The GGUF header: a preamble, the metadata, then the tensor table.

mod cursor;
mod foreign;
mod metadata;
mod values;

use std::io::Read;

use crate::diagnostic::{Fault, Warnings};
use crate::table::{MAX_DIMS, MAX_ENTRIES};
use crate::{DataType, ErrorKind, Format, Model, ModelFile, Tensor, WarningKind};
use crate::{layout, table, value};
use cursor::Cursor;
pub(crate) use values::Allowance;

pub(crate) fn read(
    location: &str,
    reader: &mut dyn Read,
    len: Option<u64>,
    allowance: Allowance,
) -> Result<Model, Fault> {
    let mut cursor = Cursor::new(reader, len);
    let mut warnings = Warnings::about(location);
    let version = read_version(&mut cursor, &mut warnings)?;
    let tensor_count = read_count(&mut cursor, "tensors")?;
    let key_count = read_count(&mut cursor, "keys")?;
    let keys = metadata::read(&mut cursor, key_count, allowance, &mut warnings)?;
    let alignment = metadata::alignment(&keys)?;
    let text = |name| Some(value::find(&keys, name)?.as_str()?.to_owned());
    let mut tensors = (0..tensor_count)
        .map(|_| read_tensor(&mut cursor))
        .collect::<Result<Vec<_>, _>>()?;
    table::check_names(&tensors, &mut warnings);

    // This cannot overflow: the result is the alignment itself or under twice the header's limit.
    let data_offset = cursor.position().next_multiple_of(alignment);
    layout::locate(&mut tensors, data_offset, alignment, len, &mut warnings)?;

    let file = ModelFile {
        location: location.to_owned(),
        format: Format::Gguf {
            version,
            big_endian: cursor.big_endian,
            alignment,
            key_count,
        },
        len,
        data_offset,
        shard: metadata::shard(&keys),
    };
    Ok(Model {
        architecture: text("general.architecture"),
        name: text("general.name"),
        keys,
        files: vec![file],
        tensors,
        warnings: warnings.list,
    })
}

/// Reads the magic and the version, and sets the cursor to the layout that they imply.
fn read_version(cursor: &mut Cursor, warnings: &mut Warnings) -> Result<u32, Fault> {
    let magic = cursor.peek(4)?;
    // Some big-endian writers store the magic as a number, which reverses it.
    if magic.is_empty() || !(b"GGUF".starts_with(magic) || magic == b"FUGG") {
        return Err(foreign::not_a_model(cursor.peek(256)?));
    }
    cursor.u32()?;
    let mut version = cursor.u32()?;
    // No flag gives the byte order, but a small number read backwards ends in zeros.
    if version & 0xffff == 0 {
        cursor.big_endian = true;
        version = version.swap_bytes();
    }
    cursor.narrow = version == 1;
    let old = match version {
        1 => "GGUF version 1 is old (the current one is 3), and llama.cpp no longer loads it",
        2 => "GGUF version 2 is old (the current one is 3), though llama.cpp still loads it",
        3 => return Ok(version),
        _ => {
            let message = format!(
                "GGUF version {version} is not supported, only 1 to 3; look for a newer \
                 tokenroof, or download the file again if it is damaged"
            );
            return Err(Fault::new(ErrorKind::Unsupported, message));
        }
    };
    warnings.add(WarningKind::OldVersion, old.to_owned());
    Ok(version)
}

fn read_count(cursor: &mut Cursor, entries: &str) -> Result<u64, Fault> {
    let count = cursor.length()?;
    if count > MAX_ENTRIES {
        return Err(Fault::corrupt(format_args!(
            "its count of {count} {entries} is over the limit of {MAX_ENTRIES}"
        )));
    }
    cursor.expect(count, cursor.length_bytes(), entries)?;
    Ok(count)
}

/// One table entry, as yet without a size or a label, and with its offset relative to the data.
fn read_tensor(cursor: &mut Cursor) -> Result<Tensor, Fault> {
    let name = cursor.name()?;
    let dim_count = cursor.u32()?;
    if name.is_empty() && dim_count == 0 {
        // Downloaders reserve the whole file first, and zeros would parse as nameless scalars.
        let message = "the header runs into zeros, so the download is incomplete; let it finish";
        return Err(Fault::new(ErrorKind::Truncated, message));
    }
    if dim_count > MAX_DIMS {
        return Err(Fault::corrupt(format_args!(
            "tensor \"{name}\" has {dim_count} dimensions, over the limit of {MAX_DIMS}"
        )));
    }
    let dims = (0..dim_count)
        .map(|_| cursor.length())
        .collect::<Result<_, _>>()?;
    let data_type = DataType::from_ggml(cursor.u32()?);
    let offset = cursor.unsigned::<8>()?;
    Ok(Tensor::new(name, offset, dims, data_type))
}
