//! Internal to tokenroof, with no stable API: what its two binaries share.
#![doc(hidden)]

pub mod bench;
pub mod compare;
pub mod console;
pub mod devices;
pub mod dump;
pub mod output;
pub mod python;
pub mod report;
pub mod traces;
