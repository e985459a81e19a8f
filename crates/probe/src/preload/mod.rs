//! The code that runs inside llama.cpp's process.
//!
//! A hook must always pass its call on unchanged, and does its own work inside [`guarded`]. It holds
//! nothing that needs dropping across that call, so that a C++ exception unwinds through it without
//! meeting our unwinder.
#![allow(unsafe_code, reason = "the probe is all foreign calls")]

mod batches;
pub mod budget;
mod describe;
mod files;
mod ggml;
pub mod hooks;
mod link;
mod recorder;
mod scheduler;
mod spool;
mod step;
mod stopwatch;
mod survey;
mod system;
mod thread_slot;

use std::panic::{self, AssertUnwindSafe};
use std::path::PathBuf;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicBool, Ordering};

use crate::spool::{COLD_VARIABLE, FOLDER_VARIABLE, TOKENS_VARIABLE};

struct Settings {
    folder: PathBuf,
    records_tokens: bool,
    cold: bool,
}

static SETTINGS: LazyLock<Option<Settings>> = LazyLock::new(|| {
    Some(Settings {
        folder: std::env::var_os(FOLDER_VARIABLE)?.into(),
        records_tokens: std::env::var_os(TOKENS_VARIABLE).is_some(),
        cold: std::env::var_os(COLD_VARIABLE).is_some(),
    })
});
static OFF: AtomicBool = AtomicBool::new(false);

fn settings() -> Option<&'static Settings> {
    SETTINGS.as_ref().filter(|_| !OFF.load(Ordering::Relaxed))
}

/// Does `work` unless the probe is off, and switches it off if `work` panics.
#[inline(never)]
fn guarded<T>(work: impl FnOnce() -> T) -> Option<T> {
    settings()?;
    let outcome = panic::catch_unwind(AssertUnwindSafe(work));
    if outcome.is_err() {
        recorder::with(|recorder| recorder.switch_off("it met an error of its own"));
    }
    outcome.ok()
}
