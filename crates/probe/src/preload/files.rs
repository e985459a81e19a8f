//! The model's files: their loading, where they are mapped, and which of their pages are in memory.
//!
//! Nothing here touches a page, so looking does not change what is read from disk.

use std::cell::Cell;
use std::ffi::{CStr, OsStr, c_char, c_int};
use std::fs::{self, File};
use std::mem::ManuallyDrop;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::path::{self, Path, PathBuf};
use std::time::UNIX_EPOCH;

use super::ggml::{self, Ggml, WEIGHTS_USAGE};
use super::link::Call;
use super::recorder::{self, Recorder};
use super::system::Scope;
use super::{budget, settings, system};
use crate::records::{Address, Buffer, Header, Loaded, Opened, Pages, Record, Usage};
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
    loading_from: Option<u64>,
    last_look: Look,
    mapped_pages: MappedPages,
}

pub(super) struct ModelFile {
    /// Without links, as the kernel spells it.
    pub(super) path: PathBuf,
    /// Its length and time of change.
    version: (u64, u64),
    header_is_recorded: bool,
    /// The host's mappings: their addresses, and the offset in the file of each.
    pub(super) mappings: Vec<(Range<Address>, usize)>,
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

    /// Every file opened so far, with its current mappings.
    pub(super) fn all(&mut self) -> &[ModelFile] {
        if !self.mappings_are_known {
            let mappings = system::mappings();
            for file in &mut self.files {
                let own = (mappings.iter()).filter(|mapping| mapping.is_of(&file.path));
                file.mappings = own
                    .map(|mapping| (mapping.addresses.clone(), mapping.file_offset))
                    .collect();
            }
            self.mappings_are_known = true;
            self.last_look.next_due_ns = 0;
        }
        &self.files
    }

    pub(super) fn mapped(&mut self) -> Vec<u32> {
        let files = (0..).zip(self.all());
        files
            .filter(|(_, file)| !file.mappings.is_empty())
            .map(|(number, _)| number)
            .collect()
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

    pub(super) fn after_step(&mut self, read_from_disk: bool) -> Vec<Pages> {
        if read_from_disk {
            self.look(true)
        } else {
            Vec::new()
        }
    }

    fn look(&mut self, unsettled: bool) -> Vec<Pages> {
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
        if std::mem::replace(&mut self.pid, pid) != pid {
            self.counts = File::open("/proc/self/statm").ok().map(ManuallyDrop::new);
        }
        let mut line = [0; 128];
        let len = self
            .counts
            .as_ref()
            .and_then(|counts| counts.read_at(&mut line, 0).ok());
        let counts = str::from_utf8(&line[..len.unwrap_or(0)]).unwrap_or("");
        counts
            .split(' ')
            .nth(2)
            .and_then(|count| count.parse().ok())
            .unwrap_or(0)
    }
}

impl ModelFile {
    fn changes(&mut self, number: u32) -> Option<Pages> {
        let before = self.resident.as_ref()?;
        let now = self.residency(before.len())?;
        let (mut arrived, mut left) = (Vec::new(), Vec::new());
        if now != *before {
            for (page, (&now, _)) in (0..)
                .zip(now.iter().zip(before))
                .filter(|(_, (now, before))| now != before)
            {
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
        for (addresses, offset) in &self.mappings {
            let (first, end) = (
                offset / page,
                page_count.min((offset + addresses.len()) / page),
            );
            if (done..end).contains(&first)
                && system::residency_at(addresses.start, &mut pages[first..end])
            {
                unmapped(&mut pages, done..first)?;
                done = end;
            }
        }
        unmapped(&mut pages, done..page_count)?;
        pages.iter_mut().for_each(|page| *page &= 1);
        Some(pages)
    }
}

impl Recorder {
    /// Gives the file's number.
    fn open_file(&mut self, path: &Path) -> Option<u32> {
        let real_path = path.canonicalize().ok()?;
        let about = real_path.metadata().ok().filter(fs::Metadata::is_file)?;
        let changed = about
            .modified()
            .ok()?
            .duration_since(UNIX_EPOCH)
            .unwrap_or_default();
        let (len, changed_ns) = (about.len(), changed.as_nanos() as u64);
        self.files.mappings_may_change();
        let known = self
            .files
            .all()
            .iter()
            .position(|file| file.path == real_path && file.version == (len, changed_ns));
        let number = known.unwrap_or(self.files.files.len());
        if known.is_none() {
            if settings()?.cold {
                system::evict(&File::open(path).ok()?);
            }
            let page_count = (len as usize).div_ceil(system::page_bytes());
            self.files.files.push(ModelFile {
                resident: (budget::records_pages() && system::tells_residency(&real_path))
                    .then(|| vec![0; page_count]),
                path: real_path,
                version: (len, changed_ns),
                header_is_recorded: false,
                mappings: Vec::new(),
            });
        }
        let opened = Opened {
            file: number as u32,
            path: path::absolute(path).ok()?.as_os_str().as_bytes().to_vec(),
            pages: self.files.files[number].changes(number as u32),
            usage: system::usage(),
        };
        self.files
            .loading_from
            .get_or_insert(opened.usage.disk_bytes);
        self.write(&Record::Opened(opened));
        Some(number as u32)
    }

    /// `context` is what ggml made of the file. It has just read these bytes, so no disk is asked.
    fn copy_header(&mut self, number: u32, call: &Call, context: Address) -> Option<()> {
        let file = &mut self.files.files[number as usize];
        if context == 0 || std::mem::replace(&mut file.header_is_recorded, true) {
            return None;
        }
        // SAFETY: the type is that of gguf.h.
        let data_offset: extern "C" fn(Address) -> u64 =
            unsafe { ggml::function(Scope::around(call.real)?, c"gguf_get_data_offset")? };
        let (file_len, changed_ns) = file.version;
        let mut bytes = vec![0; data_offset(context).min(file_len) as usize];
        let opened = File::open(&file.path).ok()?;
        system::forbid_readahead(&opened);
        opened.read_exact_at(&mut bytes, 0).ok()?;
        let header = Header {
            file: number,
            file_len,
            changed_ns,
            bytes: Bytes(bytes),
        };
        self.write(&Record::Header(header));
        Some(())
    }

    pub(super) fn end_loading(&mut self) {
        let Some(disk_bytes) = self.files.loading_from.take() else {
            return;
        };
        let usage = system::usage();
        self.files.mappings_may_change();
        self.files.all();
        let files = (0..)
            .zip(&mut self.files.files)
            .filter(|_| usage.disk_bytes > disk_bytes);
        let pages = files
            .filter_map(|(number, file)| file.changes(number))
            .collect();
        self.write(&Record::Loaded(Loaded { usage, pages }));
    }

    pub(super) fn describe_buffer(&mut self, ggml: &Ggml, address: Address) -> Buffer {
        self.named.insert(address);
        let bytes = (ggml.call.buffer_bytes)(address);
        let in_a_file = |files: &[ModelFile], base| {
            let mut mappings = files.iter().flat_map(|file| &file.mappings);
            mappings.any(|(addresses, _)| addresses.contains(&base))
        };
        Buffer {
            address,
            name: (ggml.call.buffer_name)(address).name(),
            bytes,
            holds_weights: (ggml.call.buffer_usage)(address) == WEIGHTS_USAGE,
            on_host: ggml.is_on_host(address),
            mapped: bytes > 0
                && (ggml.call.buffer_is_host)(address)
                && in_a_file(self.files.all(), (ggml.call.buffer_base)(address)),
        }
    }
}

thread_local! {
    /// Opening by name goes on to open by stream.
    static OPENING: Cell<bool> = const { Cell::new(false) };
}

pub(super) fn on_open(call: &Call) -> usize {
    OPENING.set(true);
    let context = open(call, || {
        let path = Some(call.arguments[0] as *const c_char).filter(|path| !path.is_null())?;
        // SAFETY: the argument is a C string.
        Some(OsStr::from_bytes(unsafe { CStr::from_ptr(path) }.to_bytes()).into())
    });
    OPENING.set(false);
    context
}

pub(super) fn on_open_stream(call: &Call) -> usize {
    unsafe extern "C" {
        fn fileno(stream: Address) -> c_int;
    }
    open(call, || {
        let stream = Some(call.arguments[0]).filter(|&stream| stream != 0 && !OPENING.get())?;
        // SAFETY: the argument is an open `FILE`.
        fs::read_link(format!("/proc/self/fd/{}", unsafe { fileno(stream) })).ok()
    })
}

fn open(call: &Call, path: impl FnOnce() -> Option<PathBuf>) -> usize {
    let number = path().and_then(|path| {
        budget::loading::begin(&path);
        recorder::guarded_with(|recorder| recorder.open_file(&path))?
    });
    let context = call.pass_on();
    if let Some(number) = number {
        recorder::guarded_with(|recorder| recorder.copy_header(number, call, context));
    }
    context
}

pub(super) fn on_load(call: &Call) -> usize {
    let model = call.pass_on_struct();
    recorder::guarded_with(Recorder::end_loading);
    model
}

pub(super) fn on_buffer_usage(call: &Call) -> usize {
    let [buffer, usage, ..] = call.arguments;
    let result = call.pass_on();
    if usage as c_int == WEIGHTS_USAGE {
        budget::loading::end();
        recorder::guarded_with(|recorder| {
            let ggml = recorder.ggml(call)?;
            // The buffers that make up a larger one are declared too.
            if ggml
                .is_multi_buffer
                .is_none_or(|is_multi| !is_multi(buffer))
            {
                recorder.files.mappings_may_change();
                let buffer = recorder.describe_buffer(ggml, buffer);
                recorder.hold(&Record::Weights(buffer));
            }
            Some(())
        });
    }
    result
}
