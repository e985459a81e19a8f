//! The views of `report`: where a trace's time and bytes went.

mod caveats;
mod findings;
mod json;
pub(crate) mod prose;
pub(crate) mod serving;
pub(crate) mod tables;
mod text;

pub use caveats::{caveats, left_out, notice};
pub(crate) use caveats::{notes, window};
pub use findings::finding;
pub use json::write_json;
pub use text::text;
use tokenroof_analysis::summary::{Overlap, Summary, overlaps};

/// A summary, and the file that it came from.
pub struct Traced {
    pub path: String,
    pub summary: Summary,
}

/// Empty unless two of the traces can be compared.
pub(crate) fn hot_experts(traces: &[Traced]) -> Vec<Overlap> {
    let summaries: Vec<_> = traces.iter().map(|trace| &trace.summary).collect();
    let mut overlaps = overlaps(&summaries);
    if overlaps.iter().all(|pair| pair.chosen_on == pair.scored_on) {
        overlaps.clear();
    }
    overlaps
}
