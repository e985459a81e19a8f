//! The trace file: a header, then frames of records. `docs/trace-format.md` specifies it.

mod frames;
mod reader;
mod step_tail;
mod timings;
pub(crate) mod validate;
mod writer;

pub use reader::Reader;
pub use writer::Writer;

const VERSION: u32 = 1;
const MAGIC: &[u8; 8] = b"TOKROOF\0";

/// How many graphs a reader has to remember.
const GRAPH_SLOTS: usize = 32;

/// The first byte of a record.
mod tag {
    pub(super) const FACT: u8 = 1;
    pub(super) const LAYOUT: u8 = 2;
    pub(super) const GRAPH: u8 = 3;
    pub(super) const STEP: u8 = 4;
}

/// Whether a file that begins with `start` is a trace of ours.
pub fn is_trace(start: &[u8]) -> bool {
    start.starts_with(MAGIC)
}
