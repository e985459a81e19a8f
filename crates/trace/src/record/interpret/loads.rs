//! Which model each buffer of weights belongs to, and what loading it cost.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;

use tokenroof_llama::tensor_names;
use tokenroof_probe::records::{self as raw, Address, Buffer, Loaded, Opened, Usage};

use super::pages::{Residency, Runs};
use super::tables::Header;
use super::{Output, shareable};

/// llama.cpp also loads models only to measure them, so a load counts once a step uses it.
pub(super) struct Load {
    /// An index into the output's tables.
    pub(super) table: usize,
    /// The probe's number for each of the table's files.
    pub(super) files: Vec<u32>,
    pub(super) buffers: BTreeMap<String, u64>,
    pub(super) start: Usage,
    pub(super) end: Usage,
    /// For each file, the bytes that came into memory.
    pub(super) arrived: Option<Vec<Runs>>,
    pub(super) resident_bytes: Option<u64>,
    pub(super) is_written: bool,
}

struct Opening {
    file: u32,
    path: PathBuf,
    usage: Usage,
    /// Those declared before the next file was opened.
    buffers: Vec<Buffer>,
}

#[derive(Default)]
pub(super) struct Loads {
    pub(super) loads: Vec<Load>,
    /// For each buffer of weights, an index into `loads`.
    pub(super) owners: HashMap<Address, usize>,
    /// The buffers that hold a KV cache whose tensors have no telling names.
    pub(super) caches: HashSet<Address>,
    /// By file and by the name that the host gave it, a tensor's offset.
    renamed: HashMap<u32, HashMap<String, u64>>,
    openings: Vec<Opening>,
    /// By the probe's number. The same file is opened several times as a model is fitted to memory.
    headers: HashMap<u32, Header>,
}

impl Loads {
    pub(super) fn opened(&mut self, opened: Opened, residency: &mut Residency) {
        residency.apply(opened.pages.as_slice());
        self.openings.push(Opening {
            file: opened.file,
            path: OsString::from_vec(opened.path).into(),
            usage: opened.usage,
            buffers: Vec::new(),
        });
    }

    pub(super) fn renamed(&mut self, renamed: raw::Renamed) {
        self.renamed
            .entry(renamed.file)
            .or_default()
            .extend(renamed.tensors);
    }

    /// The table and the row of a load's tensor, by the name that it has in memory.
    pub(super) fn find(&self, load: usize, name: &str, output: &Output) -> Option<(usize, u32)> {
        let Load { table, files, .. } = &self.loads[load];
        let tensors = &output.tables[*table];
        let by_offset = |(shard, file): (usize, &u32)| {
            tensors.at_offset(shard, *self.renamed.get(file)?.get(name)?)
        };
        let renamed = files.iter().enumerate().find_map(by_offset);
        let tied = || tensors.find(tensor_names::tied_to(name)?);
        Some((
            *table,
            renamed.or_else(|| tensors.find(name)).or_else(tied)?,
        ))
    }

    pub(super) fn weights(&mut self, buffer: Buffer) {
        if let Some(opening) = self.openings.last_mut() {
            opening.buffers.retain(|it| it.address != buffer.address);
            opening.buffers.push(buffer);
        }
    }

    pub(super) fn loaded(
        &mut self,
        loaded: &Loaded,
        residency: &mut Residency,
        output: &mut Output,
    ) {
        let mut openings = std::mem::take(&mut self.openings);
        // A file that llama.cpp could not read is for llama.cpp to report.
        openings.retain(|opening| self.headers.contains_key(&opening.file));
        let arrived = residency.apply(&loaded.pages);
        let groups: Vec<_> = openings
            .chunk_by(|_, next| self.headers[&next.file].shard > 1)
            .collect();
        for (index, group) in groups.iter().enumerate() {
            let mut files: Vec<_> = group.iter().map(|opening| opening.file).collect();
            files.sort_by_key(|file| self.headers[file].shard);
            files.dedup();
            let headers: Vec<_> = files.iter().map(|file| &self.headers[file]).collect();
            let mut buffers = BTreeMap::new();
            for buffer in group.iter().flat_map(|opening| &opening.buffers) {
                *buffers.entry(shareable(buffer.name)).or_default() += buffer.bytes;
                self.owners.insert(buffer.address, self.loads.len());
            }
            let resident_bytes = residency.resident_bytes(&files);
            let next = groups.get(index + 1);
            let runs_of = |file| arrived.get(file).cloned().unwrap_or_default();
            self.loads.push(Load {
                table: output.table_of(&headers),
                buffers,
                start: group[0].usage,
                end: next.map_or(loaded.usage, |next| next[0].usage),
                arrived: resident_bytes.map(|_| files.iter().map(runs_of).collect()),
                resident_bytes,
                files,
                is_written: false,
            });
        }
    }

    pub(super) fn header(&mut self, raw: &raw::Header, output: &mut Output) {
        let Some(opening) = self.openings.iter().rfind(|it| it.file == raw.file) else {
            return;
        };
        match Header::parse(&opening.path, raw) {
            Ok(header) => drop(self.headers.insert(raw.file, header)),
            Err(cause) => output.notice(format!(
                "weights are not joined to a file, as its table could not be read: {cause}"
            )),
        }
    }
}
