//! The tensor tables of the files that a process opened.

use std::collections::HashMap;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use rustix::fs::{major, minor};
use tokenroof_model::Model;
use tokenroof_probe::records as raw;

use crate::{ModelTable, TensorRow};

/// A file's path, length and time of change.
pub(super) type Key = (PathBuf, u64, u64);

pub(super) struct IndexedModel {
    pub(super) model: ModelTable,
    by_name: HashMap<String, u32>,
    /// For each file, its tensors in the order of their offsets.
    pub(super) by_offset: Vec<Vec<u32>>,
    /// Its place in the trace, once a step has used it.
    pub(super) number: Option<u32>,
}

/// One file's header.
pub(super) struct Header {
    pub(super) key: Key,
    pub(super) table: ModelTable,
    /// Counted from 1, also for a model in one file.
    pub(super) shard: u32,
}

impl Header {
    pub(super) fn parse(path: &Path, raw: &raw::Header) -> Result<Self, String> {
        let location = path.display().to_string();
        let model = Model::from_reader(&location, raw.bytes.0.as_slice(), Some(raw.file_len));
        let model = model.map_err(|error| error.to_string())?;
        let mut table = ModelTable::from(&model);
        for file in &mut table.files {
            file.readahead_bytes = readahead_bytes(path);
        }
        let shard = model.files().first().and_then(|file| file.shard);
        Ok(Self {
            key: (path.to_owned(), raw.file_len, raw.changed_ns),
            table,
            shard: shard.map_or(1, |shard| shard.number),
        })
    }
}

fn readahead_bytes(path: &Path) -> Option<u64> {
    let device = path.metadata().ok()?.dev();
    let device = format!("{}:{}", major(device), minor(device));
    // A partition has its disk's setting.
    let places = [
        format!("/sys/class/bdi/{device}/read_ahead_kb"),
        format!("/sys/dev/block/{device}/../queue/read_ahead_kb"),
    ];
    let kibibytes = |place| fs::read_to_string(place).ok()?.trim().parse::<u64>().ok();
    places.iter().find_map(kibibytes).map(|size| size << 10)
}

impl IndexedModel {
    pub(super) fn join(headers: &[&Header]) -> Self {
        let mut model = ModelTable::default();
        let mut by_offset = Vec::new();
        for (file, Header { table, .. }) in (0..).zip(headers) {
            model.name = model.name.or(table.name.clone());
            model.architecture = model.architecture.or(table.architecture.clone());
            model.files.extend_from_slice(&table.files);
            let first = model.tensors.len();
            let rows = table.tensors.iter().cloned();
            let rows = rows.map(|row| TensorRow { file, ..row });
            model.tensors.extend(rows);
            let mut order: Vec<_> = (first as u32..model.tensors.len() as u32).collect();
            order.sort_by_key(|&tensor| model.tensors[tensor as usize].offset);
            by_offset.push(order);
        }
        let names = model.tensors.iter().map(|tensor| tensor.name.clone());
        Self {
            by_name: names.zip(0..).collect(),
            model,
            by_offset,
            number: None,
        }
    }

    pub(super) fn find(&self, name: &str) -> Option<u32> {
        self.by_name.get(name).copied()
    }

    pub(super) fn at_offset(&self, file: usize, offset: u64) -> Option<u32> {
        let tensors = self.by_offset.get(file)?;
        let place =
            tensors.binary_search_by_key(&offset, |&it| self.model.tensors[it as usize].offset);
        Some(tensors[place.ok()?])
    }

    /// The one tensor that the start of a name can stand for.
    pub(super) fn find_cut(&self, start: &str) -> Option<u32> {
        let names = self.by_name.iter();
        let mut found = names.filter(|(name, _)| name.starts_with(start));
        let (_, &tensor) = found.next()?;
        found.next().is_none().then_some(tensor)
    }
}
