//! A model that Ollama keeps as one safetensors file for each weight, to run it with MLX.

use std::collections::HashSet;

use crate::place::Place;
use crate::reader::{labelled, shards};
use crate::{Error, Key, Model, Reader, StoredType, Value, safetensors};

const GROUP_KEY: &str = "config.quantization.group_size";
/// MLX's, which needs no saying.
const USUAL_GROUP: u64 = 64;

/// Gives it as the folder that MLX would save, whose packing is understood everywhere.
pub(super) fn read(reader: Reader, blobs: &[Place], config: &Place) -> Result<Model, Error> {
    let (mut parts, mut groups) = (Vec::new(), Vec::new());
    for blob in blobs {
        let mut part = reader.file(blob)?;
        groups.extend(unusual_groups(&part));
        rename_companions(&mut part);
        // They describe this one file.
        part.keys.clear();
        parts.push(part);
    }
    let joined = parts.into_iter().reduce(shards::append);
    let mut model = joined.expect("a model has a blob");
    safetensors::add_config_at(&mut model, config);
    // Only a model that came packed has a config that tells how, and Ollama keeps that packing.
    if model.value(GROUP_KEY).is_none() {
        model.keys.append(&mut groups);
    }
    Ok(labelled(model))
}

/// How many integer weights share a scale, as a config would say it for each module.
fn unusual_groups(part: &Model) -> impl Iterator<Item = Key> {
    part.tensors.iter().filter_map(|tensor| {
        let module = tensor.name.strip_suffix(".weight.bias")?;
        let own = part.value(&format!("{module}.weight.group_size"));
        let group = own.or(part.value("group_size"))?.as_str()?.parse().ok()?;
        (group != USUAL_GROUP).then(|| Key {
            name: format!("config.quantization.{module}.group_size"),
            stored_as: StoredType("json"),
            value: Value::Natural(group),
        })
    })
}

/// Ollama's `X.weight.bias` is no bias of the layer, but the offsets of the packed `X.weight`.
fn rename_companions(part: &mut Model) {
    let names = HashSet::<_>::from_iter(part.tensors.iter().map(|it| it.name.clone()));
    let usual_name = |name: &str| {
        let (weight, role) = name.rsplit_once('.').filter(|it| names.contains(it.0))?;
        let end = match role {
            "scale" => "scales",
            "bias" => "biases",
            "global_scale" => "weight_global_scale",
            _ => return None,
        };
        Some(match weight.strip_suffix(".weight") {
            Some(module) => format!("{module}.{end}"),
            None => format!("{weight}_{end}"),
        })
    };
    for tensor in &mut part.tensors {
        if let Some(name) = usual_name(&tensor.name) {
            tensor.name = name;
        }
    }
}
