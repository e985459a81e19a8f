//! The listing as one JSON object.

use std::io::{self, Write};

use serde::{Serialize, Serializer};
use serde_json::{Value, json};
use tokenroof_model::{Format, ModelFile, SizeSource};

use super::{Listing, Row, rows, shard_number};
use crate::document;

#[derive(Serialize)]
struct Document<'a> {
    architecture: Option<&'a str>,
    name: Option<&'a str>,
    files: Vec<Value>,
    warnings: &'a [String],
    tensors: &'a Listing,
}

pub fn write_json(listing: &Listing, warnings: &[String], out: impl Write) -> io::Result<()> {
    let model = &listing.model;
    let whole = Document {
        architecture: model.architecture(),
        name: model.name(),
        files: model.files().iter().map(file).collect(),
        warnings,
        tensors: listing,
    };
    document::write(whole, out)
}

pub(crate) fn file(file: &ModelFile) -> Value {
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
    } else if let Format::Safetensors { .. } = file.format {
        object["format"] = "safetensors".into();
        object["byte_order"] = "little".into();
    }
    object
}

#[derive(Serialize)]
struct Fields<'a> {
    tensor_name: &'a str,
    file_offset: u64,
    size_bytes: u64,
    layer_id: i64,
    component_type: String,
    n_dims: usize,
    dims: &'a [u64],
    #[serde(rename = "type")]
    data_type: String,
    shard: u32,
    expert: i64,
    file: &'a str,
    size_source: &'a str,
}

impl Serialize for Listing {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(rows(&self.model, self.experts))
    }
}

impl Serialize for Row<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let tensor = &self.tensor;
        let fields = Fields {
            tensor_name: &tensor.name,
            file_offset: tensor.offset,
            size_bytes: tensor.size,
            layer_id: self.layer_id(),
            component_type: tensor.component.to_string(),
            n_dims: tensor.dims.len(),
            dims: &tensor.dims,
            data_type: tensor.data_type.to_string(),
            shard: shard_number(self.file),
            expert: self.expert(),
            file: self.file_name(),
            size_source: match tensor.size_source {
                SizeSource::Type => "type",
                SizeSource::Offsets => "offsets",
                _ => "unknown",
            },
        };
        fields.serialize(serializer)
    }
}
