//! A trace's reads of weights, for a caller that replays them itself.

use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::ensure;
use tokenroof_analysis::plan::{Collected, Collector};
use tokenroof_report::plan::caveat;

use crate::traces::Opener;
use crate::{Answer, Warn};

/// The most that `plan` takes too. They fill about a gigabyte.
const MAX_ACCESSES: usize = 100_000_000;

/// `model` is for the fork's traces, which name none.
pub fn accesses(
    trace: &Path,
    model: Option<&Path>,
    is_abandoned: &AtomicBool,
    warn: Warn,
) -> anyhow::Result<Answer<Collected>> {
    let mut collector = Collector::new(MAX_ACCESSES);
    let mut source = Opener::new(model, warn).open(trace)?;
    while let Some(step) = source.next_step()? {
        ensure!(!is_abandoned.load(Ordering::Relaxed), "interrupted");
        collector.add(&step, source.info());
    }
    let collected = collector.snapshot(&trace.display().to_string(), source.info())?;
    let caveats = collected.replay_caveats();
    Ok(Answer::new(collected).warn(caveats.iter().map(caveat)))
}

/// Reads only as far as it takes to tell that the file is a trace.
pub fn check(trace: &Path, model: Option<&Path>, warn: Warn) -> anyhow::Result<()> {
    Opener::new(model, warn).open(trace).map(drop)
}
