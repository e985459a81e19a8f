//! The tensor tables of the files that a process opened.

use std::collections::HashMap;
use std::fs::File;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use tokenroof_model::Model;

use super::Output;
use crate::record::{machine, system};
use crate::{Fact, ModelTable};

/// A file's path, length and time of change.
pub(super) type Key = (PathBuf, u64, i64);

pub(super) struct Table {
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
    pub(super) fn key_of(path: &Path) -> std::io::Result<Key> {
        path.metadata()
            .map(|file| (path.to_owned(), file.len(), file.mtime()))
    }

    pub(super) fn read(path: &Path) -> Result<Self, String> {
        let location = path.display().to_string();
        let failed = |error| format!("{location}: {error}");
        let file = File::open(path).map_err(failed)?;
        let metadata = file.metadata().map_err(failed)?;
        // Reading ahead would bring in weights that the traced program has yet to read.
        system::forbid_readahead(&file);
        let model = Model::from_reader(&location, file, Some(metadata.len()));
        let model = model.map_err(|error| error.to_string())?;
        let mut table = ModelTable::from(&model);
        for file in &mut table.files {
            file.readahead_bytes = machine::readahead_bytes(&metadata);
        }
        let shard = model.files().first().and_then(|file| file.shard);
        Ok(Self {
            key: Self::key_of(path).map_err(failed)?,
            table,
            shard: shard.map_or(1, |shard| shard.number),
        })
    }
}

impl Table {
    fn join(headers: &[&Header]) -> Self {
        let mut model = ModelTable::default();
        let mut by_offset = Vec::new();
        for (file, Header { table, .. }) in (0..).zip(headers) {
            model.name = model.name.or(table.name.clone());
            model.architecture = model.architecture.or(table.architecture.clone());
            model.files.extend_from_slice(&table.files);
            let first = model.tensors.len();
            model.tensors.extend_from_slice(&table.tensors);
            model.tensors[first..]
                .iter_mut()
                .for_each(|tensor| tensor.file = file);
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

    /// The one tensor that the start of a name can stand for.
    pub(super) fn find_cut(&self, start: &str) -> Option<u32> {
        let mut found = self
            .by_name
            .iter()
            .filter(|(name, _)| name.starts_with(start));
        let only = found.next().filter(|_| found.next().is_none());
        only.map(|(_, &tensor)| tensor)
    }
}

impl Output<'_> {
    /// The table of a model's files, given in the order of their shards.
    pub(super) fn table_of(&mut self, headers: &[&Header]) -> usize {
        let key = headers.iter().map(|header| header.key.clone()).collect();
        *self.table_numbers.entry(key).or_insert_with(|| {
            self.tables.push(Table::join(headers));
            self.tables.len() - 1
        })
    }

    /// Stands for the model of a program that opened no GGUF file.
    pub(super) fn nameless_model(&mut self) -> u32 {
        let table = self.table_of(&[]);
        self.model_number(table)
    }

    /// A table's number among the trace's models, which it joins if it must.
    pub(super) fn model_number(&mut self, table: usize) -> u32 {
        self.tables[table].number.unwrap_or_else(|| {
            let number = self.info.models.len() as u32;
            self.tables[table].number = Some(number);
            self.fact(Fact::Model(self.tables[table].model.clone()));
            number
        })
    }
}
