//! Moves a model file's pages in and out of memory.

use std::ffi::c_int;
use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use crate::host::system::{self, Mapping, Version, madvise};
use crate::records::Address;

const MADV_RANDOM: c_int = 1;
const MADV_DONTNEED: c_int = 4;
const MADV_COLD: c_int = 20;

/// The kernel silently cuts a request to what the disk takes at once, which may be as little as the
/// second of these. Pages that are on their way already cost next to nothing to ask for again.
const REQUEST_BYTES: [usize; 2] = [2 << 20, 128 << 10];

/// All ranges are offsets in the file.
pub(in crate::pager) struct Pages {
    pub(in crate::pager) file: File,
    pub(in crate::pager) path: PathBuf,
    pub(super) inode: u64,
    /// As llama.cpp found it.
    version: Version,
    mappings: Vec<Mapping>,
}

impl Pages {
    /// `None` if another file has taken the name.
    pub(super) fn open(path: &Path, version: Version, inode: u64) -> Option<Self> {
        let file = File::open(path).ok()?;
        (file.metadata().ok()?.ino() == inode).then(|| Self {
            file,
            path: path.to_owned(),
            inode,
            version,
            mappings: Vec::new(),
        })
    }

    /// # Safety
    /// They must be shared mappings of this file for as long as it is used.
    pub(super) unsafe fn set_mappings(&mut self, mappings: Vec<Mapping>) {
        self.mappings = mappings;
    }

    pub(super) fn len(&self) -> usize {
        self.version.len as usize
    }

    /// A write sets the time first, so bytes that were read before this says no are the old ones.
    pub(in crate::pager) fn has_changed(&self) -> bool {
        let now = self.file.metadata();
        now.is_ok_and(|now| Version::of(&now) != self.version)
    }

    pub(in crate::pager) fn name(&self) -> String {
        self.path.display().to_string()
    }

    pub(in crate::pager) fn fault(&self, error: io::Error) -> (String, String) {
        (self.name(), error.to_string())
    }

    pub(super) fn offset_of(&self, address: Address) -> Option<usize> {
        let mut mappings = self.mappings.iter();
        let mapping = mappings.find(|mapping| mapping.addresses.contains(&address))?;
        Some(mapping.file_offset + (address - mapping.addresses.start))
    }

    /// Starts to read, and does not wait.
    pub(in crate::pager) fn request(&self, range: Range<usize>) {
        for step in REQUEST_BYTES {
            for start in range.clone().step_by(step) {
                let piece = start..range.end.min(start + step);
                system::advise(&self.file, piece, system::POSIX_FADV_WILLNEED);
            }
        }
    }

    /// `range` holds whole pages. The page cache keeps those that another process has mapped.
    pub(super) fn release(&self, range: Range<usize>) {
        self.advise_mappings(range.clone(), MADV_DONTNEED);
        system::advise(&self.file, range, system::POSIX_FADV_DONTNEED);
    }

    /// The same for pages that the kernel read by itself. It may have put them in one large folio
    /// with their neighbours, and releases only whole folios. Advice on a part of one splits it.
    pub(super) fn release_read_ahead(&self, range: Range<usize>) {
        let page = system::page_bytes();
        self.advise_mappings(range.start.saturating_sub(page)..range.start, MADV_COLD);
        self.advise_mappings(range.end..range.end + page, MADV_COLD);
        self.release(range);
    }

    pub(super) fn release_all(&self) {
        self.advise_mappings(0..self.len(), MADV_DONTNEED);
        system::evict(&self.file);
    }

    /// A fault there reads just its own page.
    pub(in crate::pager) fn stop_readahead(&self, range: Range<usize>) {
        let start = range.start - range.start % system::page_bytes();
        self.advise_mappings(start..range.end, MADV_RANDOM);
    }

    fn advise_mappings(&self, range: Range<usize>, advice: c_int) {
        for mapping in &self.mappings {
            let (offset, addresses) = (mapping.file_offset, &mapping.addresses);
            let inside = range.start.max(offset)..range.end.min(offset + addresses.len());
            if !inside.is_empty() {
                let at = addresses.start + (inside.start - offset);
                // SAFETY: the range lies in a shared mapping of a file, where no advice loses data.
                unsafe { madvise(at, inside.len(), advice) };
            }
        }
    }
}
