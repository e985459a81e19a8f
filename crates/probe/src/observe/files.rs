//! The model's files: where they are mapped and which of their pages are in memory.
//!
//! Nothing here touches a page, so looking does not change what is read from disk.

use std::fs::{self, File};
use std::mem::{self, ManuallyDrop};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use super::settings;
use crate::host::system::{self, Mapping, Version};
use crate::pager;
use crate::records::{Address, Header, Loaded, Pages, Usage};
use crate::wire::Bytes;

/// While nothing suggests a change, looking at pages takes one part in this many of the time.
const IDLE_SHARE: u64 = 2000;
/// The kernel's count of mapped pages is this inexact.
const COUNT_SLACK_PAGES: u64 = 32;

#[derive(Default)]
pub(super) struct Files {
    files: Vec<ModelFile>,
    mappings_are_known: bool,
    /// The bytes that the process had read when a file was opened, until its loading ends.
    pub(super) loading_from: Option<u64>,
    last_look: Look,
    mapped_pages: MappedPages,
}

struct ModelFile {
    /// Without links, as the kernel spells it.
    path: PathBuf,
    version: Version,
    header_is_recorded: bool,
    /// The host's.
    mappings: Vec<Mapping>,
    /// 1 for each page that was in memory; `None` if the kernel does not tell.
    resident: Option<Vec<u8>>,
}

#[derive(Default)]
struct Look {
    next_due_ns: u64,
    disk_bytes: u64,
    most_mapped_pages: u64,
    /// After reading from disk, pages go on arriving and being evicted.
    unsettled: bool,
}

impl Files {
    pub(super) fn mappings_may_change(&mut self) {
        self.mappings_are_known = false;
    }

    pub(super) fn is_empty(&self) -> bool {
        self.files.is_empty()
    }

    /// Every file opened so far, with its current mappings.
    fn all(&mut self) -> &[ModelFile] {
        if !self.mappings_are_known {
            let mappings = system::mappings();
            for file in &mut self.files {
                let own = mappings.iter().filter(|it| it.is_of(&file.path));
                file.mappings = own.cloned().collect();
            }
            self.mappings_are_known = true;
            self.last_look.next_due_ns = 0;
        }
        &self.files
    }

    /// Gives the file's number, and the pages that have moved since the last look at it.
    pub(super) fn open(&mut self, given: &Path) -> Option<(u32, Option<Pages>)> {
        let path = given.canonicalize().ok()?;
        let about = path.metadata().ok().filter(fs::Metadata::is_file)?;
        let version = Version::of(&about);
        self.mappings_may_change();
        let is_same = |file: &ModelFile| file.path == path && file.version == version;
        let known = self.all().iter().position(is_same);
        let number = known.unwrap_or(self.files.len());
        if known.is_none() {
            if settings()?.cold {
                system::evict(&File::open(&path).ok()?);
            }
            let page_count = (about.len() as usize).div_ceil(system::page_bytes());
            let is_watched = pager::is_traced() && system::tells_residency(&path);
            self.files.push(ModelFile {
                path,
                version,
                header_is_recorded: false,
                mappings: Vec::new(),
                resident: is_watched.then(|| vec![0; page_count]),
            });
        }
        Some((number as u32, self.files[number].changes(number as u32)))
    }

    /// The first `len` bytes, once for each file. ggml has just read them, so no disk is asked.
    pub(super) fn header(&mut self, number: u32, len: u64) -> Option<Header> {
        let file = &mut self.files[number as usize];
        if mem::replace(&mut file.header_is_recorded, true) {
            return None;
        }
        let (file_len, changed_ns) = (file.version.len, file.version.changed_ns);
        let mut bytes = vec![0; len.min(file_len) as usize];
        let opened = File::open(&file.path).ok()?;
        system::forbid_readahead(&opened);
        opened.read_exact_at(&mut bytes, 0).ok()?;
        Some(Header {
            file: number,
            file_len,
            changed_ns,
            bytes: Bytes(bytes),
        })
    }

    pub(super) fn end_loading(&mut self) -> Option<Loaded> {
        let (disk_bytes, usage) = (self.loading_from.take()?, system::usage());
        self.mappings_may_change();
        self.all();
        let mut pages = Vec::new();
        if usage.disk_bytes > disk_bytes {
            let files = (0..).zip(&mut self.files);
            pages.extend(files.filter_map(|(number, file)| file.changes(number)));
        }
        Some(Loaded { usage, pages })
    }

    pub(super) fn is_mapped_at(&mut self, address: Address) -> bool {
        let mut mappings = self.all().iter().flat_map(|file| &file.mappings);
        mappings.any(|mapping| mapping.addresses.contains(&address))
    }

    pub(super) fn mapped(&mut self) -> Vec<u32> {
        let files = (0..).zip(self.all());
        let mapped = files.filter(|(_, file)| !file.mappings.is_empty());
        mapped.map(|(number, _)| number).collect()
    }

    /// Gives the pages that moved since the last step, and the usage at which this one starts.
    pub(super) fn before_step(&mut self) -> (Vec<Pages>, Usage) {
        let is_watched = |file: &ModelFile| !file.mappings.is_empty() && file.resident.is_some();
        if !self.all().iter().any(is_watched) {
            return (Vec::new(), system::usage());
        }
        let (mapped_pages, usage) = (self.mapped_pages.count(), system::usage());
        let last = &mut self.last_look;
        last.most_mapped_pages = last.most_mapped_pages.max(mapped_pages);
        // A look costs time in proportion to the model, so it is taken only if pages may have moved.
        let due = last.unsettled
            || usage.disk_bytes != last.disk_bytes
            || mapped_pages + COUNT_SLACK_PAGES < last.most_mapped_pages
            || usage.time_ns > last.next_due_ns;
        match due {
            true => (self.look(false), system::usage()),
            false => (Vec::new(), usage),
        }
    }

    /// Gives the pages that have moved. It is `unsettled` after a read from disk.
    pub(super) fn look(&mut self, unsettled: bool) -> Vec<Pages> {
        let start = system::usage();
        let mapped = self.mapped().into_iter();
        let pages = mapped
            .filter_map(|number| self.files[number as usize].changes(number))
            .collect();
        self.last_look = Look {
            next_due_ns: start.time_ns + IDLE_SHARE * (system::now_ns() - start.time_ns),
            disk_bytes: start.disk_bytes,
            most_mapped_pages: self.mapped_pages.count(),
            unsettled,
        };
        pages
    }
}

/// The pages of all files that the process has in its page tables, which eviction lowers.
#[derive(Default)]
struct MappedPages {
    pid: u32,
    /// Kept open since it is read before every step. The host may have closed it.
    counts: Option<ManuallyDrop<File>>,
}

impl MappedPages {
    fn count(&mut self) -> u64 {
        let pid = system::pid();
        if mem::replace(&mut self.pid, pid) != pid {
            self.counts = File::open("/proc/self/statm").ok().map(ManuallyDrop::new);
        }
        self.read().unwrap_or(0)
    }

    fn read(&self) -> Option<u64> {
        let mut line = [0; 128];
        let len = self.counts.as_ref()?.read_at(&mut line, 0).ok()?;
        let counts = str::from_utf8(&line[..len]).ok()?;
        counts.split(' ').nth(2)?.parse().ok()
    }
}

impl ModelFile {
    fn changes(&mut self, number: u32) -> Option<Pages> {
        let before = self.resident.as_ref()?;
        let now = self.residency(before.len())?;
        let (mut arrived, mut left) = (Vec::new(), Vec::new());
        if now != *before {
            let pages = (0..).zip(now.iter().zip(before));
            for (page, (&now, _)) in pages.filter(|(_, (now, before))| now != before) {
                let runs: &mut Vec<(u64, u64)> = if now == 1 { &mut arrived } else { &mut left };
                match runs.last_mut() {
                    Some((_, end)) if *end == page => *end += 1,
                    _ => runs.push((page, page + 1)),
                }
            }
        }
        self.resident = Some(now);
        Some(Pages {
            file: number,
            arrived,
            left,
        })
    }

    /// Asks through the host's mappings where it can, since their page tables answer faster.
    fn residency(&self, page_count: usize) -> Option<Vec<u8>> {
        let (file, page) = (File::open(&self.path).ok()?, system::page_bytes());
        let mut pages = vec![0; page_count];
        let unmapped = |pages: &mut [u8], range: Range<usize>| {
            (range.is_empty() || system::residency_in(&file, range.start, &mut pages[range]))
                .then_some(())
        };
        let mut done = 0;
        for mapping in &self.mappings {
            let first = mapping.file_offset / page;
            let end = page_count.min(first + mapping.addresses.len() / page);
            if (done..end).contains(&first)
                && system::residency_at(mapping.addresses.start, &mut pages[first..end])
            {
                unmapped(&mut pages, done..first)?;
                done = end;
            }
        }
        unmapped(&mut pages, done..page_count)?;
        pages.iter_mut().for_each(|page| *page &= 1);
        for bytes in pager::held_of(&self.path) {
            pages[bytes.start / page..bytes.end.div_ceil(page)].fill(1);
        }
        Some(pages)
    }
}
