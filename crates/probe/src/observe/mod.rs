//! Records what llama.cpp does, and changes nothing. Its work is done inside [`guarded`].

pub(crate) mod batches;
mod describe;
mod files;
pub(crate) mod loading;
pub(crate) mod planning;
pub(crate) mod recorder;
pub(crate) mod requests;
mod scheduler;
mod spool;
pub(crate) mod step;
mod stopwatch;
mod survey;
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
