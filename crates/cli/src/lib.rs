//! Internal to tokenroof, with no stable API: what its two binaries and the Python package share.
#![doc(hidden)]

pub mod bench;
pub mod compare;
pub mod completions;
pub mod console;
pub mod devices;
pub mod diff;
pub mod dump;
pub mod export;
mod flags;
pub mod inspect;
pub mod plan;
pub mod programs;
pub mod python;
pub mod report;
pub mod run;
pub mod signals;
pub mod top;
pub mod trace;
pub mod values;
