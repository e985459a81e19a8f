//! The opening of a model's files, and the buffers that its weights go to.

use std::cell::Cell;
use std::ffi::{CStr, OsStr, c_char, c_int};
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{self, Path, PathBuf};

use super::recorder::{self, Recorder};
use crate::host::ggml::{Ggml, WEIGHTS_USAGE};
use crate::host::gguf::OpenHeader;
use crate::host::link::Hooked;
use crate::host::system;
use crate::pager;
use crate::records::{Address, Buffer, Opened, Record, Renamed, Trouble};

impl Recorder {
    /// Gives the file's number.
    fn open_file(&mut self, path: &Path) -> Option<u32> {
        let (file, pages) = self.files.open(path)?;
        let path = path::absolute(path).ok()?.as_os_str().as_bytes().to_vec();
        let usage = system::usage();
        self.files.loading_from.get_or_insert(usage.disk_bytes);
        self.write(&Record::Opened(Opened {
            file,
            path,
            pages,
            usage,
        }));
        Some(file)
    }

    fn copy_header(&mut self, file: u32, open: OpenHeader, context: Address) -> Option<()> {
        let len = open.bytes();
        self.open_headers.insert(context, (file, open));
        let header = self.files.header(file, len)?;
        self.write(&Record::Header(header));
        Some(())
    }

    pub(super) fn end_loading(&mut self) {
        if let Some(loaded) = self.files.end_loading() {
            self.write(&Record::Loaded(loaded));
        }
    }

    pub(super) fn describe_buffer(&mut self, ggml: &Ggml, address: Address) -> Buffer {
        self.named.insert(address);
        let bytes = (ggml.call.buffer_bytes)(address);

        Buffer {
            address,
            name: (ggml.call.buffer_name)(address).name(),
            bytes,
            holds_weights: (ggml.call.buffer_usage)(address) == WEIGHTS_USAGE,
            on_host: ggml.is_on_host(address),
            mapped: bytes > 0
                && (ggml.call.buffer_is_host)(address)
                && self.files.is_mapped_at((ggml.call.buffer_base)(address)),
        }
    }
}

thread_local! {
    /// Opening by name goes on to open by stream.
    static OPENING: Cell<bool> = const { Cell::new(false) };
}

pub(crate) fn on_open(call: &Hooked) -> usize {
    OPENING.set(true);
    let context = open(call, || {
        let path = Some(call.arguments[0] as *const c_char).filter(|path| !path.is_null())?;
        // SAFETY: the argument is a C string.
        Some(OsStr::from_bytes(unsafe { CStr::from_ptr(path) }.to_bytes()).into())
    });
    OPENING.set(false);
    context
}

pub(crate) fn on_open_stream(call: &Hooked) -> usize {
    unsafe extern "C" {
        fn fileno(stream: Address) -> c_int;
    }
    open(call, || {
        let stream = Some(call.arguments[0]).filter(|&stream| stream != 0 && !OPENING.get())?;
        // SAFETY: the argument is an open `FILE`.
        fs::read_link(format!("/proc/self/fd/{}", unsafe { fileno(stream) })).ok()
    })
}

fn open(call: &Hooked, path: impl FnOnce() -> Option<PathBuf>) -> usize {
    let number = path().and_then(|path| {
        pager::loading::begin(&path);
        recorder::guarded_with(|recorder| recorder.open_file(&path))?
    });
    let context = call.pass_on();
    if let Some(number) = number.filter(|_| context != 0) {
        recorder::guarded_with(|recorder| {
            recorder.copy_header(number, OpenHeader::new(call.real, context)?, context)
        });
    }
    context
}

/// Ollama renames tensors in ggml's copy of a header, and so before they are loaded.
pub(crate) fn on_close(call: &Hooked) -> usize {
    recorder::guarded_with(|recorder| {
        let (file, open) = recorder.open_headers.remove(&call.arguments[0])?;
        let tensors = open.renamed();
        (!tensors.is_empty()).then(|| recorder.hold(&Record::Renamed(Renamed { file, tensors })))
    });
    call.pass_on()
}

pub(crate) fn on_load(call: &Hooked) -> usize {
    let model = call.pass_on_struct();
    recorder::guarded_with(Recorder::end_loading);
    model
}

pub(crate) fn on_buffer_usage(call: &Hooked) -> usize {
    let [buffer, usage, ..] = call.arguments;
    let result = call.pass_on();
    if usage as c_int == WEIGHTS_USAGE {
        pager::loading::end();
        recorder::guarded_with(|recorder| {
            let ggml = recorder.ggml(call)?;
            // The buffers that make up a larger one are declared too.
            let has_parts = ggml.is_multi_buffer.is_some_and(|ask| ask(buffer));
            if !has_parts {
                recorder.files.mappings_may_change();
                let buffer = recorder.describe_buffer(ggml, buffer);
                recorder.hold(&Record::Weights(buffer));
            }
            Some(())
        });
    }
    result
}

/// Fails a load without a mapping before it has read a weight, and so before anything is killed.
pub(crate) fn on_allocate_tensors(call: &Hooked) -> usize {
    let Some(bytes) = pager::copies::past_budget(call) else {
        return call.pass_on();
    };
    recorder::guarded_with(|recorder| recorder.write(&Record::Trouble(Trouble::Refused(bytes))));
    0
}
