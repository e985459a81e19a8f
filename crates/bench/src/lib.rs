//! Internal to tokenroof, with no stable API: running, checking and timing cases on back ends.
#![doc(hidden)]

pub mod backend;
pub mod job;
pub mod runner;
mod sampling;
