//! Decides with the simulator's policy which weights stay, and has their pages loaded and released.

use std::collections::BTreeMap;
use std::mem;
use std::ops::Range;

use super::layout::{Item, Layout};
use super::loading;
use super::pages::Pages;
use crate::budget::Budget;
use crate::host::system;
use crate::policy::{Cache, Change};
use crate::records::Address;

/// Releasing goes on while the disk works, if that passes the budget by at most one part in this.
const OVERLAP_SHARE: u64 = 32;
/// Pages that nobody asked for are swept away once they are one part in this of the budget.
const STRAY_SHARE: u64 = 200;
/// How far beyond the weights that faulted the kernel's readahead is looked for at once. What went
/// further is found at the end of the step.
const READAHEAD_REACH: usize = 4 << 20;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Use {
    /// A few rows a step, which take no share of the budget.
    Rows,
    Whole,
    /// The number of experts, and how many a token takes.
    Experts(u32, u32),
}

/// A weight in host memory, as a graph reads it.
#[derive(Clone, Copy)]
pub(super) struct Weight {
    pub(super) address: Address,
    pub(super) buffer: Address,
    pub(super) bytes: usize,
    pub(super) used: Use,
    /// Weights whose experts one router chooses have the same number.
    pub(super) router: usize,
}

struct Known {
    weight: Weight,
    first_use: usize,
    /// Empty unless it is in a model's file.
    items: Range<u32>,
}

pub(super) struct Keeper {
    budget: Budget,
    known: BTreeMap<Address, Known>,
    files: Vec<Pages>,
    layout: Layout,
    cache: Cache,
    /// Without prefetching, what the last request left to page faults.
    faulted: Vec<u32>,
    /// The bytes that the process will have read if it reads only what was requested.
    expected_disk_bytes: u64,
    stray_bytes: u64,
}

impl Keeper {
    pub(super) fn new(budget: Budget) -> Self {
        Self {
            budget,
            known: BTreeMap::new(),
            files: Vec::new(),
            layout: Layout::default(),
            cache: Cache::new(budget.policy, &[], budget.bytes),
            faulted: Vec::new(),
            expected_disk_bytes: 0,
            stray_bytes: 0,
        }
    }

    pub(super) fn forget_buffer(&mut self, buffer: Address) {
        if self.known.values().any(|it| it.weight.buffer == buffer) {
            *self = Self::new(self.budget);
        }
    }

    pub(super) fn begin_step(&mut self, weights: impl Iterator<Item = Weight>, tokens: u32) {
        let mut changed = false;
        for weight in weights {
            let first_use = self.known.len();
            let known = self.known.entry(weight.address).or_insert_with(|| {
                changed = true;
                Known {
                    weight,
                    first_use,
                    items: 0..0,
                }
            });
            // Tied embeddings are read both ways.
            if known.weight.used == Use::Rows && weight.used != Use::Rows {
                (known.weight, known.first_use, changed) = (weight, first_use, true);
            }
        }
        if changed {
            self.start_afresh();
        }
        self.cache.begin_step(tokens);
        self.expected_disk_bytes = system::usage().disk_bytes;
    }

    /// The items of the weight at `address`.
    pub(super) fn items(&self, address: Address) -> Range<u32> {
        self.known
            .get(&address)
            .map_or(0..0, |known| known.items.clone())
    }

    /// Whatever was resident goes too: it may be in large folios, which cannot be released in parts.
    fn start_afresh(&mut self) {
        self.open_files();
        self.files.iter().for_each(Pages::release_all);
        self.lay_out();
        let sizes: Vec<_> = self.layout.items.iter().map(Item::size).collect();
        self.cache = Cache::new(self.budget.policy, &sizes, self.budget.bytes);
        self.faulted.clear();

        let mut in_files: Vec<_> = self.known.values().collect();
        in_files.retain(|known| !known.items.is_empty());
        in_files.sort_by_key(|known| known.first_use);
        let (mut dense, mut routers) = (Vec::new(), BTreeMap::new());
        for Known { weight, items, .. } in in_files {
            match weight.used {
                Use::Experts(_, per_token) => {
                    *routers.entry((weight.buffer, weight.router)).or_insert(0) +=
                        u64::from(per_token) * sizes[items.start as usize];
                }
                _ => dense.push(items.start),
            }
        }
        self.cache
            .pin_dense(&dense, &[], routers.into_values().max().unwrap_or(0));
    }

    fn open_files(&mut self) {
        let mut mappings = system::mappings();
        // A mapping without a known weight may belong to a model that is being freed.
        mappings.retain(|mapping| self.known.range(mapping.addresses.clone()).next().is_some());
        let open = |path: std::path::PathBuf| {
            let own: Vec<_> = mappings
                .extract_if(.., |mapping| mapping.is_of(&path))
                .collect();
            // SAFETY: each holds a weight of a live buffer, and all is forgotten before one is freed.
            (!own.is_empty()).then(|| unsafe { Pages::open(&path, own) })?
        };
        self.files = loading::files().into_iter().filter_map(open).collect();
    }

    fn lay_out(&mut self) {
        let mut placed = Vec::new();
        for known in self.known.values_mut() {
            known.items = 0..0;
            let mut files = self.files.iter().enumerate();
            let place = files
                .find_map(|(file, pages)| Some((file, pages.offset_of(known.weight.address)?)));
            placed.extend(place.map(|place| (place, known)));
        }
        placed.sort_by_key(|(place, _)| *place);
        let mut items: Vec<Item> = Vec::new();
        let mut last: Option<((usize, usize), Range<u32>)> = None;
        for ((file, offset), known) in placed {
            let slices = match known.weight.used {
                Use::Rows if self.budget.prefetches => {
                    self.files[file].stop_readahead(offset..offset + known.weight.bytes);
                    continue;
                }
                Use::Rows => continue,
                Use::Whole => 1,
                Use::Experts(count, _) => count as usize,
            };
            // A file that is mapped twice has its pages once.
            let twin = last.filter(|(place, _)| *place == (file, offset));
            known.items = twin.map(|(_, items)| items).unwrap_or_else(|| {
                let (first, len) = (items.len() as u32, known.weight.bytes / slices);
                let starts = (0..slices).map(|slice| offset + slice * len);
                items.extend(starts.map(|start| Item {
                    file,
                    bytes: start..start + len,
                }));
                first..items.len() as u32
            });
            last = Some(((file, offset), known.items.clone()));
        }
        self.layout = Layout {
            items,
            page_bytes: system::page_bytes(),
        };
    }

    /// Loads `items` in this order, and releases others to make room.
    pub(super) fn request(&mut self, items: &[u32]) {
        let (mut loads, mut evictions) = (Vec::new(), Vec::new());
        self.cache.request(items, |change| match change {
            Change::Load(item) => loads.push(item),
            Change::Evict(item) => evictions.push(item),
        });
        if !self.budget.prefetches {
            self.release(&evictions);
            let faulted = mem::replace(&mut self.faulted, loads);
            return self.sweep_around(&faulted);
        }
        let bytes: u64 = loads.iter().map(|&item| self.item(item).size()).sum();
        self.expected_disk_bytes += bytes + (loads.len() * self.layout.page_bytes) as u64;
        if bytes > self.budget.bytes / OVERLAP_SHARE {
            self.release(&mem::take(&mut evictions));
        }
        for Item { file, bytes } in loads.iter().map(|&item| self.item(item)) {
            self.files[*file].request(bytes.clone());
        }
        self.release(&evictions);
    }

    pub(super) fn end_step(&mut self) {
        let disk_bytes = system::usage().disk_bytes;
        self.stray_bytes += disk_bytes.saturating_sub(self.expected_disk_bytes);
        if self.stray_bytes > self.budget.bytes / STRAY_SHARE {
            self.stray_bytes = 0;
            for (file, pages) in self.files.iter().enumerate() {
                self.sweep(file, 0..pages.len);
            }
        }
    }

    fn item(&self, number: u32) -> &Item {
        &self.layout.items[number as usize]
    }

    fn unneeded(&self, file: usize, span: Range<usize>) -> Vec<Range<usize>> {
        self.layout
            .unneeded(file, span, |item| self.cache.is_resident(item))
    }

    fn release(&self, items: &[u32]) {
        for Item { file, bytes } in items.iter().map(|&item| self.item(item)) {
            for run in self.unneeded(*file, bytes.clone()) {
                match self.budget.prefetches {
                    true => self.files[*file].release(run),
                    false => self.files[*file].release_read_ahead(run),
                }
            }
        }
    }

    fn sweep_around(&self, items: &[u32]) {
        let ends = items.iter().min().zip(items.iter().max());
        if let Some((first, last)) = ends.map(|(&first, &last)| (self.item(first), self.item(last)))
        {
            let start = first.bytes.start.saturating_sub(READAHEAD_REACH);
            self.sweep(first.file, start..last.bytes.end + READAHEAD_REACH);
        }
    }

    fn sweep(&self, file: usize, span: Range<usize>) {
        for run in self.unneeded(file, span) {
            self.files[file].release_read_ahead(run);
        }
    }
}
