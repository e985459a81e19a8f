//! What the probe keeps for the whole process.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Write};
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;
use std::sync::atomic::Ordering;
use std::sync::{LazyLock, Mutex, PoisonError};
use std::{env, fs};

use super::files::Files;
use super::scheduler::Scheduler;
use super::spool::{self, Spool};
use super::{OFF, guarded, settings};
use crate::host::ggml::Ggml;
use crate::host::gguf::OpenHeader;
use crate::host::link::Hooked;
use crate::host::system;
use crate::pager;
use crate::records::{Address, Entry, Process, Record};

#[derive(Default)]
pub(super) struct Recorder {
    pub(super) files: Files,
    pub(super) schedulers: BTreeMap<Address, Scheduler>,
    /// The batches being put together; `None` for one that could not be followed.
    pub(super) batches: BTreeMap<Address, Option<Vec<Entry>>>,
    /// The objects that records have named, whose end the launcher must hear of.
    pub(super) named: BTreeSet<Address>,
    /// Each with its file's number.
    pub(super) open_headers: BTreeMap<Address, (u32, OpenHeader)>,
    pub(super) build_is_recorded: bool,
    pid: u32,
    spool: Option<Spool>,
    pending: Vec<u8>,
    /// The records of loading, which the spool of a forked process needs too.
    inherited: Vec<u8>,
}

pub(super) fn with<T>(work: impl FnOnce(&mut Recorder) -> T) -> T {
    static RECORDER: LazyLock<Mutex<Recorder>> = LazyLock::new(Mutex::default);
    work(&mut RECORDER.lock().unwrap_or_else(PoisonError::into_inner))
}

/// Does `work` unless the probe is off.
pub(super) fn guarded_with<T>(work: impl FnOnce(&mut Recorder) -> T) -> Option<T> {
    guarded(|| with(work))
}

impl Recorder {
    /// The library that a call goes to. If it is unknown, the probe switches off.
    pub(super) fn ggml(&mut self, call: &Hooked) -> Option<&'static Ggml> {
        self.open();
        Ggml::around(call.real)
            .map_err(|reason| self.switch_off(&reason))
            .ok()
    }

    /// Keeps a record for the next write.
    pub(super) fn hold(&mut self, record: &Record) {
        self.open();
        spool::append(record, &mut self.pending);
        if matches!(
            record,
            Record::Opened(_)
                | Record::Header(_)
                | Record::Weights(_)
                | Record::Loaded(_)
                | Record::Renamed(_)
        ) {
            spool::append(record, &mut self.inherited);
        }
    }

    pub(super) fn write(&mut self, record: &Record) {
        self.hold(record);
        let Some(spool) = &mut self.spool else { return };
        if spool.is_abandoned() {
            return OFF.store(true, Ordering::Relaxed);
        }
        if let Err(error) = spool.write(&self.pending) {
            self.cannot_write(&error);
        }
        self.pending.clear();
    }

    /// Starts a spool, if this process has none of its own.
    fn open(&mut self) {
        let pid = system::pid();
        let Some(settings) = settings().filter(|_| self.pid != pid) else {
            return;
        };
        (self.pid, self.spool, self.build_is_recorded) = (pid, None, false);
        self.schedulers
            .values_mut()
            .for_each(Scheduler::forget_graphs);
        self.pending.clear();
        let bytes_of =
            |path: io::Result<PathBuf>| path.unwrap_or_default().into_os_string().into_vec();
        let process = Process {
            pid,
            executable: bytes_of(env::current_exe()),
            command: fs::read("/proc/self/cmdline").unwrap_or_default(),
            folder: bytes_of(env::current_dir()),
            page_bytes: system::page_bytes() as u64,
        };
        spool::append(&Record::Process(process), &mut self.pending);
        self.pending.extend_from_slice(&self.inherited);
        match Spool::create(&settings.folder) {
            Ok(spool) => self.spool = Some(spool),
            Err(error) => self.cannot_write(&error),
        }
    }

    fn cannot_write(&mut self, error: &io::Error) {
        self.switch_off(&format!(
            "it could not write to the temporary folder ({error}); make room there, or set TMPDIR"
        ));
    }

    pub(super) fn switch_off(&mut self, reason: &str) {
        OFF.store(true, Ordering::Relaxed);
        let spool = self.spool.take();
        if spool.is_none_or(|spool| spool.write_reason(reason).is_err()) {
            let _ = writeln!(
                io::stderr(),
                "warning: tokenroof's probe switched off: {reason}"
            );
        }
    }
}

pub(crate) fn on_free(call: &Hooked) -> usize {
    let object = call.arguments[0];
    pager::forget_buffer(object);
    guarded_with(|recorder| {
        recorder.schedulers.remove(&object);
        if recorder.named.remove(&object) {
            recorder.files.mappings_may_change();
            recorder.write(&Record::Freed(object));
        }
    });
    call.pass_on()
}
