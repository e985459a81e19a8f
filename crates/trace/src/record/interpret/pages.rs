//! Which bytes of the model's files are in memory, and which tensors came from disk.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;

use tokenroof_probe::records::Pages;

use super::tables::IndexedModel;
use crate::{Extent, Graph, Miss, ModelTable};

/// Ranges of bytes in a file.
pub(super) type Runs = Vec<Range<u64>>;

/// By the probe's number for a file. One whose pages cannot be seen is not listed.
#[derive(Default)]
pub(super) struct Residency {
    pub(super) page_bytes: u64,
    files: HashMap<u32, File>,
}

#[derive(Default)]
struct File {
    /// Pages past its end are not resident.
    resident: Vec<bool>,
    count: u64,
}

impl Residency {
    /// Gives the bytes that arrived in each file.
    pub(super) fn apply(&mut self, changes: &[Pages]) -> HashMap<u32, Runs> {
        let mut arrived = HashMap::new();
        for change in changes {
            let file = self.files.entry(change.file).or_default();
            for (runs, resident) in [(&change.arrived, true), (&change.left, false)] {
                for &(first, end) in runs {
                    file.resident
                        .resize(file.resident.len().max(end as usize), false);
                    for page in &mut file.resident[first as usize..end as usize] {
                        file.count = file.count + u64::from(resident) - u64::from(*page);
                        *page = resident;
                    }
                }
            }
            let bytes = |&(first, end): &(u64, u64)| first * self.page_bytes..end * self.page_bytes;
            arrived.insert(change.file, change.arrived.iter().map(bytes).collect());
        }
        arrived
    }

    /// In whole pages.
    pub(super) fn resident_bytes(&self, files: &[u32]) -> Option<u64> {
        let bytes = |file| Some(self.files.get(file)?.count * self.page_bytes);
        files.iter().map(bytes).sum()
    }

    /// Adds the pages of `bytes` that are not in memory to `runs`.
    pub(super) fn add_absent(&self, file: u32, bytes: Range<u64>, runs: &mut Runs) {
        let Some(file) = self.files.get(&file) else {
            return;
        };
        let pages = bytes.start / self.page_bytes..bytes.end.div_ceil(self.page_bytes);
        for page in pages.filter(|&page| file.resident.get(page as usize) != Some(&true)) {
            let start = page * self.page_bytes;
            match runs.last_mut() {
                Some(run) if run.end == start => run.end += self.page_bytes,
                _ => runs.push(start..start + self.page_bytes),
            }
        }
    }
}

/// Shares out each file's runs, which may overlap, among tensors and experts.
pub(super) fn misses(table: &IndexedModel, model: u32, runs_by_file: Vec<Runs>) -> Vec<Miss> {
    let mut misses = BTreeMap::new();
    for (mut runs, order) in runs_by_file.into_iter().zip(&table.by_offset) {
        runs.sort_by_key(|run| run.start);
        let row = |tensor: u32| &table.model.tensors[tensor as usize];
        let mut done = 0;
        for run in runs {
            let run = run.start.max(done)..run.end;
            done = done.max(run.end);
            let first =
                order.partition_point(|&tensor| row(tensor).offset + row(tensor).size <= run.start);
            for &tensor in &order[first..] {
                let (offset, slices) = (row(tensor).offset, row(tensor).experts.unwrap_or(1));
                if offset >= run.end {
                    break;
                }
                let slice_bytes = row(tensor).slice_bytes();
                let end = run.end.min(offset + slice_bytes * u64::from(slices));
                let mut file_offset = run.start.max(offset);
                while file_offset < end {
                    let slice = (file_offset - offset) / slice_bytes;
                    let bytes = end.min(offset + (slice + 1) * slice_bytes) - file_offset;
                    let expert = row(tensor).experts.map(|_| slice as u32);
                    let new = Miss {
                        model,
                        tensor,
                        expert,
                        file_offset,
                        bytes: 0,
                    };
                    misses.entry((tensor, expert)).or_insert(new).bytes += bytes;
                    file_offset += bytes;
                }
            }
        }
    }
    misses.into_values().collect()
}

/// The place of a miss in an embedding would name the token, so it becomes the tensor's own.
pub(super) fn hide_rows(misses: &mut [Miss], graph: &Graph, model: &ModelTable) {
    for weight in graph.weights().filter(|it| it.extent == Extent::Rows) {
        let is_its = |miss: &&mut Miss| (miss.model, miss.tensor) == (weight.model, weight.tensor);
        for miss in misses.iter_mut().filter(is_its) {
            miss.file_offset = model.tensors[miss.tensor as usize].offset;
        }
    }
}
