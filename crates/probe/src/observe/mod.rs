//! Records what llama.cpp does, and changes nothing. Its work is done inside [`guarded`].

pub(crate) mod batches;
mod describe;
mod files;
pub(crate) mod loading;
pub(crate) mod lone;
mod part;
pub(crate) mod planning;
pub(crate) mod recorder;
pub(crate) mod requests;
mod running;
mod sampling;
mod scheduler;
mod segments;
mod spool;
mod stamps;
pub(crate) mod step;
mod stopwatch;
mod survey;
mod thread_slot;
pub(crate) mod timestamps;

use std::panic::{self, AssertUnwindSafe};
use std::path::PathBuf;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicBool, Ordering};

use crate::spool::{
    COLD_VARIABLE, FOLDER_VARIABLE, ROUTER_WEIGHTS_VARIABLE, TIMER_VARIABLE, TOKENS_VARIABLE,
};

struct Settings {
    folder: PathBuf,
    records_tokens: bool,
    records_router_weights: bool,
    cold: bool,
    timer: String,
}

static SETTINGS: LazyLock<Option<Settings>> = LazyLock::new(|| {
    Some(Settings {
        folder: std::env::var_os(FOLDER_VARIABLE)?.into(),
        records_tokens: std::env::var_os(TOKENS_VARIABLE).is_some(),
        records_router_weights: std::env::var_os(ROUTER_WEIGHTS_VARIABLE).is_some(),
        cold: std::env::var_os(COLD_VARIABLE).is_some(),
        timer: std::env::var(TIMER_VARIABLE).unwrap_or_default(),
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
