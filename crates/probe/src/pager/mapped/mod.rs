//! The weights that llama.cpp reads through its own mapping, and so through the page cache.

mod layout;
mod pages;

use std::mem;
use std::ops::Range;
use std::path::Path;

use self::layout::{Item, Layout};
pub(super) use self::pages::Pages;
use super::loading;
use crate::host::system;
use crate::policy::Cache;
use crate::records::Address;

/// Releasing goes on while the disk works, if that passes the budget by at most one part in this.
const OVERLAP_SHARE: u64 = 32;
/// Pages that nobody asked for are swept away once they are one part in this of the budget.
const STRAY_SHARE: u64 = 200;
/// How far beyond the weights that faulted the kernel's readahead is looked for at once. What went
/// further is found at the end of the step.
const READAHEAD_REACH: usize = 4 << 20;

/// Bytes of one of [`Mapped::files`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Span {
    pub(super) file: usize,
    pub(super) bytes: Range<usize>,
}

pub(super) struct Mapped {
    pub(super) files: Vec<Pages>,
    /// The files whose pages have been dropped once.
    cleared: usize,
    layout: Layout,
    prefetches: bool,
    /// Without prefetching, what the last request left to page faults.
    faulted: Vec<Span>,
    /// The bytes that the process will have read if it reads only what was requested.
    expected_disk_bytes: u64,
    stray_bytes: u64,
}

impl Mapped {
    pub(super) fn new(prefetches: bool) -> Self {
        Self {
            files: Vec::new(),
            cleared: 0,
            layout: Layout::new(system::page_bytes()),
            prefetches,
            faulted: Vec::new(),
            expected_disk_bytes: 0,
            stray_bytes: 0,
        }
    }

    /// Finds the mappings in which `holds_weight` sees one. Another may belong to a model that is
    /// being freed.
    pub(super) fn open_files(&mut self, holds_weight: impl Fn(Range<Address>) -> bool) {
        let mut mappings = system::mappings();
        mappings.retain(|mapping| holds_weight(mapping.addresses.clone()));
        for (path, version) in loading::files() {
            let own: Vec<_> = mappings.extract_if(.., |it| it.is_of(&path)).collect();
            let Some(inode) = own.first().map(|mapping| mapping.inode) else {
                continue;
            };
            if self.number_of(&path, inode).is_none() {
                self.files.extend(Pages::open(&path, version, inode));
            }
            if let Some(file) = self.number_of(&path, inode) {
                // SAFETY: each holds a weight of a live buffer, and all is forgotten before one is freed.
                unsafe { self.files[file].set_mappings(own) };
            }
        }
    }

    fn number_of(&self, path: &Path, inode: u64) -> Option<usize> {
        let mut files = self.files.iter();
        files.position(|file| file.path == path && file.inode == inode)
    }

    pub(super) fn locate(&self, address: Address, len: usize) -> Option<Span> {
        self.files.iter().enumerate().find_map(|(file, pages)| {
            let start = pages.offset_of(address)?;
            let bytes = start..start + len;
            Some(Span { file, bytes })
        })
    }

    /// What is resident of a new file may be in large folios, which cannot be released in parts.
    pub(super) fn clear_new_files(&mut self) {
        let cleared = mem::replace(&mut self.cleared, self.files.len());
        self.files[cleared..].iter().for_each(Pages::release_all);
    }

    /// A tensor's spans in order, each with its number in the cache.
    pub(super) fn add(&mut self, items: impl IntoIterator<Item = (u32, Span)>) {
        let items = items
            .into_iter()
            .map(|(number, span)| Item { number, span });
        self.layout.insert(items.collect());
    }

    pub(super) fn begin_step(&mut self) {
        self.expected_disk_bytes = system::usage().disk_bytes;
    }

    /// Loads in this order.
    pub(super) fn exchange(&mut self, loads: Vec<Span>, mut evictions: &[Span], cache: &Cache) {
        if !self.prefetches {
            self.release(evictions, cache);
            let faulted = mem::replace(&mut self.faulted, loads);
            return self.sweep_around(&faulted, cache);
        }
        let bytes: usize = loads.iter().map(|span| span.bytes.len()).sum();
        self.expected_disk_bytes += (bytes + loads.len() * system::page_bytes()) as u64;
        if bytes as u64 > cache.budget() / OVERLAP_SHARE {
            self.release(mem::take(&mut evictions), cache);
        }
        for Span { file, bytes } in loads {
            self.files[file].request(bytes);
        }
        self.release(evictions, cache);
    }

    /// `direct_bytes` were read past the page cache in this step.
    pub(super) fn end_step(&mut self, direct_bytes: u64, cache: &Cache) {
        let disk_bytes = system::usage().disk_bytes;
        self.stray_bytes += disk_bytes.saturating_sub(self.expected_disk_bytes + direct_bytes);
        if self.stray_bytes > cache.budget() / STRAY_SHARE {
            self.stray_bytes = 0;
            for (file, pages) in self.files.iter().enumerate() {
                self.sweep(file, 0..pages.len(), cache);
            }
        }
    }

    fn unneeded(&self, file: usize, span: Range<usize>, cache: &Cache) -> Vec<Range<usize>> {
        self.layout
            .unneeded(file, span, |item| cache.is_resident(item))
    }

    fn release(&self, spans: &[Span], cache: &Cache) {
        for Span { file, bytes } in spans {
            for run in self.unneeded(*file, bytes.clone(), cache) {
                match self.prefetches {
                    true => self.files[*file].release(run),
                    false => self.files[*file].release_read_ahead(run),
                }
            }
        }
    }

    fn sweep_around(&self, spans: &[Span], cache: &Cache) {
        let place = |span: &&Span| (span.file, span.bytes.start);
        let (first, last) = (
            spans.iter().min_by_key(place),
            spans.iter().max_by_key(place),
        );
        if let Some((first, last)) = first.zip(last) {
            let start = first.bytes.start.saturating_sub(READAHEAD_REACH);
            self.sweep(first.file, start..last.bytes.end + READAHEAD_REACH, cache);
        }
    }

    fn sweep(&self, file: usize, span: Range<usize>, cache: &Cache) {
        for run in self.unneeded(file, span, cache) {
            self.files[file].release_read_ahead(run);
        }
    }
}
