//! The index of a sharded safetensors model, which names each tensor's file.

use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;

use crate::diagnostic::Fault;
use crate::place::{Place, stays_inside};
use crate::{Error, ErrorKind};

pub(crate) const INDEX_SUFFIX: &str = ".safetensors.index.json";
/// Real ones reach some tens of megabytes.
const MAX_BYTES: u64 = 256 << 20;

#[derive(Deserialize)]
pub(crate) struct Index {
    pub(crate) weight_map: BTreeMap<String, String>,
}

impl Index {
    pub(crate) fn read(place: &Place) -> Result<Self, Error> {
        let index = place.text(MAX_BYTES).and_then(|text| Self::parse(&text));
        index.map_err(|fault| fault.at(place.location()))
    }

    fn parse(text: &str) -> Result<Self, Fault> {
        let unusable = |cause: &str| {
            let message =
                format!("the index is corrupt: {cause:.300}; download it again, or name a shard");
            Fault::new(ErrorKind::Corrupt, message)
        };
        let index: Self =
            serde_json::from_str(text).map_err(|error| unusable(&error.to_string()))?;
        let files = index.files();
        match files.iter().find(|name| !stays_inside(name)) {
            Some(name) => Err(unusable(&format!("\"{name}\" lies outside its folder"))),
            None if files.is_empty() => Err(unusable("it names no tensor")),
            None if files.len() > u16::MAX.into() => {
                Err(unusable("it has over the limit of 65535 shards"))
            }
            None => Ok(index),
        }
    }

    pub(crate) fn files(&self) -> BTreeSet<&str> {
        self.weight_map.values().map(String::as_str).collect()
    }
}
